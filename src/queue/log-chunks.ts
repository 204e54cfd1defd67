import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import type { Home } from "../host/home.js";
import { readLog } from "../host/job-log.js";
import { isQueued, type JobRecord } from "../jobs/record.js";
import { formatSize, KIB } from "../model/units.js";
import type { JobTable } from "./job-table.js";

export const CHUNK_BYTES: number = 256 * KIB;
export const FOLLOW_POLL_MS: number = 100;

export interface LogQuery {
  offset: number;
  follow: boolean;
}

export type LogChunks = AsyncIterable<Buffer | string>;

export function droppedNote(bytes: number): string {
  return `\n[fairwarp: ${formatSize(bytes)} dropped here, over the log's limit]\n`;
}

/** What the job has written on this machine. Following stops when it ends, or starts again on another. */
export async function* logChunks(
  { home, jobs }: { home: Home; jobs: JobTable },
  job: JobRecord,
  query: LogQuery,
  closed: AbortSignal,
): LogChunks {
  for (let wanted = query.offset; !closed.aborted; ) {
    // Asked before the read, so that the last output of a job that ends in between is still sent.
    const active = jobs.active.get(job.id);
    const mayGrow = query.follow && active && (isQueued(active) || jobs.isHere(active));
    const { bytes, offset, nextOffset } = readLog(home.logDirectory(job), wanted, CHUNK_BYTES);
    if (wanted >= 0 && offset > wanted) yield droppedNote(offset - wanted);
    wanted = nextOffset;
    if (bytes.length > 0) yield bytes;
    else if (!mayGrow) return;
    await (bytes.length > 0 ? nextTurn() : sleep(FOLLOW_POLL_MS));
  }
}
