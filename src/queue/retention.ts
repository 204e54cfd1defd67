import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Ledger } from "../accounts/ledger.js";
import type { OutsideAccounts } from "../accounts/outside.js";
import type { Home } from "../host/home.js";
import type { AuditStore } from "../store/audit.js";
import type { JobStore } from "../store/jobs.js";
import type { EventLog } from "./event-log.js";
import type { JobTable } from "./job-table.js";

/** Small enough that no request is kept waiting. */
const BATCH_SIZE = 200;

interface Parts {
  config: { keepLogsSeconds: number; keepJobsSeconds: number };
  home: Home;
  store: JobStore;
  jobs: JobTable;
  ledger: Ledger;
  outside: OutsideAccounts;
  events: EventLog;
  audit: { store: AuditStore };
}

/** Removes the jobs, usage and events older than `keepJobs`, and the logs of jobs that ended before `keepLogs`. */
export async function expireHistory(
  { config, home, store, jobs, ledger, outside, events, audit }: Parts,
  nowMs: number,
): Promise<void> {
  // Logs go first, since on a full disk the database cannot even delete.
  const logsFromMs = nowMs - config.keepLogsSeconds * 1000;
  for (const [position, id] of (await readdir(home.logs)).entries()) {
    if (position % BATCH_SIZE === 0) await nextTurn();
    // Null also for a job whose end is waiting for room in the store.
    const endedAtMs = store.endedAtMs(id);
    if (jobs.hasActive(id) || endedAtMs === null || (endedAtMs ?? 0) >= logsFromMs) continue;
    await rm(join(home.logs, id), { recursive: true, force: true });
  }

  const historyFromMs = nowMs - config.keepJobsSeconds * 1000;
  ledger.expire(historyFromMs);
  outside.expire(historyFromMs);
  events.store.expire(historyFromMs);
  audit.store.expire(historyFromMs);
  for (let keptCount = 0; ; await nextTurn()) {
    const old = store.endedBefore(historyFromMs, BATCH_SIZE, keptCount);
    if (old.length === 0) return;
    const unneeded = old.filter((job) => !jobs.dependencies.isNeeded(job));
    keptCount += old.length - unneeded.length;
    store.delete(unneeded);
  }
}
