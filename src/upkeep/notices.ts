import { hasEnded, isPlaced, type JobRecord, latestRunOf, stateOf } from "../jobs/record.js";
import type { Job } from "../model/job.js";
import type { NoticeEvent } from "../model/notices.js";
import { quoted } from "../model/text.js";
import { formatDuration } from "../model/units.js";

export interface Notice {
  event: NoticeEvent;
  describe(job: Job): string;
}

function subjectOf({ id, name }: Job): string {
  return `Job ${id} (${quoted(name)})`;
}

function describeEnd(job: Job): string {
  const after = job.startedAt === null ? "" : ` after ${formatDuration(job.runSeconds)}`;
  const status = job.exitCode ? `, with status ${job.exitCode}` : "";
  const last = job.arrayId !== null && job.state === "completed" ? " It was the last of its array." : "";
  return `${subjectOf(job)} ended as ${job.state}${after}${status}.${job.reason ? ` ${job.reason}` : ""}${last}`;
}

/** What a change gives its owner to be told. An array starts with its first task, and ends with its last to finish. */
export function noticesOf(before: JobRecord, after: JobRecord, wasLastToEnd: boolean): Notice[] {
  const [runBefore, runAfter] = [before, after].map((job) => (isPlaced(job) ? job.phase.run : undefined));
  const wants = (event: NoticeEvent): boolean => after.settings.notify.includes(event);
  const notices: Notice[] = [];
  const hasStarted = runAfter?.pid && !runBefore?.pid && after.number === after.submission.number;
  if (hasStarted && wants("start"))
    notices.push({ event: "start", describe: (job) => `${subjectOf(job)} has started on ${job.node}.` });
  if (after.preemptions > before.preemptions && wants("preempt"))
    notices.push({ event: "preempt", describe: (job) => `${subjectOf(job)}: ${job.reason}` });
  // A forgotten job's owner has not thought to ask.
  if (runAfter?.idleSinceMs && !runBefore?.idleSinceMs) {
    const quiet = formatDuration((Date.now() - runAfter.idleSinceMs) / 1000);
    notices.push({ event: "idle", describe: (job) => `${subjectOf(job)} has been idle on ${job.node} for ${quiet}.` });
  }
  if (!hasEnded(after) || hasEnded(before)) return notices;

  // An array's waiting tasks are cancelled by the thousand, so only a task that ran is told of by itself.
  const hasFailed = stateOf(after) !== "completed" && (wasLastToEnd || latestRunOf(after) !== undefined);
  if (hasFailed && (wants("fail") || (wants("end") && wasLastToEnd)))
    notices.push({ event: "fail", describe: describeEnd });
  else if (wasLastToEnd && wants("end")) notices.push({ event: "end", describe: describeEnd });
  return notices;
}
