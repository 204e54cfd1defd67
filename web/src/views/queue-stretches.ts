import type { JobRow } from "../../../src/model/overview.js";

export interface Stretch {
  look: "waited" | "ran" | "paused" | "will wait" | "expected" | "reserved";
  fromMs: number;
  toMs: number;
}

/** When a running job should end: as its history suggests, or else at its time limit. */
export function endMsOf({ expectedEndAt, timeLimitAt }: JobRow): number | null {
  const end = expectedEndAt ?? timeLimitAt;
  return end === null ? null : Date.parse(end);
}

/** A job's life from its submission on, by its run records, and then what is expected of it. */
export function stretchesOf(job: JobRow, nowMs: number): Stretch[] {
  const stretches: Stretch[] = [];
  let fromMs = Date.parse(job.submittedAt);
  const until = (look: Stretch["look"], time: string | number | null): void => {
    const toMs = new Date(time ?? nowMs).getTime();
    if (toMs > fromMs) stretches.push({ look, fromMs, toMs });
    fromMs = Math.max(fromMs, toMs);
  };
  for (const { startedAt, endedAt, pauses } of job.runs) {
    until("waited", startedAt);
    for (const pause of pauses) {
      until("ran", pause.from);
      until("paused", pause.until);
    }
    until("ran", endedAt);
  }
  if (job.state === "running") until("expected", endMsOf(job));
  else if (job.state !== "paused") until("waited", job.endedAt);
  if (job.expectedStartAt !== null) {
    until("will wait", job.expectedStartAt);
    // Without a time limit, only its start can be marked.
    until("expected", fromMs + 1000 * (job.timeLimitSeconds ?? 0.001));
  }
  return stretches;
}
