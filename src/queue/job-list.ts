import { bySubmission, hasEnded, type JobRecord, stateOf } from "../jobs/record.js";
import { ACTIVE_STATES, isActive, type JobState } from "../model/job.js";
import type { JobTable } from "./job-table.js";

export interface JobQuery {
  all?: boolean;
  user?: string;
  name?: string;
  state?: JobState[];
  since?: string;
  search?: string;
  limit?: number;
  before?: string;
  after?: string;
}

export function wantsHistory({ all, since, search, state: states = [] }: JobQuery): boolean {
  return all || since !== undefined || search !== undefined || states.some((state) => !isActive({ state }));
}

/** Oldest first. A pool's jobs can reach a machine in any order. */
export function listed(jobs: JobTable, query: JobQuery, isInPool: boolean = false): JobRecord[] {
  const { user, name, search, before, after, since, state: states, limit } = query;
  const filter = { user, name, search, before, after, states };
  if (wantsHistory(query)) {
    return jobs.history({
      ...filter,
      sinceMs: since === undefined ? undefined : Date.parse(since),
      limit: limit ?? -1,
    });
  }
  if (before !== undefined || after !== undefined) {
    const page = jobs.history({ ...filter, states: states ?? ACTIVE_STATES, limit: limit ?? jobs.active.size });
    return page.filter((job) => !hasEnded(job));
  }
  const unfinished = [...(user === undefined ? jobs.active : jobs.unfinishedOf(user)).values()].filter(
    (job) => (states?.includes(stateOf(job)) ?? true) && (name ?? job.settings.name) === job.settings.name,
  );
  return (isInPool ? unfinished.sort(bySubmission) : unfinished).slice(-(limit ?? Infinity));
}
