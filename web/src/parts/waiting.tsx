import type { VNode } from "preact";
import type { JobRow, Overview } from "../../../src/model/overview.js";
import { printable } from "../../../src/model/text.js";
import { formatDuration } from "../../../src/model/units.js";
import { nowMs } from "../data/live.js";
import { formatSentence, formatSpan, formatTime } from "../format.js";
import { Empty, JobLink, More, Panel } from "./basics.js";

const MAX_ROWS = 6;

type Waiting = Pick<JobRow, "state" | "reason" | "submittedAt" | "expectedStartAt" | "timeLimitSeconds" | "runs">;

/** Jobs with no expected start come last, oldest first. */
export function byExpectedStart(a: JobRow, b: JobRow): number {
  const startMsOf = ({ expectedStartAt }: JobRow): number =>
    expectedStartAt === null ? Number.MAX_SAFE_INTEGER : Date.parse(expectedStartAt);
  return startMsOf(a) - startMsOf(b) || a.submittedAt.localeCompare(b.submittedAt) || a.number - b.number;
}

export function describeExpectedStart(expectedStartAt: string): string {
  const startMs = Date.parse(expectedStartAt);
  return startMs > nowMs() ? `by ${formatTime(startMs)}, in ${formatSpan(nowMs(), startMs)}` : "at any moment";
}

/** Why a queued or paused job does not run, since when, and when it should. */
export function describeWait({ state, reason, submittedAt, expectedStartAt, timeLimitSeconds, runs }: Waiting): string {
  const isQueued = state === "queued";
  const since = (isQueued ? runs.at(-1)?.endedAt : runs.at(-1)?.pauses.at(-1)?.from) ?? submittedAt;
  const sentences = [
    expectedStartAt && `Expected to start ${describeExpectedStart(expectedStartAt)}.`,
    reason && formatSentence(reason),
    `${isQueued ? "Queued" : "Paused"} for ${formatSpan(Date.parse(since), nowMs())}.`,
    timeLimitSeconds && `Time limit ${formatDuration(timeLimitSeconds)}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

export function WaitingPanel({ overview: { jobs, node } }: { overview: Overview }): VNode {
  const waiting = jobs.filter(({ state }) => state === "queued" || state === "paused").sort(byExpectedStart);
  const count = node.queued + waiting.filter(({ state }) => state === "paused").length;
  return (
    <Panel
      title="Why is it waiting?"
      detail="queued and paused jobs"
      aside={<More count={count - MAX_ROWS} path="/queue" />}
    >
      {waiting.length === 0 ? (
        <Empty title="Nobody is waiting" />
      ) : (
        <ul class="reasons">
          {waiting.slice(0, MAX_ROWS).map((job) => (
            <li key={job.id}>
              <JobLink job={job} />
              <span class="muted clip">{printable(job.user)}</span>
              <span>{describeWait(job)}</span>
            </li>
          ))}
        </ul>
      )}
    </Panel>
  );
}
