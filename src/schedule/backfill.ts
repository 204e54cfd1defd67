// Holding room for a blocked job, so that those who pass it cannot delay it.
import { addTo, fits, fittingGpus, type Room } from "./room.js";
import { FOREVER_SECONDS, type RoomRequest, type Timeline } from "./timeline.js";

export interface Bid {
  timeline: Timeline;
  request: RoomRequest;
}

export interface Chance extends Bid {
  atSeconds: number;
  room: Room;
}

/** The first moment at which the request fits on its machine if jobs run to their limits: after now, or from a time. */
export function firstChance({ timeline, request }: Bid, fromSeconds?: number): Chance | null {
  const changes: Array<{ atSeconds: number; demand: Room; sign: number }> = [];
  if (fromSeconds !== undefined) changes.push({ atSeconds: fromSeconds, demand: timeline.capacity, sign: 0 });
  for (const { fromSeconds: beginSeconds, untilSeconds, demand } of timeline.stays) {
    if (untilSeconds <= beginSeconds) continue;
    if (beginSeconds > timeline.nowSeconds) changes.push({ atSeconds: beginSeconds, demand, sign: -1 });
    changes.push({ atSeconds: untilSeconds, demand, sign: 1 });
  }
  changes.sort((first, second) => first.atSeconds - second.atSeconds);

  const room = [...timeline.settled];
  for (const [index, { atSeconds, demand, sign }] of changes.entries()) {
    addTo(room, demand, sign);
    if (atSeconds < (fromSeconds ?? -Infinity)) continue;
    if (changes[index + 1]?.atSeconds === atSeconds || !fits(request.ask, room)) continue;
    const availability = timeline.availability(request, room, atSeconds);
    if ("room" in availability) return { timeline, request, atSeconds, room: availability.room };
  }
  return null;
}

/** Holds room on whichever machine has it first. Returns when that is, or null if it depends on a job with no limit. */
export function holdRoom(bids: readonly Bid[]): number | null {
  let best: Chance | null = null;
  for (const bid of bids) {
    const chance = firstChance(bid);
    if (chance && (!best || chance.atSeconds < best.atSeconds)) best = chance;
  }
  return best && holdAt(best);
}

export function holdAt({ timeline, request, atSeconds, room }: Chance): number | null {
  timeline.holdFor(request, fittingGpus(request.ask, room).slice(0, request.ask.gpus), atSeconds);
  return atSeconds - timeline.nowSeconds < FOREVER_SECONDS / 2 ? atSeconds : null;
}
