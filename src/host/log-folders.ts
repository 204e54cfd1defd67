// The space that jobs' logs take, and giving it back.
import { statfsSync } from "node:fs";
import { readdir, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { sumOf } from "../model/statistics.js";
import { MIB } from "../model/units.js";

const MOST_RESERVED_BYTES = 256 * MIB;

export interface Disk {
  sizeBytes: number;
  freeBytes: number;
  /** Supervisors write no log into this last part, which is the database's. native/supervisor/log.cc has the same rule. */
  reservedBytes: number;
}

export function diskOf(path: string): Disk {
  const { blocks, bavail, bsize } = statfsSync(path);
  const sizeBytes = blocks * bsize;
  return { sizeBytes, freeBytes: bavail * bsize, reservedBytes: Math.min(MOST_RESERVED_BYTES, sizeBytes / 4) };
}

/** Oldest first. A log that has gone, or loses a part meanwhile, just has fewer. */
async function segmentsOf(folder: string): Promise<Array<{ path: string; bytes: number }>> {
  const names = await readdir(folder).catch(() => []);
  const paths = names.sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10)).map((name) => join(folder, name));
  return Promise.all(paths.map(async (path) => ({ path, bytes: (await stat(path).catch(() => null))?.size ?? 0 })));
}

export async function logBytesOf(folder: string): Promise<number> {
  return sumOf(await segmentsOf(folder), ({ bytes }) => bytes);
}

/** Removes the log of a job that has ended. A note takes its place where there is room for one. */
export async function removeLog(folder: string, note: string): Promise<void> {
  const segments = await segmentsOf(folder);
  for (const { path } of segments) await rm(path, { force: true });
  if (segments.length > 0)
    await writeFile(join(folder, "0.v1.log"), `[fairwarp: ${note}]\n`, { mode: 0o600 }).catch(() => {});
}

/** Frees up to so much of a log that is being written, oldest parts first. Its start goes last, and its end never. */
export async function trimLog(folder: string, wantedBytes: number): Promise<number> {
  const [first, ...middle] = (await segmentsOf(folder)).slice(0, -1);
  let freedBytes = 0;
  for (const { path, bytes } of first ? [...middle, first] : []) {
    if (freedBytes >= wantedBytes) break;
    await rm(path, { force: true });
    freedBytes += bytes;
  }
  return freedBytes;
}
