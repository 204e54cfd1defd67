import type { ComponentChildren, VNode } from "preact";
import { isActive } from "../../../src/model/job.js";
import { type JobRow, limitLabel, type Overview } from "../../../src/model/overview.js";
import { CPU, type PerResource } from "../../../src/model/resources.js";
import type { JobPortion } from "../../../src/model/sample.js";
import { sumOf } from "../../../src/model/statistics.js";
import { capitalised, plural, printable } from "../../../src/model/text.js";
import { formatDuration, formatSize } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { changeQuery, linkWith, withQuery } from "../data/address.js";
import { useAnswer } from "../data/answers.js";
import { nowMs } from "../data/timeline.js";
import { formatFigure, formatSentence, formatShare, formatTime } from "../format.js";
import { Choices, Empty, JobLink, Problem, ShareBar, ShareKey, StateBadge, Toolbar } from "../parts/basics.js";
import type { ViewProps } from "./view.js";

const PAGE_SIZE = 200;
const STATE_ORDER = ["running", "paused", "queued"];
const FILTERS: Record<string, (job: JobRow) => boolean> = {
  active: isActive,
  running: ({ state }) => state === "running",
  waiting: ({ state }) => state === "queued" || state === "paused",
  ended: (job) => !isActive(job),
};

type Row = JobRow & { portion: JobPortion | undefined };

interface Column {
  title: string;
  /** Figures sort largest first, and words from A. */
  kind: "words" | "figure" | "share";
  /** Left out on a phone. */
  isMinor?: boolean;
  /** Only a running job has it. */
  isLive?: boolean;
  orderOf(row: Row): string | number;
  cell(row: Row): ComponentChildren;
}

function shareColumn(title: string, counts: (resource: string) => boolean): Column {
  const total = (shares: PerResource): number => sumOf(Object.keys(shares).filter(counts), (id) => shares[id]!);
  return {
    title,
    kind: "share",
    isLive: true,
    orderOf: ({ portion }) => (portion ? total(portion.measured) : -1),
    cell: ({ portion }) =>
      portion &&
      total(portion.wanted) + total(portion.measured) > 0 && (
        <span class="share">
          <b>{formatShare(total(portion.measured))}</b>
          <ShareBar
            colour={colourOf(portion)}
            wanted={total(portion.wanted)}
            allocated={total(portion.allocated) || undefined}
            measured={total(portion.measured)}
          />
        </span>
      ),
  };
}

/** How long it has run, or else waited. */
function secondsOf({ state, submittedAt, startedAt, endedAt }: Row): number {
  const from = state === "queued" ? submittedAt : startedAt;
  return from === null
    ? 0
    : Math.max(0, Math.round(((endedAt ? Date.parse(endedAt) : nowMs()) - Date.parse(from)) / 1000));
}

function whyOf({ reason, portion, endedAt }: Row): string {
  const why = reason ? formatSentence(reason) : portion ? limitLabel(portion) : "";
  return endedAt ? `Ended at ${formatTime(endedAt)}. ${why}` : why;
}

const COLUMNS: Column[] = [
  {
    title: "Job",
    kind: "words",
    orderOf: ({ name }) => name,
    cell: (row) => <JobLink job={row} colour={row.portion && colourOf(row.portion)} />,
  },
  { title: "User", kind: "words", isMinor: true, orderOf: ({ user }) => user, cell: ({ user }) => printable(user) },
  {
    title: "State",
    kind: "words",
    orderOf: (row) => (isActive(row) ? String(STATE_ORDER.indexOf(row.state)) : row.state),
    cell: (row) => <StateBadge job={row} />,
  },
  shareColumn("CPU", (resource) => resource === CPU),
  shareColumn("GPU", (resource) => resource !== CPU),
  {
    title: "Memory",
    kind: "figure",
    isMinor: true,
    isLive: true,
    orderOf: ({ portion }) => portion?.memoryBytes ?? -1,
    cell: ({ portion }) => portion && formatSize(portion.memoryBytes),
  },
  {
    title: "Rate",
    kind: "figure",
    isMinor: true,
    isLive: true,
    orderOf: ({ portion }) => portion?.rate ?? -1,
    cell: ({ portion, targetRate }) =>
      typeof portion?.rate === "number" &&
      `${formatFigure(portion.rate)}/s${targetRate ? ` (target ${targetRate})` : ""}`,
  },
  { title: "Time", kind: "figure", isMinor: true, orderOf: secondsOf, cell: (row) => formatDuration(secondsOf(row)) },
  { title: "Why", kind: "words", isMinor: true, orderOf: whyOf, cell: (row) => <span class="why">{whyOf(row)}</span> },
];

function sorted(rows: Row[], column: Column, isReversed: boolean): Row[] {
  const compare = (a: string | number, b: string | number): number =>
    typeof a === "number" ? Number(b) - a : a.localeCompare(String(b), undefined, { numeric: true });
  const byAge = (a: Row, b: Row): number => (isActive(a) ? a.number - b.number : b.number - a.number);
  return rows.sort((a, b) => (isReversed ? -1 : 1) * compare(column.orderOf(a), column.orderOf(b)) || byAge(a, b));
}

