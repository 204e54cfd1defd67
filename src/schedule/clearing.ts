// Preempts jobs in time for a reservation's room to be free at its start.
import type { Preemption, ReservationConflict } from "./plan.js";
import { candidatesOn, preempt } from "./preemption.js";
import { addTo, type Room, reservedRoom } from "./room.js";
import type { BookedRoom } from "./snapshot.js";
import type { Opening, Timeline } from "./timeline.js";
import type { VictimMethod } from "./victims/methods.js";
import { isMetBy, type PossibleVictim, type VictimChoice } from "./victims/shortfall.js";

const SOON_SECONDS = 0.001;
/**
 * A pass runs a little after it is due. A victim that would be this much too late still counts as in time, or the pass
 * would pick another.
 */
const TARDY_SECONDS = 0.5;

export interface Clearing {
  preemptions: Preemption[];
  conflicts: ReservationConflict[];
  /** When there will be more to do. */
  wakeAtSeconds: number[];
}

/** How far the room is overcommitted, counting only what the reservation books. */
function missingFor(timeline: Timeline, reservation: BookedRoom, free: Room): Room {
  return reservedRoom(reservation, timeline.machine).map((booked, at) => (booked > 0 ? Math.max(0, -free[at]!) : 0));
}

function freedBy(timeline: Timeline, candidates: readonly PossibleVictim[]): Room {
  const frees = timeline.capacity.map(() => 0);
  for (const candidate of candidates) addTo(frees, candidate.frees);
  return frees;
}

/**
 * The victims that a reservation needs, from those that can be gone in time if they suffice. Where victims cannot make
 * all its room, they make as much as they can.
 */
export function victimsFor(
  timeline: Timeline,
  method: VictimMethod,
  reservation: BookedRoom,
  opening?: Opening,
): VictimChoice | null {
  const wanted = missingFor(timeline, reservation, opening?.free ?? timeline.settled);
  if (wanted.every((amount) => amount === 0)) return null;
  const candidates = candidatesOn(timeline, opening);
  const frees = freedBy(timeline, candidates);
  const missing = wanted.map((amount, at) => Math.min(amount, frees[at]!));
  if (missing.every((amount) => amount === 0)) return null;
  const shortfall = { missing, gpus: timeline.machine.gpus.length };
  const secondsLeft = Math.max(0, reservation.startSeconds - timeline.nowSeconds) + TARDY_SECONDS;
  const punctual = candidates.filter(({ cost }) => cost.graceSeconds + cost.suspendSeconds <= secondsLeft);
  return method.choose(shortfall, isMetBy(shortfall, punctual) ? punctual : candidates);
}

/** The jobs that hold room which the reservation needs and preemption cannot give it. */
export function conflictOf(timeline: Timeline, reservation: BookedRoom, opening?: Opening): ReservationConflict | null {
  const missing = missingFor(timeline, reservation, opening?.freeIfCleared ?? timeline.settled);
  if (missing.every((amount) => amount === 0)) return null;
  const freesByJob = new Map(candidatesOn(timeline, opening).map(({ job, frees }) => [job.id, frees]));
  const jobs = [...timeline.holdings(opening)]
    .filter(([id, held]) => missing.some((amount, at) => amount > 0 && held[at]! > (freesByJob.get(id)?.[at] ?? 0)))
    .map(([id]) => id);
  return jobs.length === 0 ? null : { reservation: reservation.id, machine: reservation.machine, jobs };
}

/**
 * When to plan again for the jobs that this pass started, since they may need more notice of a reservation than those
 * that were running.
 */
export function noticeForNewcomers(timeline: Timeline): number[] {
  if (!timeline.hasNewcomers) return [];
  const soonSeconds = timeline.nowSeconds + SOON_SECONDS;
  return timeline.openings.map(({ reservation }) =>
    Math.max(soonSeconds, reservation.startSeconds - timeline.longestNoticeSeconds),
  );
}

/** Tells each victim to go as late as still gets it out in time, since it may yet finish by itself. */
export function clearReservations(timeline: Timeline, method: VictimMethod): Clearing {
  const clearing: Clearing = { preemptions: [], conflicts: [], wakeAtSeconds: [] };
  const clear = (reservation: BookedRoom, opening?: Opening): void => {
    const firstNoticeSeconds = reservation.startSeconds - timeline.longestNoticeSeconds;
    const choice = timeline.nowSeconds < firstNoticeSeconds ? null : victimsFor(timeline, method, reservation, opening);
    for (const { job, cost } of choice?.victims ?? []) {
      const noticeSeconds = job.preempt === "suspend" ? choice!.cost.suspendSeconds : cost.graceSeconds;
      const dueSeconds = reservation.startSeconds - noticeSeconds;
      if (dueSeconds > timeline.nowSeconds) clearing.wakeAtSeconds.push(dueSeconds);
      else clearing.preemptions.push(preempt(timeline, job, { kind: "reservation", id: reservation.id }));
    }
    const conflict = conflictOf(timeline, reservation, opening);
    if (conflict) clearing.conflicts.push(conflict);
    clearing.wakeAtSeconds.push(firstNoticeSeconds, reservation.startSeconds, reservation.endSeconds);
  };
  for (const reservation of timeline.reservations) clear(reservation);
  for (const opening of timeline.openings) clear(opening.reservation, opening);
  return clearing;
}
