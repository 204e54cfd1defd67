import type { JobReport } from "../control/report.js";
import type { JobUsage } from "../model/job.js";

/** An idle notebook still wakes for its heartbeats and saves. Use up to this rate, in cores, is not work. */
const RESTING_CORES = 0.02;
/** Nothing touches a GPU by the way, so its time counts for more. */
const GPU_FACTOR = 10;
/** A burst of less than this is not work either. */
const BURST_SECONDS = 0.25;

interface Activity {
  effortSeconds: number;
  /** Effort beyond the resting rate, which leaks away at that rate. */
  excessSeconds: number;
  quietSeconds: number;
}

/** Tells for how long each run has done no work, by what it uses and wants. */
export class IdleWatch {
  private readonly byRun: Map<string, Activity> = new Map();

  /** Returns the length of the quiet so far, or null for a run that it sees for the first time. */
  observe(id: string, usage: JobUsage, report: JobReport | undefined, elapsedSeconds: number): number | null {
    const effortSeconds = usage.cpuSeconds + GPU_FACTOR * usage.gpuSeconds;
    const last = this.byRun.get(id);
    const excessSeconds = Math.max(
      0,
      (last?.excessSeconds ?? 0) +
        effortSeconds -
        (last?.effortSeconds ?? effortSeconds) -
        RESTING_CORES * elapsedSeconds,
    );
    // A job that gets little because it is held back is not idle.
    const isHeldBack = report !== undefined && report.limit.kind !== "idle" && report.limit.kind !== "satisfied";
    const isWorking = excessSeconds > BURST_SECONDS || isHeldBack;
    const quietSeconds = !last || isWorking ? 0 : last.quietSeconds + elapsedSeconds;
    this.byRun.set(id, { effortSeconds, excessSeconds: isWorking ? 0 : excessSeconds, quietSeconds });
    return last ? quietSeconds : null;
  }

  forget(id: string): void {
    this.byRun.delete(id);
  }
}
