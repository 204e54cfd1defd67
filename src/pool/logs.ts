import type { Caller } from "../accounts/identity.js";
import { isQueued, type JobRecord, latestRunOf } from "../jobs/record.js";
import { type LogChunks, type LogQuery, logChunks } from "../queue/log-chunks.js";
import type { PoolParts } from "./parts.js";
import type { Peers } from "./peers.js";
import type { PoolState } from "./state.js";

function nodeOf(job: JobRecord): string | undefined {
  return latestRunOf(job)?.node;
}

/** The log from the machine of the job's latest run and, for a follower, from each machine that it moves to. */
export async function poolLogChunks(
  parts: Pick<PoolParts, "home" | "jobs"> & { state: PoolState; peers: Peers },
  id: string,
  { follow, offset: firstOffset }: LogQuery,
  caller: Caller,
  closed: AbortSignal,
): Promise<LogChunks> {
  const { jobs, state, peers } = parts;
  const onceAwayFrom = async (node: string | undefined): Promise<JobRecord> => {
    if (follow) await jobs.until(id, closed, (job) => !isQueued(job) && nodeOf(job) !== node);
    return jobs.get(id)!;
  };
  const open = async (job: JobRecord, offset: number): Promise<LogChunks> => {
    // A machine may have had another name before it joined.
    const machine = job.pool ? state.machines.get(nodeOf(job) ?? "") : state.machineOfHome(id.split("-")[0]!);
    if (!machine || peers.isSelf(machine)) return logChunks(parts, job, { offset, follow }, closed);
    const path = `/jobs/${id}/log?offset=${offset}&follow=${follow}`;
    return peers.stream(machine, { caller, method: "GET", path }, closed);
  };
  async function* thenLaterRuns(chunks: LogChunks, node: string | undefined): LogChunks {
    yield* chunks;
    const job = await onceAwayFrom(node);
    if (follow && nodeOf(job) !== node && !closed.aborted) yield* thenLaterRuns(await open(job, 0), nodeOf(job));
  }

  const job = await onceAwayFrom(undefined);
  return thenLaterRuns(await open(job, firstOffset), nodeOf(job));
}
