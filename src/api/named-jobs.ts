import type { Caller } from "../accounts/identity.js";
import type { JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import type { JobTable } from "../queue/job-table.js";
import type { Lab } from "../queue/lab.js";

export interface JobCall {
  parts: { lab: Lab; jobs: JobTable };
  caller: Caller | null;
  id: string;
}

/** The job that a request names, or the tasks of the array. */
export async function namedJobs({ parts: { lab, jobs }, caller, id }: JobCall): Promise<JobRecord[]> {
  return jobs.named(await lab.resolve(id, caller));
}

export async function namedJob(call: JobCall): Promise<JobRecord> {
  const jobs = await namedJobs(call);
  if (jobs.length === 1) return jobs[0]!;
  throw new RefusedError(`${jobs[0]!.submission.id} is an array. Name one of its tasks, such as ${jobs[0]!.id}.`);
}
