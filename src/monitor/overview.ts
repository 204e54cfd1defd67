import type { Reservations } from "../accounts/reservations.js";
import type { Users } from "../accounts/users.js";
import { bySubmission, isQueued, type JobRecord } from "../jobs/record.js";
import type { JobRow, Overview } from "../model/overview.js";
import type { JobTable } from "../queue/job-table.js";
import type { LocalMachine } from "../queue/machine.js";
import { listUsers } from "../queue/user-list.js";
import type { Views } from "../queue/views.js";
import type { Recorder } from "./recorder.js";

export interface OverviewParts {
  jobs: JobTable;
  users: Users;
  reservations: Reservations;
  machine: LocalMachine;
  views: Views;
  recorder: Recorder;
}

const MAX_STARTED_ROWS = 500;
const MAX_QUEUED_ROWS = 300;
/** So that one user's sweep does not hide everyone else's wait. */
const MAX_QUEUED_ROWS_PER_USER = 50;

/** In a pool, the queue is everyone's, but what runs elsewhere is for that machine's monitor to show. */
function listedJobs({ jobs, recorder }: OverviewParts): JobRecord[] {
  const started = [...jobs.placed.values()].slice(0, MAX_STARTED_ROWS);
  const queued = jobs.users.flatMap((user) => frontOf(jobs.unfinishedOf(user).values()));
  return [...started, ...queued.sort(bySubmission).slice(0, MAX_QUEUED_ROWS), ...recorder.recentlyEnded.values()];
}

function frontOf(unfinished: Iterable<JobRecord>): JobRecord[] {
  const front: JobRecord[] = [];
  for (const job of unfinished) if (isQueued(job) && front.push(job) === MAX_QUEUED_ROWS_PER_USER) break;
  return front;
}

/** Estimates are worked out afresh each time. To the second, most stay the same and need not be sent again. */
function toTheSecond(time: string | null): string | null {
  return time && new Date(Math.round(Date.parse(time) / 1000) * 1000).toISOString();
}

function rowOf({ views }: OverviewParts, record: JobRecord): JobRow {
  const row = views.row(record);
  return {
    ...row,
    expectedStartAt: toTheSecond(row.expectedStartAt),
    expectedEndAt: toTheSecond(row.expectedEndAt),
    timeLimitAt: toTheSecond(row.timeLimitAt),
  };
}

/** It holds only what a viewer may see, so one copy serves everyone. */
export function overviewOf(parts: OverviewParts): Overview {
  const { recorder, reservations, machine } = parts;
  return {
    status: machine.daemonStatus(),
    node: machine.status(),
    users: listUsers(parts).map((user) => ({
      ...user,
      recentUseSeconds: Math.round(user.recentUseSeconds),
      colour: recorder.colourOfUser(user.name),
    })),
    reservations: reservations.all,
    jobs: listedJobs(parts).map((job) => rowOf(parts, job)),
    sample: recorder.latest!,
  };
}
