import type { VNode } from "preact";
import { ACTIVE_STATES, isActive, JOB_STATES, type Job, type JobState, nodeListOf } from "../../../src/model/job.js";
import { limitLabel } from "../../../src/model/overview.js";
import { CPU, type PerResource } from "../../../src/model/resources.js";
import type { JobPortion } from "../../../src/model/sample.js";
import { sumOf } from "../../../src/model/statistics.js";
import { capitalised, printable } from "../../../src/model/text.js";
import { formatDuration, formatSize } from "../../../src/model/units.js";
import { colourOf } from "../charts/series.js";
import { changeQuery, linkWith, withQuery } from "../data/address.js";
import { useLoaded } from "../data/answers.js";
import { call } from "../data/api.js";
import { formatFigure, formatSentence, formatTime } from "../format.js";
import {
  type Choice,
  Choices,
  Empty,
  JobLink,
  Problem,
  ShareCell,
  ShareKey,
  StateBadge,
  Toolbar,
} from "../parts/basics.js";
import { type Column, Table } from "../parts/table.js";
import { describeWait } from "../parts/waiting.js";
import type { ViewProps } from "./view.js";

const PAGE_SIZE = 200;
const STATE_ORDER = ["running", "paused", "queued"];
const END_STATES = JOB_STATES.filter((state) => !isActive({ state }));
const TABS: Record<string, readonly JobState[]> = {
  active: ACTIVE_STATES,
  running: ["running"],
  waiting: ["queued", "paused"],
  ended: END_STATES,
  all: JOB_STATES,
};

type Row = Job & { portion: JobPortion | undefined };

interface Filter {
  states: readonly JobState[];
  user?: string;
  search?: string;
  before?: string;
}

interface Page {
  /** Oldest first. */
  jobs: Job[];
  /** The id that the next older page ends before. */
  olderThan: string | undefined;
}

function isLive({ states }: Filter): boolean {
  return states.every((state) => isActive({ state }));
}

async function loadPage(filter: Filter, signal: AbortSignal): Promise<Page> {
  const { states, ...rest } = filter;
  const list = (wanted: readonly JobState[], limit?: number): Promise<Job[]> =>
    call(withQuery("/jobs", { ...rest, state: wanted.join(), limit }), { signal });
  const newest = await list(states, PAGE_SIZE + 1);
  if (newest.length <= PAGE_SIZE) return { jobs: newest, olderThan: undefined };
  const jobs = newest.slice(1);
  // A long queue must not push the jobs that run off the first page.
  const pinsStarted = isLive(filter) && states.includes("queued") && !filter.before;
  const started = pinsStarted ? await list(states.filter((state) => state !== "queued")) : [];
  return { jobs: [...new Map([...started, ...jobs].map((job) => [job.id, job])).values()], olderThan: jobs[0]!.id };
}

function shareColumn(title: string, counts: (resource: string) => boolean): Column<Row> {
  const total = (shares: PerResource): number => sumOf(Object.keys(shares).filter(counts), (id) => shares[id]!);
  return {
    title,
    kind: "share",
    orderOf: ({ share }) => (share ? total(share.measured) : -1),
    cell: ({ share, portion }) =>
      share &&
      total(share.wanted) + total(share.measured) > 0 && (
        <ShareCell
          colour={portion ? colourOf(portion) : "--rest"}
          wanted={total(share.wanted)}
          allocated={total(share.allocated) || undefined}
          measured={total(share.measured)}
        />
      ),
  };
}

function wordsColumn(title: string, textOf: (row: Row) => string | null): Column<Row> {
  return { title, isMinor: true, orderOf: (row) => textOf(row) ?? "", cell: (row) => printable(textOf(row) ?? "") };
}

function whyOf(row: Row): string {
  const { state, reason, portion, share, endedAt } = row;
  if (state === "queued" || state === "paused") return describeWait(row);
  const why = formatSentence(reason ?? (portion ? limitLabel(portion) : (share?.explanation ?? "")));
  return endedAt ? `Ended at ${formatTime(endedAt)}. ${why}` : why;
}

