// When a machine knows more of a job than etcd does: etcd was out of reach, or has been restored from a backup.
import type { JobRecord } from "../jobs/record.js";
import { isSettled, type SharedJob } from "./records.js";

/** Who cancelled the job while etcd was out of reach, if the pool has yet to hear of it. */
export function unconfirmedCancellerOf({ reason }: JobRecord): string | null {
  return reason?.kind === "cancelled" && reason.unconfirmed ? reason.by : null;
}

/** Whether etcd's record of the job must give way to the copy that this home has. */
export function isAhead(copy: JobRecord | undefined, shared: SharedJob, home: string): boolean {
  if (!copy?.pool || copy.part || isSettled(shared) || copy.reason?.kind === "left-pool") return false;
  if (unconfirmedCancellerOf(copy) !== null) return true;
  if (copy.pool.claims !== shared.pool.claims) return copy.pool.claims > shared.pool.claims;
  return isSettled(copy) || (shared.pool.owner !== home && copy.pool.version > shared.pool.version);
}
