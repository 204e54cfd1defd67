import { readdir } from "node:fs/promises";
import type { Home } from "../host/home.js";
import { logBytesOf, removeLog, trimLog } from "../host/log-folders.js";
import type { JobTable } from "./job-table.js";

/** Some jobs' logs, or all of a user's. */
export type LogChoice = { ids: string[] } | { user: string };

/** Deletes what this machine has of them, but for the newest part of a log that is being written. Returns the bytes freed. */
export async function deleteLogs({ home, jobs }: { home: Home; jobs: JobTable }, choice: LogChoice): Promise<number> {
  let freedBytes = 0;
  for (const id of "ids" in choice ? choice.ids : await readdir(home.logs)) {
    const folder = home.logDirectory({ id });
    const bytes = await logBytesOf(folder);
    if (bytes === 0 || ("user" in choice && jobs.get(id)?.submission.user !== choice.user)) continue;
    if (jobs.placed.has(id)) {
      freedBytes += await trimLog(folder, bytes);
    } else {
      await removeLog(folder, "this log was deleted");
      freedBytes += bytes;
    }
  }
  return freedBytes;
}
