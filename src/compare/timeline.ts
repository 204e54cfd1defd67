import { PERIOD_SECONDS } from "../control/loop.js";
import type { Scenario } from "./scenario.js";
import type { Trace } from "./trace.js";

const MOST_POINTS = 120;

/** For each workload, its dominant share over time, in few enough points to plot. */
export type ShareSeries = { atSeconds: number; dominantShare: number }[][];

export function timelineOf({ workloads, cores, durationSeconds }: Scenario, trace: Trace): ShareSeries {
  const stepSeconds = PERIOD_SECONDS * Math.ceil(durationSeconds / PERIOD_SECONDS / MOST_POINTS);
  return workloads.map(({ startSeconds, stopSeconds }, index) => {
    const count = Math.floor((Math.min(stopSeconds, durationSeconds) - startSeconds) / stepSeconds);
    return Array.from({ length: count }, (_, step) => {
      const from = startSeconds + step * stepSeconds;
      const dominantShare = trace.dominantShareOf(index, cores, from, from + stepSeconds);
      return { atSeconds: from + stepSeconds / 2, dominantShare };
    });
  });
}
