import type { VNode } from "preact";
import type { NodeStatus, UsageRow } from "../../../src/model/lab.js";
import type { OutsideUsageRow } from "../../../src/model/outside.js";
import type { Overview } from "../../../src/model/overview.js";
import { sumOf } from "../../../src/model/statistics.js";
import { printable } from "../../../src/model/text.js";
import { formatSize, HOUR_SECONDS } from "../../../src/model/units.js";
import { withQuery } from "../data/address.js";
import { useLoaded } from "../data/answers.js";
import { call } from "../data/api.js";
import { boundsOf, type Range } from "../data/timeline.js";
import { Choices, Empty, Panel, Problem, ShareCell, UserLink } from "./basics.js";
import { type Column, Table } from "./table.js";

const SUBJECTS = { user: "By user", project: "By project", outside: "Outside Fairwarp" };
type Subject = keyof typeof SUBJECTS;
type Row = Partial<UsageRow> & Partial<Omit<OutsideUsageRow, "user">> & Pick<UsageRow, "cpuSeconds" | "gpuSeconds">;

interface Props {
  range: Range;
  /** As the address gives it. */
  per: string | undefined;
  users: Overview["users"];
  nodes: NodeStatus[];
}

function hours(seconds: number = 0): string {
  return (seconds / HOUR_SECONDS).toFixed(2);
}

function timeColumns(rows: Row[], resource: "CPU" | "GPU", isOutside: boolean): Array<Column<Row> | false> {
  const [used, reserved] =
    resource === "CPU"
      ? (["cpuSeconds", "reservedCpuSeconds"] as const)
      : (["gpuSeconds", "reservedGpuSeconds"] as const);
  if (resource === "GPU" && !rows.some((row) => row[used] || row[reserved])) return [];
  const totalSeconds = sumOf(rows, (row) => row[used]) || 1;
  return [
    { title: `${resource} hours`, kind: "figure", cell: (row) => hours(row[used]) },
    {
      title: `Of all this ${resource} use`,
      kind: "share",
      isMinor: true,
      cell: (row) => <ShareCell colour="--accent" measured={row[used] / totalSeconds} />,
    },
    !isOutside && {
      title: `${resource} hours reserved`,
      kind: "figure",
      isMinor: true,
      cell: (row) => hours(row[reserved]),
    },
  ];
}

export function UsagePanel({ range, per, users, nodes }: Props): VNode {
  const subject: Subject = per === "project" || per === "outside" ? per : "user";
  const isOutside = subject === "outside";
  const down = nodes.filter(({ state }) => state === "down").map(({ name }) => name);
  const { value: rows, error } = useLoaded<Row[]>({
    key: JSON.stringify([range, subject, down]),
    load: (signal) => {
      const [since, until] = boundsOf(range).map((ms) => new Date(ms).toISOString());
      const query = { since, until, per: isOutside ? undefined : subject };
      return call(withQuery(isOutside ? "/usage/outside" : "/usage", query), { signal });
    },
    againSeconds: () => 60,
  });
  const choices = Object.entries(SUBJECTS).map(([per, label]) => ({
    label,
    query: { per },
    isChosen: per === subject,
  }));

  return (
    <Panel title="Usage" detail={`${nodes.length > 1 ? "of the whole pool, " : ""}counted by the quarter of an hour`}>
      <Choices label="Usage of" choices={choices} />
      {down.length > 0 && (
        <p class="caveat">
          This leaves out {printable(down.join(", "))}, which {down.length === 1 ? "is" : "are"} down. Each machine
          keeps its own usage.
        </p>
      )}
      <Problem message={error} />
      {rows?.length ? (
        <Table
          name="usage"
          rows={rows}
          keyOf={({ user, project, program }) => JSON.stringify([user, project, program])}
          columns={[
            subject === "project"
              ? { title: "Project", cell: ({ project }) => printable(project ?? "No project") }
              : {
                  title: "User",
                  cell: ({ user }) => <UserLink name={user!} users={users} />,
                },
            isOutside && { title: "Program", cell: ({ program }) => printable(program!) },
            ...timeColumns(rows, "CPU", isOutside),
            ...timeColumns(rows, "GPU", isOutside),
            isOutside && {
              title: "Peak memory",
              kind: "figure",
              isMinor: true,
              cell: (row) => formatSize(row.peakMemoryBytes!),
            },
          ]}
        />
      ) : (
        !error && <Empty title={rows ? "Nothing was used in this range" : "Loading…"} />
      )}
    </Panel>
  );
}
