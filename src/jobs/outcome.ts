import { constants } from "node:os";
import type { Exit } from "./events.js";
import type { Reason } from "./reasons.js";
import type { LiveRun, PastRun, PlacedRecord } from "./record.js";

const SIGNALS_TO_STOP: readonly string[] = ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"];
/** A program that exits this soon after such a signal has obeyed it. One that works on has not. */
const OBEYED_WITHIN_MS = 1000;

export interface Outcome {
  state: PastRun["state"];
  reason: Reason | null;
  /** The run failed, and the job has a retry left. */
  isRetried: boolean;
}

/** Whether the signal asks a program to stop, unlike USR1 and its kin, which are messages. */
export function asksToStop(signal: string): boolean {
  return SIGNALS_TO_STOP.includes(signal);
}

/** The status that a shell gives a program that the signal has killed. */
export function statusAfter(signal: NodeJS.Signals): number {
  return 128 + constants.signals[signal];
}

/** What a run that has ended counts as. */
export function outcomeOf(job: PlacedRecord, exit: Exit): Outcome {
  const { phase, settings, retriesUsed } = job;
  const final = (state: PastRun["state"], reason: Reason | null): Outcome => ({ state, reason, isRetried: false });
  if (phase.kind === "ending") return final(phase.fate, job.reason);
  if (exit.exitCode === null) return final("lost", { kind: "status-unknown", failure: exit.failure });
  if (exit.exitCode === 0 && job.submission.kind !== "job")
    return final("completed", { kind: `${job.submission.kind}-ended` });
  if (exit.exitCode === 0) return final("completed", null);
  const signal = signalThatEnded(phase.run, exit);
  if (signal) return final("cancelled", { kind: "interrupted", signal });

  const cause = causeOfFailure(job, exit, exit.exitCode);
  if (retriesUsed >= settings.retries) return final("failed", cause);
  const retry = { number: retriesUsed + 1, of: settings.retries };
  return { state: "failed", reason: { ...cause, retry }, isRetried: true };
}

function signalThatEnded({ interruption }: LiveRun, exit: Exit): NodeJS.Signals | null {
  if (!interruption) return null;
  const { signal, atMs } = interruption;
  const hasObeyed = asksToStop(signal) && exit.endedAtMs - atMs <= OBEYED_WITHIN_MS;
  return hasObeyed || exit.exitCode === statusAfter(signal) ? signal : null;
}

function causeOfFailure({ settings }: PlacedRecord, { memoryKill, failure, signal }: Exit, exitCode: number): Reason {
  if (memoryKill)
    return { kind: "out-of-memory", limitBytes: memoryKill === "own-limit" ? settings.memoryBytes : null };
  if (failure) return { kind: "start-failed", failure };
  return signal ? { kind: "killed", signal } : { kind: "exit-status", exitCode };
}
