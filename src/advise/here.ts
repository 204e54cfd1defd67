// The option of running in the lab: the wait in the queue, and then the command's usual time.
import type { DryRun, Job } from "../model/job.js";
import { ExpectedRuntimes } from "./expected-runtimes.js";
import type { LabRecord } from "./lab-record.js";
import type { DeadlineAndBudget, Timing } from "./options.js";

/** The timing is of the run alone. */
export interface Here extends Timing {
  /** Null when the jobs ahead have neither time limits nor earlier runs. */
  waitSeconds: number | null;
  /** Why it would wait. */
  reason: string | null;
  /** From now: the wait and the run. */
  finishSeconds: number | null;
  failureRisk: number;
  runCount: number;
  /** Null when that turns on a wait that is not known. */
  withinLimits: boolean | null;
}

export interface Queue {
  dryRun: DryRun;
  priority: number;
  active: readonly Job[];
  /** Oldest first. Any that have not completed are passed over. */
  ended: readonly Job[];
  nowMs: number;
}

/** Supposes that each job that ends makes room for one more. The planner knows better, but only from time limits. */
function waitByHabit({ priority, active, ended, nowMs }: Queue): number {
  const runtimes = new ExpectedRuntimes();
  for (const job of ended) runtimes.record(job);
  const freeAfter = active
    .filter(({ state }) => state === "running")
    .map(({ expectedEndAt }) => (expectedEndAt ? Math.max(0, (Date.parse(expectedEndAt) - nowMs) / 1000) : Infinity))
    .sort((a, b) => a - b);
  if (freeAfter.length === 0) return Infinity;
  for (const job of active.filter((other) => other.state === "queued" && other.priority >= priority)) {
    freeAfter[0]! += runtimes.expectedSeconds(job) ?? job.timeLimitSeconds ?? Infinity;
    freeAfter.sort((a, b) => (a === b ? 0 : a - b));
  }
  return freeAfter[0]!;
}

function waitOf(queue: Queue): number {
  const { startsNow, preempts, expectedStartAt } = queue.dryRun;
  if (startsNow || preempts.length > 0) return 0;
  return expectedStartAt ? Math.max(0, (Date.parse(expectedStartAt) - queue.nowMs) / 1000) : waitByHabit(queue);
}

export function hereOf(record: LabRecord, queue: Queue, { deadlineSeconds = Infinity }: DeadlineAndBudget): Here {
  const { seconds, secondsLow, secondsHigh, failureRisk, runCount } = record;
  const wait = waitOf(queue);
  const isKnown = Number.isFinite(wait);
  const turnsOnWait = !isKnown && seconds <= deadlineSeconds && deadlineSeconds < Infinity;
  return {
    seconds,
    secondsLow,
    secondsHigh,
    waitSeconds: isKnown ? wait : null,
    reason: wait === 0 ? null : queue.dryRun.reason,
    finishSeconds: isKnown ? wait + seconds : null,
    failureRisk,
    runCount,
    withinLimits: turnsOnWait ? null : wait + seconds <= deadlineSeconds,
  };
}
