import type { JobRecord } from "../../store/records.js";
import { type LogChunks, type LogQuery, logChunks, sendLog } from "../api/log-stream.js";
import type { HandlerCall, Pool } from "./pool.js";
import { closingOf, whenJobChanges } from "./waiting.js";

/** Sends the log from the machine of the job's latest run and, to a follower, from each machine that it moves to. */
export async function sendLogFromPool(pool: Pool, id: string, { caller, query, response }: HandlerCall): Promise<void> {
  const { services, membership, peers } = pool;
  const { follow, offset: firstOffset } = query as LogQuery;
  const closed = closingOf(response);

  const onceAwayFrom = async (node: string | null): Promise<JobRecord> => {
    if (follow) await whenJobChanges(services.jobs, id, (job) => job.state !== "queued" && job.node !== node, closed);
    return { ...services.jobs.named(id)[0]! };
  };
  const open = async (job: JobRecord, offset: number): Promise<LogChunks> => {
    const { state } = membership;
    // A machine may have had another name before it joined.
    const machine = job.pool ? state.machines.get(job.node ?? "") : state.machineOfHome(id.split("-")[0]!);
    if (!machine || peers.isSelf(machine)) return logChunks(services, job, { offset, follow }, response);
    const path = `/jobs/${id}/log?offset=${offset}&follow=${follow}`;
    return peers.stream(machine, { caller, method: "GET", path }, closed);
  };
  async function* thenLaterRuns(chunks: LogChunks, node: string | null): LogChunks {
    yield* chunks;
    const job = await onceAwayFrom(node);
    if (follow && job.node !== node && !closed.aborted) yield* thenLaterRuns(await open(job, 0), job.node);
  }

  const job = await onceAwayFrom(null);
  await sendLog(thenLaterRuns(await open(job, firstOffset), job.node), response);
}
