import type { Launch } from "../jobs/record.js";
import { isStorageError } from "../store/database.js";
import type { Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { PATHS, type SharedJob } from "./records.js";

/** Brings a job's command and environment to this machine. They reach only those that are to run it. */
export async function fetchLaunch(
  { store, log }: Pick<PoolParts, "store" | "log">,
  membership: Membership,
  { submission, pool }: SharedJob,
): Promise<"kept" | "missing" | "no-room"> {
  if (store.launchOf(submission)) return "kept";
  const { etcd, secret } = await membership.connected();
  const { entry } = await etcd.read(PATHS.launches(pool.batch));
  // One job's trouble must not keep the others from being claimed and published.
  try {
    store.keepLaunch(submission, secret.open<Record<string, Launch>>(entry!.path, entry!.value!)[submission.id]!);
    return "kept";
  } catch (error) {
    if (!isStorageError(error)) return "missing";
    log.warn({ err: error }, "cannot store an offered job, so it is turned down");
    return "no-room";
  }
}
