import { PERIOD_SECONDS } from "../control/loop.js";
import type { Executor } from "../executor/executor.js";
import { stateOf } from "../jobs/record.js";
import type { JobState } from "../model/job.js";
import type { EventLog } from "../queue/event-log.js";
import type { JobTable } from "../queue/job-table.js";

export interface TallyParts {
  executor: Executor;
  jobs: JobTable;
  events: EventLog;
}

/** What the metrics count, from the daemon's start. Plain numbers, so that an unscraped daemon loads no library. */
export class MetricsTally {
  steps: number = 0;
  lateSeconds: number = 0;
  lateSteps: number = 0;
  preemptions: number = 0;
  readonly ended: Partial<Record<JobState, number>> = {};

  constructor({ executor, jobs, events }: TallyParts) {
    executor.on("report", ({ slipsSeconds }) => {
      this.steps += Math.max(1, slipsSeconds.length);
      for (const slipSeconds of slipsSeconds) {
        this.lateSeconds += slipSeconds;
        if (slipSeconds > 0.1 * PERIOD_SECONDS) this.lateSteps++;
      }
    });
    jobs.on("ended", (job) => {
      const state = stateOf(job);
      this.ended[state] = (this.ended[state] ?? 0) + 1;
    });
    events.on("event", ({ kind }) => {
      if (kind === "preemption") this.preemptions++;
    });
  }
}
