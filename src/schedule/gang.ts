// Room for a job that needs several machines at once.
import { type Bid, type Chance, firstChance, holdAt } from "./backfill.js";

/**
 * Holds room on as many machines as the job needs, all from the first moment at which they have it together. Until
 * then each can take whatever ends in time. Returns that moment, or null if it depends on a job with no limit.
 */
export function holdRoomOnSeveral(bids: readonly Bid[], count: number): number | null {
  for (let fromSeconds = bids[0]!.timeline.nowSeconds; ; ) {
    const chances = bids.flatMap((bid): Chance[] | Chance => firstChance(bid, fromSeconds) ?? []);
    const earliest = chances.sort((first, second) => first.atSeconds - second.atSeconds).slice(0, count);
    if (earliest.length < count) return null;
    // Room that comes early may be gone again by the time that the last machine has some.
    if (earliest.at(-1)!.atSeconds === fromSeconds) return earliest.map(holdAt)[0]!;
    fromSeconds = earliest.at(-1)!.atSeconds;
  }
}
