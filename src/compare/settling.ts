import { PERIOD_SECONDS } from "../control/loop.js";
import type { Epoch } from "./scenario.js";

const HOLD_SECONDS = 2;
const WINDOW_SECONDS = 0.5;
/**
 * How far a share may be from its final value, as a fraction of that: in each short window, and on average over the
 * whole time that it must hold.
 */
const WINDOW_BAND = 0.1;
const HOLD_BAND = 0.05;
/** No band is narrower than this part of the machine, or the tiniest workload would decide everything. */
const LEAST_BAND = 0.005;

export type ShareOf = (index: number, fromSeconds: number, toSeconds: number) => number;

/**
 * The time from an epoch's start until every workload's share holds near where it ends up, which is its mean over the
 * epoch's second half. It is the epoch's whole length if that never happens, and 0 for an epoch too short to tell.
 */
export function settlingSeconds({ startSeconds, endSeconds, running }: Epoch, shareOf: ShareOf): number {
  if (endSeconds - startSeconds < 2 * HOLD_SECONDS) return 0;
  const finalShares = running.map((index) => shareOf(index, (startSeconds + endSeconds) / 2, endSeconds));
  const isNear = (from: number, seconds: number, band: number): boolean =>
    running.every((index, at) => {
      const final = finalShares[at]!;
      return Math.abs(shareOf(index, from, from + seconds) - final) <= Math.max(band * final, LEAST_BAND);
    });
  const holdsFrom = (from: number): boolean => {
    for (let offset = 0; offset < HOLD_SECONDS; offset += WINDOW_SECONDS) {
      if (!isNear(from + offset, WINDOW_SECONDS, WINDOW_BAND)) return false;
    }
    return isNear(from, HOLD_SECONDS, HOLD_BAND);
  };
  for (let elapsed = 0; startSeconds + elapsed + HOLD_SECONDS <= endSeconds; elapsed += PERIOD_SECONDS) {
    if (holdsFrom(startSeconds + elapsed)) return elapsed;
  }
  return endSeconds - startSeconds;
}
