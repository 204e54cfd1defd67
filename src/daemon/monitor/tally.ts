import { PERIOD_SECONDS } from "../../control/loop.js";
import type { JobState } from "../../model/job.js";
import type { Services } from "../services.js";

/** What the metrics count, from the daemon's start. Plain numbers, so that an unscraped daemon loads no library. */
export class Tally {
  steps: number = 0;
  lateSeconds: number = 0;
  lateSteps: number = 0;
  preemptions: number = 0;
  readonly ended: Partial<Record<JobState, number>> = {};

  constructor({ sharing, jobs, events }: Services) {
    sharing.on("step", (_report, elapsedSeconds) => {
      // The first step ends the start-up, not a period.
      if (this.steps++ === 0) return;
      this.lateSeconds += Math.max(0, elapsedSeconds - PERIOD_SECONDS);
      if (elapsedSeconds > 1.1 * PERIOD_SECONDS) this.lateSteps++;
    });
    jobs.on("ended", ({ state }) => {
      this.ended[state] = (this.ended[state] ?? 0) + 1;
    });
    events.on("event", ({ kind }) => {
      if (kind === "preemption") this.preemptions++;
    });
  }
}
