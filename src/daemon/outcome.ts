import type { ProcessExit } from "../host/processes.js";
import type { JobState } from "../model/job.js";
import { formatSize } from "../model/units.js";
import type { JobRecord, Run } from "../store/records.js";

export const START_FAILURE: string = "It could not be started";

/** As the C library and Node word them. Node 20 has no name for a quota's error. */
const SHORTAGE = /no space left|quota exceeded|error -122|file too large|too many open files|temporarily unavailable/i;

/** Whether a start failed for want of disk, descriptors or processes, which is no fault of the job's and may pass. */
export function isShortage(failure: string | null): boolean {
  return SHORTAGE.test(failure ?? "");
}

export interface Outcome {
  /** "queued" when the job is to run again. */
  state: JobState;
  reason: string | null;
  usesRetry: boolean;
}

/** What becomes of a job whose run has ended. */
export function outcomeOf(job: JobRecord, { ending, interruptedBy }: Run, exit: ProcessExit): Outcome {
  const final = (state: JobState, reason: string | null): Outcome => ({ state, reason, usesRetry: false });
  if (ending) return final(ending.outcome === "requeue" ? "queued" : ending.outcome, ending.reason);
  if (exit.exitCode === null) return final("lost", exit.failure);
  if (exit.exitCode === 0) return final("completed", null);
  if (interruptedBy) return final("cancelled", `Interrupted by ${interruptedBy}.`);

  const cause = causeOf(job, exit);
  const { retries } = job.settings;
  if (job.retriesUsed >= retries) return final("failed", cause);
  const reason = `${cause ?? `It exited with ${exit.exitCode}.`} Retry ${job.retriesUsed + 1} of ${retries}.`;
  return { state: "queued", reason, usesRetry: true };
}

function causeOf({ settings: { memoryBytes } }: JobRecord, exit: ProcessExit): string | null {
  if (exit.memoryKill === "own-limit" && memoryBytes !== null) {
    return `It passed its memory limit of ${formatSize(memoryBytes)} (--mem).`;
  }
  if (exit.memoryKill) return "The machine ran out of memory, and the kernel killed it.";
  if (exit.failure) return `${START_FAILURE}: ${exit.failure}`;
  return exit.signal && `Killed by ${exit.signal}.`;
}

/** For a job that has no processes. */
export function markCancelled(job: JobRecord, reason: string): void {
  Object.assign(job, { state: "cancelled", reason, endedAtMs: Date.now() });
}
