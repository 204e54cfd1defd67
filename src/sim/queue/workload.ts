// What every kind of log is read into.

import type { PreemptMode } from "../../model/job.js";
import { sumOf } from "../../model/statistics.js";
import type { Needs } from "../../schedule/snapshot.js";

export interface LoggedJob {
  user: string;
  priority: number;
  submitSeconds: number;
  /** How long it waited in reality, where the log says. */
  waitSeconds: number | null;
  runSeconds: number;
  timeLimitSeconds: number | null;
  /** At least one core. */
  needs: Needs;
  /** Whether `needs.memoryBytes` comes from the log. */
  knowsMemory: boolean;
  /** Only Fairwarp's own export has these. */
  preempt?: PreemptMode;
  graceSeconds?: number;
}

export interface JobLog {
  format: "swf" | "sacct" | "table" | "philly" | "fairwarp" | "generated";
  jobs: LoggedJob[];
  /** Records that never ran, or lack a run time or a size. */
  skippedJobs: number;
  /** Of all machines together, where the log says. */
  cores: number | null;
  machines: number;
  warnings?: string[];
}

/** Bounds on what a log may state, far beyond any real one, so that sums stay exact. */
export const MOST_CORES = 100_000_000;
export const MOST_SECONDS = 1e10;
export const MOST_GPUS = 4096;

export function coreSecondsOf(jobs: readonly LoggedJob[]): number {
  return sumOf(jobs, (job) => job.needs.cores * job.runSeconds);
}

/** The most that the jobs held at one time when they really ran, and at least what the largest needs. */
export function peakOf(jobs: readonly LoggedJob[], amountOf: (needs: Needs) => number): number {
  const changes = jobs.flatMap(({ submitSeconds, waitSeconds, runSeconds, needs }) => {
    const startSeconds = submitSeconds + (waitSeconds ?? 0);
    return [
      { atSeconds: startSeconds, amount: amountOf(needs) },
      { atSeconds: startSeconds + runSeconds, amount: -amountOf(needs) },
    ];
  });
  changes.sort((first, second) => first.atSeconds - second.atSeconds || first.amount - second.amount);
  let held = 0;
  let peak = 0;
  for (const { amount } of changes) {
    held += amount;
    peak = Math.max(peak, held, amount);
  }
  return peak;
}
