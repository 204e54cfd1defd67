import { leastBy } from "../../model/statistics.js";

/** Amounts in dimensions of the caller's choosing, such as [cores, memoryBytes, wholeGpus]. More is always better. */
export type RoomSummary = readonly number[];

/** The free room of any number of machines, in a bounded size. It is plain data, and survives JSON. */
export interface Summary {
  total: number[];
  /** Each machine's room is covered by one of these, in every dimension at once. */
  offers: number[][];
}

export const MAX_OFFERS: number = 6;

function covers(room: RoomSummary, need: RoomSummary): boolean {
  for (let dimension = 0; dimension < need.length; dimension++) {
    if (need[dimension]! > (room[dimension] ?? 0)) return false;
  }
  return true;
}

/** Differences are taken as fractions in each dimension, since the dimensions have different units. */
function distance(a: RoomSummary, b: RoomSummary): number {
  let total = 0;
  for (let dimension = 0; dimension < a.length; dimension++) {
    const gap = Math.abs(a[dimension]! - b[dimension]!);
    if (gap > 0) total += gap / (Math.abs(a[dimension]!) + Math.abs(b[dimension]!));
  }
  return total;
}

function addOffer(summary: Summary, room: RoomSummary): void {
  if (mayFit(summary, room)) return;
  const offers = summary.offers.filter((offer) => !covers(room, offer));
  if (offers.length < MAX_OFFERS) {
    offers.push([...room]);
  } else {
    // Widening an offer may promise room that no machine has, which costs a message. Dropping one would strand a job.
    const nearest = leastBy(offers, (offer) => distance(offer, room));
    for (const [dimension, amount] of room.entries()) nearest[dimension] = Math.max(nearest[dimension]!, amount);
  }
  summary.offers = offers;
}

function addToTotal({ total }: Summary, room: RoomSummary): void {
  for (let dimension = 0; dimension < room.length; dimension++) {
    total[dimension] = (total[dimension] ?? 0) + Math.max(0, room[dimension]!);
  }
}

/** What a lead passes up about its group, given each member's free room. */
export function summarize(rooms: Iterable<RoomSummary>): Summary {
  const summary: Summary = { total: [], offers: [] };
  for (const room of rooms) {
    addToTotal(summary, room);
    addOffer(summary, room);
  }
  return summary;
}

export function mergeSummaries(summaries: Iterable<Summary>): Summary {
  const merged: Summary = { total: [], offers: [] };
  for (const { total, offers } of summaries) {
    addToTotal(merged, total);
    for (const offer of offers) addOffer(merged, offer);
  }
  return merged;
}

/** False only when no summarised machine has the room. When it is true, the group itself must still check. */
export function mayFit(summary: Summary, need: RoomSummary): boolean {
  for (const offer of summary.offers) if (covers(offer, need)) return true;
  return false;
}

/** How many times over the total room holds the need, in its scarcest dimension. */
export function roominess({ total }: Summary, need: RoomSummary): number {
  let copies = Number.POSITIVE_INFINITY;
  for (let dimension = 0; dimension < need.length; dimension++) {
    if (need[dimension]! > 0) copies = Math.min(copies, (total[dimension] ?? 0) / need[dimension]!);
  }
  return copies;
}
