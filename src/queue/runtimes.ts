import { ExpectedRuntimes, type FinishedJob } from "../advise/expected-runtimes.js";
import { type JobRecord, latestRunOf, stateOf } from "../jobs/record.js";
import type { JobTable } from "./job-table.js";

const JOBS_READ_AT_START = 2000;

function runOf(job: JobRecord): FinishedJob {
  const { user, command, cwd } = job.submission;
  return { user, command, cwd, state: stateOf(job), runSeconds: latestRunOf(job)?.runSeconds ?? 0 };
}

/** Learns from the history and from each job that ends. The result says how long a job is likely to run in all. */
export function learnRuntimes(jobs: JobTable): (job: JobRecord) => number | null {
  const runtimes = new ExpectedRuntimes();
  // Of a login or an adopted process, only a part of the run is known.
  const learn = (job: JobRecord): void => {
    if (job.submission.kind === "job") runtimes.record(runOf(job));
  };
  jobs.history({ limit: JOBS_READ_AT_START }).forEach(learn);
  jobs.on("ended", learn);
  return (job) => (job.submission.kind === "job" ? runtimes.expectedSeconds(runOf(job)) : null);
}