function columnsFor(rows: Row[], nodes: ViewProps["nodes"]): Array<Column<Row> | false> {
  const hasShares = rows.some(({ share }) => share !== null);
  return [
    {
      title: "Job",
      orderOf: ({ name }) => name,
      cell: (row) => <JobLink job={row} colour={row.portion && colourOf(row.portion)} />,
    },
    wordsColumn("User", ({ user }) => user),
    rows.some(({ project }) => project) && wordsColumn("Project", ({ project }) => project),
    nodes.length > 1 && wordsColumn("Machine", (job) => nodeListOf(job).join(", ")),
    {
      title: "State",
      orderOf: (row) => (isActive(row) ? String(STATE_ORDER.indexOf(row.state)) : row.state),
      cell: (row) => <StateBadge job={row} />,
    },
    hasShares && shareColumn("CPU", (resource) => resource === CPU),
    hasShares && nodes.some(({ gpus }) => gpus.length > 0) && shareColumn("GPU", (resource) => resource !== CPU),
    {
      title: "Memory",
      kind: "figure",
      isMinor: true,
      orderOf: ({ usage }) => usage.memoryBytes,
      cell: ({ usage }) => usage.memoryBytes > 0 && formatSize(usage.memoryBytes),
    },
    rows.some(({ rate }) => rate !== null) && {
      title: "Rate",
      kind: "figure",
      isMinor: true,
      orderOf: ({ rate }) => rate ?? -1,
      cell: ({ rate, targetRate }) =>
        rate !== null && `${formatFigure(rate)}/s${targetRate ? ` (target ${targetRate})` : ""}`,
    },
    {
      title: "Run time",
      kind: "figure",
      isMinor: hasShares,
      orderOf: ({ runSeconds }) => runSeconds,
      cell: ({ startedAt, runSeconds }) => startedAt && formatDuration(runSeconds),
    },
    { title: "Why", isMinor: true, orderOf: whyOf, cell: (row) => <span class="why">{whyOf(row)}</span> },
  ];
}

export function JobsView({ overview, nodes, query }: ViewProps): VNode {
  const { user, before, sort } = query;
  const search = query.find?.trim() || undefined;
  const endState = END_STATES.find((state) => state === query.show);
  const tab = endState
    ? "ended"
    : (Object.keys(TABS).find((name) => name === query.show) ?? (search ? "all" : "active"));
  const filter = { states: endState ? [endState] : TABS[tab]!, user, search, before };
  const { value, latest, error } = useLoaded<Page>({
    key: JSON.stringify(filter),
    load: (signal) => loadPage(filter, signal),
    againSeconds: () => (isLive(filter) && !search ? 1.5 : 5),
  });
  const portions = new Map(overview.sample.jobs.map((job) => [job.id, job]));
  const jobs = (value ?? (error ? null : latest))?.jobs ?? [];
  const rows = jobs.map((job) => ({ ...job, portion: job.state === "running" ? portions.get(job.id) : undefined }));
  const users = new Set([...overview.users.map(({ name }) => name), ...(user ? [user] : [])]);
  const choice = (show: string, isChosen: boolean, label: string = capitalised(show)): Choice => ({
    label,
    query: { show, before: undefined },
    isChosen,
  });

  return (
    <>
      <Toolbar title="Jobs">
        {rows.some(({ share }) => share) && <ShareKey />}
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
        {tab === "ended" && (
          <Choices
            label="Outcome"
            choices={[
              choice("ended", !endState, "Any"),
              ...END_STATES.map((state) => choice(state, state === endState)),
            ]}
          />
        )}
        <Choices label="State" choices={Object.keys(TABS).map((name) => choice(name, name === tab))} />
      </Toolbar>
      <Problem message={error} />
      <div class="panel flush" aria-busy={!value}>
        {rows.length > 0 ? (
          <Table
            name="jobs"
            rows={isLive(filter) ? rows : rows.reverse()}
            columns={columnsFor(rows, nodes)}
            keyOf={({ id }) => id}
            sort={sort ?? (isLive(filter) ? "state" : "")}
          />
        ) : !value ? (
          <Empty title={error ? "The jobs cannot be listed" : "Loading…"} />
        ) : (
          <NoJobs filter={filter} words={tab === "all" ? "job" : `${endState ?? tab} job`} />
        )}
      </div>
      {(before || value?.olderThan) && (
        <p class="footnote row">
          <span>{before && <a href={linkWith({ before: undefined })}>Newest jobs</a>}</span>
          {value?.olderThan && <a href={linkWith({ before: value.olderThan })}>Older jobs</a>}
        </p>
      )}
    </>
  );
}

function NoJobs({ filter: { states, search, user }, words }: { filter: Filter; words: string }): VNode {
  if (!search && !user) {
    return (
      <Empty title={`No ${words}s`}>
        Queue one with <code>fairwarp submit -- COMMAND</code>.
      </Empty>
    );
  }
  return (
    <Empty title={`No ${words} matches`}>
      {states === JOB_STATES ? (
        <a href={linkWith({ find: undefined, user: undefined, before: undefined })}>Clear the filter</a>
      ) : (
        <a href={linkWith({ show: "all", before: undefined })}>Look among all jobs</a>
      )}
    </Empty>
  );
}
