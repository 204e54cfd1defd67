import type { Home } from "../host/home.js";
import { readLog } from "../host/job-log.js";
import { isPlaced, type JobRecord } from "../jobs/record.js";
import { CHUNK_BYTES, droppedNote, FOLLOW_POLL_MS, type LogChunks, type LogQuery } from "../queue/log-chunks.js";
import { sleep } from "./clock.js";
import type { RoleParts } from "./parts.js";
import type { Peers, Questions } from "./peers.js";
import type { PoolState } from "./state.js";

type Parts = Pick<RoleParts, "home" | "jobs" | "clock"> & { state: PoolState; peers: Peers };
type Piece = ReturnType<Questions["readLog"]>;

export function logPieceOf(home: Home, id: string, fromOffset: number): Piece {
  const { bytes, offset, nextOffset } = readLog(home.logDirectory({ id }), fromOffset, CHUNK_BYTES);
  return { base64: bytes.toString("base64"), offset, nextOffset };
}

/** The machine of each run, oldest first. */
function nodesOf(job: JobRecord): string[] {
  return [...job.pastRuns, ...(isPlaced(job) ? [job.phase.run] : [])].map(
    ({ node, nodeList }) => nodeList?.[0] ?? node,
  );
}

/** The log from the machine of the job's latest run and, for a follower, from each machine that it moves to. */
export async function poolLogChunks(
  { home, jobs, state, peers, clock }: Parts,
  id: string,
  { follow, offset: firstOffset }: LogQuery,
  closed: AbortSignal,
): Promise<LogChunks> {
  if (follow) await jobs.until(id, closed, (job) => nodesOf(job).length > 0);
  let run = Math.max(0, nodesOf(jobs.get(id)!).length - 1);
  // Each machine has one log for all of the job's runs there, so a job that returns goes on where it left off.
  const offsets = new Map([[nodesOf(jobs.get(id)!)[run], firstOffset]]);
  const read = async (job: JobRecord): Promise<Array<Buffer | string>> => {
    const node = nodesOf(job)[run];
    const wanted = offsets.get(node) ?? 0;
    // A machine may have had another name before it joined.
    const machine = job.pool ? state.machines.get(node ?? "") : state.machineOfHome(id.split("-")[0]!);
    const piece = machine ? await peers.ask(machine, "readLog", id, wanted) : logPieceOf(home, id, wanted);
    offsets.set(node, piece.nextOffset);
    const note = wanted >= 0 && piece.offset > wanted ? [droppedNote(piece.offset - wanted)] : [];
    return piece.base64 ? [...note, Buffer.from(piece.base64, "base64")] : note;
  };

  async function* chunksFrom(first: Array<Buffer | string>): LogChunks {
    yield* first;
    while (!closed.aborted) {
      // Asked before the read, so that the last output of a run that ends in between is still sent.
      const job = jobs.get(id)!;
      const mayGrow = follow && jobs.active.has(id);
      const hasLaterRun = follow && run + 1 < nodesOf(job).length;
      const chunks = await read(job).catch((error: unknown) => {
        if (!mayGrow && !hasLaterRun) throw error;
        return [];
      });
      yield* chunks;
      if (chunks.length === 0 && hasLaterRun) run++;
      else if (chunks.length === 0 && !mayGrow) return;
      await sleep(clock, chunks.length > 0 || hasLaterRun ? 0 : FOLLOW_POLL_MS);
    }
  }
  // The first read comes before the answer begins, so that a machine that is down is an error and not an empty log.
  return chunksFrom(await read(jobs.get(id)!));
}
