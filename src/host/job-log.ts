import { closeSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { codeOf } from "../model/errors.js";

export interface LogChunk {
  bytes: Buffer;
  /** Where `bytes` begins, counted from the job's first byte of output. Later than asked if output was dropped. */
  offset: number;
  nextOffset: number;
}

interface Segment {
  path: string;
  start: number;
  end: number;
}

/** native/supervisor/log.cc writes these. */
const SEGMENT_NAME = /^(\d+)\.v1\.log$/;

/**
 * Reads up to `maxBytes` of a job's log, stopping at any gap left by the cap or a full disk. A negative `fromOffset`
 * counts from the end. A job that has written nothing has an empty log.
 */
export function readLog(logDirectory: string, fromOffset: number, maxBytes: number): LogChunk {
  const segments = listSegments(logDirectory);
  const wanted = fromOffset < 0 ? Math.max(0, (segments.at(-1)?.end ?? 0) + fromOffset) : fromOffset;
  const parts: Buffer[] = [];
  let offset = wanted;
  let nextOffset = wanted;
  for (const segment of segments) {
    if (segment.end <= nextOffset) continue;
    if (segment.start > nextOffset) {
      if (nextOffset > offset) break;
      offset = nextOffset = segment.start;
    }
    const part = readPart(segment, nextOffset, Math.min(segment.end, offset + maxBytes));
    parts.push(part);
    nextOffset += part.length;
    if (nextOffset >= offset + maxBytes) break;
  }
  return { bytes: Buffer.concat(parts), offset, nextOffset };
}

function listSegments(logDirectory: string): Segment[] {
  const segments: Segment[] = [];
  for (const name of unlessMissing(() => readdirSync(logDirectory)) ?? []) {
    const start = Number(SEGMENT_NAME.exec(name)?.[1]);
    if (Number.isNaN(start)) continue;
    const path = join(logDirectory, name);
    const size = statSync(path, { throwIfNoEntry: false })?.size;
    if (size) segments.push({ path, start, end: start + size });
  }
  return segments.sort((a, b) => a.start - b.start);
}

/** Empty if the cap has deleted the segment since it was listed. */
function readPart(segment: Segment, from: number, to: number): Buffer {
  const fd = unlessMissing(() => openSync(segment.path, "r"));
  if (fd === null) return Buffer.alloc(0);
  try {
    const bytes = Buffer.allocUnsafe(to - from);
    return bytes.subarray(0, readSync(fd, bytes, 0, bytes.length, from - segment.start));
  } finally {
    closeSync(fd);
  }
}

function unlessMissing<T>(action: () => T): T | null {
  try {
    return action();
  } catch (error) {
    if (codeOf(error) === "ENOENT") return null;
    throw error;
  }
}
