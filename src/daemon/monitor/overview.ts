import type { JobRow, Overview } from "../../model/overview.js";
import type { JobRecord } from "../../store/records.js";
import { nodeOf, statusOf, usersOf } from "../api/lab-routes.js";
import type { Services } from "../services.js";

const MAX_STARTED_ROWS = 500;
const MAX_QUEUED_ROWS = 300;
/** So that one user's sweep does not hide everyone else's wait. */
const MAX_QUEUED_ROWS_PER_USER = 50;

/** In a pool, the queue is everyone's, but what runs elsewhere is for that machine's monitor to show. */
function listedJobs({ jobs, runner, recorder }: Services): JobRecord[] {
  const started = [...runner.placed.values()].slice(0, MAX_STARTED_ROWS);
  const queued: JobRecord[] = [];
  const queuedByUser = new Map<string, number>();
  for (const job of jobs.unfinished()) {
    if (job.state !== "queued" || runner.placed.has(job.id)) continue;
    const ahead = queuedByUser.get(job.submission.user) ?? 0;
    if (ahead >= MAX_QUEUED_ROWS_PER_USER || queued.length >= MAX_QUEUED_ROWS) continue;
    queuedByUser.set(job.submission.user, ahead + 1);
    queued.push(job);
  }
  return [...started, ...queued, ...recorder.recentlyEnded];
}

/** Estimates are worked out afresh each time. To the second, most stay the same and need not be sent again. */
function toTheSecond(time: string | null): string | null {
  return time && new Date(Math.round(Date.parse(time) / 1000) * 1000).toISOString();
}

function rowOf({ views }: Services, record: JobRecord): JobRow {
  const row = views.row(record);
  return { ...row, expectedStartAt: toTheSecond(row.expectedStartAt), expectedEndAt: toTheSecond(row.expectedEndAt) };
}

/** It holds only what a viewer may see, so one copy serves everyone. */
export function overviewOf(services: Services): Overview {
  const { recorder, reservations } = services;
  return {
    status: statusOf(services),
    node: nodeOf(services),
    users: usersOf(services).map((user) => ({
      ...user,
      recentUseSeconds: Math.round(user.recentUseSeconds),
      colour: recorder.colourOfUser(user.name),
    })),
    reservations: reservations.all,
    jobs: listedJobs(services).map((job) => rowOf(services, job)),
    sample: recorder.latest!,
  };
}
