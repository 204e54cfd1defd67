// Time limits for a log that has none. Without them no job could backfill, and every one would stand in a reservation's way.
import { mean } from "../../model/statistics.js";
import { HOUR_SECONDS, MINUTE_SECONDS } from "../../model/units.js";
import type { LoggedJob } from "./workload.js";

const REMEMBERED_RUNS = 2;
const FIRST_GUESS_SECONDS = HOUR_SECONDS;

/**
 * Each job is expected to take the mean of its user's two jobs before it. A real limit is never less than the run, so a
 * guess that is too short is doubled until it covers that. `jobs` are in order of submission.
 */
export function withEstimatedLimits(jobs: readonly LoggedJob[]): LoggedJob[] {
  const recentByUser = new Map<string, number[]>();
  return jobs.map((job) => {
    const recent = recentByUser.get(job.user) ?? [];
    recentByUser.set(job.user, [...recent, job.runSeconds].slice(-REMEMBERED_RUNS));
    let timeLimitSeconds = recent.length > 0 ? Math.max(MINUTE_SECONDS, Math.ceil(mean(recent))) : FIRST_GUESS_SECONDS;
    while (timeLimitSeconds < job.runSeconds) timeLimitSeconds *= 2;
    return { ...job, timeLimitSeconds };
  });
}
