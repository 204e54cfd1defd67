import { execFileSync } from "node:child_process";

const DAY_MS = 86_400_000;
/** No zone changes its offset and changes back within this time. */
const STEADY_MS = 14 * DAY_MS;
/** Node knows zones by name. It misreads a rule such as CET-1CEST,M3.5.0,M10.5.0/3, and the path of a zone's file. */
const NAMED_ZONE = /^(:?[a-z_]+(\/[\w+-]+)*)?$/i;
const askedOffsetsMs = new Map<string, number>();

function offsetByCLibrary(atMs: number, zone: string): number {
  const key = `${zone} ${atMs}`;
  if (!askedOffsetsMs.has(key)) {
    const words = ["-d", `@${Math.floor(atMs / 1000)}`, "+%z"];
    const hhmm = Number(execFileSync("date", words, { env: { TZ: zone }, encoding: "utf8" }));
    askedOffsetsMs.set(key, (Math.trunc(hhmm / 100) * 60 + (hhmm % 100)) * 60_000);
  }
  return askedOffsetsMs.get(key)!;
}

/** How far the local clock is ahead of UTC at an instant. */
export function localOffsetMs(atMs: number): number {
  const zone = process.env.TZ ?? "";
  if (NAMED_ZONE.test(zone)) return -new Date(atMs).getTimezoneOffset() * 60_000;
  // Each question starts a process, so a span whose ends agree answers for all the times in it.
  for (let spanMs = STEADY_MS; spanMs > 60_000; spanMs /= 2) {
    const startMs = Math.floor(atMs / spanMs) * spanMs;
    const offsetMs = offsetByCLibrary(startMs, zone);
    if (offsetMs === offsetByCLibrary(startMs + spanMs, zone)) return offsetMs;
  }
  return offsetByCLibrary(atMs, zone);
}

/** When the local clock shows a time, given as if in UTC. One that it skips or repeats has the earlier offset. */
export function instantOfLocal(shownMs: number): number {
  const offsetsMs = [localOffsetMs(shownMs - DAY_MS), localOffsetMs(shownMs + DAY_MS)];
  return shownMs - (offsetsMs.find((offsetMs) => localOffsetMs(shownMs - offsetMs) === offsetMs) ?? offsetsMs[0]!);
}
