import type { Response } from "express";
import { isActive } from "../../model/job.js";
import type { JobRecord } from "../../store/records.js";
import type { JobTable } from "../job-table.js";

/** Aborts when the answer is complete, or its client has gone. */
export function closingOf(response: Response): AbortSignal {
  const closed = new AbortController();
  response.on("close", () => closed.abort());
  return closed.signal;
}

/** Resolves when the job meets the condition or has ended, or when the signal aborts. */
export function whenJobChanges(
  jobs: JobTable,
  id: string,
  condition: (job: JobRecord) => boolean,
  signal: AbortSignal,
): Promise<void> {
  return new Promise((resolve) => {
    const finish = (): void => {
      jobs.off("changed", check);
      resolve();
    };
    const check = (job: JobRecord): void => {
      if (job.id === id && (!isActive(job) || condition(job))) finish();
    };
    jobs.on("changed", check);
    signal.addEventListener("abort", finish);
    const job = jobs.active.get(id);
    if (job && !signal.aborted) check(job);
    else finish();
  });
}