export function JobsView({ overview, query }: ViewProps): VNode {
  const { user, find = "", before, sort = "" } = query;
  const show = Object.keys(FILTERS).find((name) => name === query.show) ?? "active";
  const pastPath = withQuery("/jobs", { all: "true", user, before, limit: PAGE_SIZE });
  const past = useAnswer<JobRow[]>(show === "ended" ? pastPath : null, 5);
  const portions = new Map(overview.sample.jobs.map((job) => [job.id, job]));
  // A long queue can fill the newest page, so the jobs that have just ended are added to it.
  const known = new Map(
    [...(past.value ?? []), ...(before && show === "ended" ? [] : overview.jobs)].map((job) => [job.id, job]),
  );
  const rows = [...known.values()]
    .filter((job) => FILTERS[show]!(job) && job.user === (user ?? job.user))
    .filter(({ id, name, user, state }) =>
      `${id} ${name} ${user} ${state}`.toLowerCase().includes(find.trim().toLowerCase()),
    )
    .map((job) => ({ ...job, portion: job.state === "running" ? portions.get(job.id) : undefined }));
  const hasShares = show === "active" || show === "running";
  const columns = COLUMNS.filter(
    ({ title, isLive }) => (hasShares || !isLive) && (title !== "GPU" || overview.node.gpus.length > 0),
  );
  const users = new Set([...overview.users.map(({ name }) => name), ...(user ? [user] : [])]);
  const choices = Object.keys(FILTERS).map((name) => ({
    label: capitalised(name),
    query: { show: name, before: undefined },
    isChosen: name === show,
  }));

  return (
    <>
      <Toolbar title="Jobs">
        {hasShares && <ShareKey />}
        <input
          type="search"
          aria-label="Find jobs"
          placeholder="Find by name, id or user"
          value={find}
          onInput={(event) => changeQuery({ find: event.currentTarget.value })}
        />
        <select
          aria-label="User"
          value={user ?? ""}
          onChange={(event) => changeQuery({ user: event.currentTarget.value, before: undefined })}
        >
          <option value="">All users</option>
          {[...users].map((name) => (
            <option key={name} value={name}>
              {printable(name)}
            </option>
          ))}
        </select>
        <Choices label="State" choices={choices} />
      </Toolbar>
      <Problem message={past.error} />
      <div class="panel flush">
        {rows.length > 0 ? (
          <JobTable rows={rows} columns={columns} sort={sort || (show === "ended" ? "" : "state")} />
        ) : show === "ended" && !past.value ? (
          <Empty title="Loading…" />
        ) : find || user ? (
          <Empty title="No job matches">
            <a href={linkWith({ find: undefined, user: undefined })}>Clear the filter</a>
          </Empty>
        ) : (
          <Empty title={`No ${show} jobs`}>
            Queue one with <code>fairwarp submit -- COMMAND</code>.
          </Empty>
        )}
      </div>
      {show !== "ended" && <Unlisted overview={overview} />}
      {past.value?.length === PAGE_SIZE && (
        <p class="footnote">
          <a href={linkWith({ before: String(past.value[0]!.number) })}>Older jobs</a>
        </p>
      )}
    </>
  );
}

/** `sort` is a column's title in lower case, after a minus sign for the reverse. */
function JobTable({ rows, columns, sort }: { rows: Row[]; columns: Column[]; sort: string }): VNode {
  const isReversed = sort.startsWith("-");
  const chosen = columns.find(({ title }) => title.toLowerCase() === sort.replace("-", ""));
  const classOf = ({ kind, isMinor }: Column): string => `${kind}${isMinor ? " wide" : ""}`;
  const directionOf = ({ kind }: Column): "ascending" | "descending" =>
    (kind === "words") === isReversed ? "descending" : "ascending";
  return (
    <table class="jobs">
      <thead>
        <tr>
          {columns.map((column) => (
            <th
              key={column.title}
              class={classOf(column)}
              aria-sort={column === chosen ? directionOf(column) : undefined}
            >
              <button
                type="button"
                class="plain"
                onClick={() =>
                  changeQuery({ sort: (column === chosen && !isReversed ? "-" : "") + column.title.toLowerCase() })
                }
              >
                {column.title}
              </button>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {(chosen ? sorted(rows, chosen, isReversed) : rows.sort((a, b) => b.number - a.number)).map((row) => (
          <tr key={row.id}>
            {columns.map((column) => (
              <td key={column.title} class={classOf(column)}>
                {column.cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function Unlisted({ overview: { jobs, node } }: { overview: Overview }): VNode | null {
  const count = node.running + node.queued - jobs.filter(isActive).length;
  return count <= 0 ? null : (
    <p class="muted footnote">
      The front of each user's queue is shown, which leaves out {plural(count, "job")}. <code>fairwarp ps</code> lists
      them all.
    </p>
  );
}
