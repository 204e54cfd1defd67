// Having a reservation's room ready at its start.
import type { Preemption, ReservationConflict } from "./plan.js";
import { candidatesOn, preempt } from "./preemption.js";
import { addTo, type Room, reservedRoom } from "./room.js";
import type { Reservation } from "./snapshot.js";
import type { Opening, Timeline } from "./timeline.js";
import type { VictimMethod } from "./victims/methods.js";
import type { Candidate, Choice } from "./victims/shortfall.js";

export interface Clearing {
  preemptions: Preemption[];
  conflicts: ReservationConflict[];
  /** When there will be more to do. */
  wakeAtSeconds: number[];
}

/** How far the room is overcommitted, counting only what the reservation books. */
function missingFor(timeline: Timeline, reservation: Reservation, free: Room): Room {
  return reservedRoom(reservation, timeline.machine).map((booked, at) => (booked > 0 ? Math.max(0, -free[at]!) : 0));
}

function freedBy(timeline: Timeline, candidates: readonly Candidate[]): Room {
  const frees = timeline.capacity.map(() => 0);
  for (const candidate of candidates) addTo(frees, candidate.frees);
  return frees;
}

/** The victims that a reservation needs. Where they cannot make all its room, they make as much as they can. */
export function victimsFor(
  timeline: Timeline,
  method: VictimMethod,
  reservation: Reservation,
  opening?: Opening,
): Choice | null {
  const wanted = missingFor(timeline, reservation, opening?.free ?? timeline.settled);
  if (wanted.every((amount) => amount === 0)) return null;
  const candidates = candidatesOn(timeline, opening);
  const frees = freedBy(timeline, candidates);
  const missing = wanted.map((amount, at) => Math.min(amount, frees[at]!));
  if (missing.every((amount) => amount === 0)) return null;
  return method.choose({ missing, gpus: timeline.machine.gpus.length }, candidates);
}

/** The jobs that hold room which the reservation needs and preemption cannot give it. */
export function conflictOf(
  timeline: Timeline,
  reservation: Reservation,
  opening?: Opening,
): ReservationConflict | null {
  const missing = missingFor(timeline, reservation, opening?.freeIfCleared ?? timeline.settled);
  if (missing.every((amount) => amount === 0)) return null;
  const freesByJob = new Map(candidatesOn(timeline, opening).map(({ job, frees }) => [job.id, frees]));
  const jobs = [...timeline.holdings(opening)]
    .filter(([id, held]) => missing.some((amount, at) => amount > 0 && held[at]! > (freesByJob.get(id)?.[at] ?? 0)))
    .map(([id]) => id);
  return jobs.length === 0 ? null : { reservation: reservation.id, machine: reservation.machine, jobs };
}

function longestNoticeSeconds(timeline: Timeline): number {
  const graces = timeline.running.map((job) => (job.preempt === "suspend" ? 0 : job.graceSeconds));
  return Math.max(0, ...graces) + timeline.swapOutSeconds;
}

/** Tells each victim to go as late as still gets it out in time, since it may yet finish by itself. */
export function clearReservations(timeline: Timeline, method: VictimMethod): Clearing {
  const clearing: Clearing = { preemptions: [], conflicts: [], wakeAtSeconds: [] };
  const clear = (reservation: Reservation, opening?: Opening): void => {
    const firstNoticeSeconds = reservation.startSeconds - longestNoticeSeconds(timeline);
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
