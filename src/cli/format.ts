import { localOffsetMs } from "../input/zone.js";
import type { Job } from "../model/job.js";
import { withTimes } from "../model/text.js";
import { formatSize } from "../model/units.js";

/** Local time to the second, which is what people compare with the clock on their wall. */
export function formatTime(time: string | null): string | undefined {
  if (time === null) return undefined;
  const atMs = Date.parse(time);
  return new Date(atMs + localOffsetMs(atMs)).toISOString().slice(0, 19).replace("T", " ");
}

/** Turns the ISO times in one of the daemon's sentences into local ones. */
export function withLocalTimes(sentence: string): string {
  return withTimes(sentence, (time) => formatTime(time)!);
}

/** Undefined, which leaves a field out, for no size or none at all. */
export function optionalSize(bytes: number | null): string | undefined {
  return bytes ? formatSize(bytes) : undefined;
}

export function formatState({ state, exitCode, idleSince }: Job): string {
  if (idleSince) return `${state} (idle)`;
  return state === "failed" && exitCode !== null ? `failed (${exitCode})` : state;
}
