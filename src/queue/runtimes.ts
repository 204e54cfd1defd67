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
  for (const job of jobs.history({ limit: JOBS_READ_AT_START })) runtimes.record(runOf(job));
  jobs.on("ended", (job) => runtimes.record(runOf(job)));
  return (job) => runtimes.expectedSeconds(runOf(job));
}
