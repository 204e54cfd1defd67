// Booking a reservation, or refusing it.
import { InputError, RefusedError } from "../model/errors.js";
import { sumOf } from "../model/statistics.js";
import { plural, quoted } from "../model/text.js";
import { Timelines } from "./admission.js";
import { conflictOf, victimsFor } from "./clearing.js";
import { describeShortages } from "./explain.js";
import type { ReservationConflict, Shortage } from "./plan.js";
import { reservedSlots } from "./room.js";
import type { BookedRoom, Machine, QueueSnapshot } from "./snapshot.js";
import { victimMethod } from "./victims/methods.js";
import type { VictimChoice } from "./victims/shortfall.js";

export interface BookingRequest extends Omit<BookedRoom, "machine" | "gpuUuids"> {
  /** Null leaves the choice to the planner. */
  machine: string | null;
  gpus: number;
}

export interface Booking {
  reservation: BookedRoom;
  /** Jobs that are there already, cannot be moved, and may still be in the way at the start. */
  conflict: ReservationConflict | null;
}

/** The GPUs that no overlapping reservation has, those with the fewest and most movable jobs first. */
function unbookedGpus(machine: Machine, overlapping: readonly BookedRoom[], { placed }: QueueSnapshot): string[] {
  const burdenOf = (uuid: string): number =>
    sumOf(placed, (job) => {
      if (job.machine !== machine.name || job.needs.gpuOptional || !job.gpuUuids.includes(uuid)) return 0;
      const keepsMemory = job.preempt === "suspend" && (job.needs.gpuMemoryBytes > 0 || job.needs.exclusive);
      return job.preempt === "never" || keepsMemory ? placed.length : 1;
    });
  return machine.gpus
    .filter(({ uuid }) => !overlapping.some(({ gpuUuids }) => gpuUuids.includes(uuid)))
    .map((gpu) => ({ uuid: gpu.uuid, burden: burdenOf(gpu.uuid) + gpu.outsideMemoryBytes / gpu.memoryBytes }))
    .sort((first, second) => first.burden - second.burden)
    .map(({ uuid }) => uuid);
}

/** What the reservation lacks at the worst moment of its period, which is always the start of one of them. */
function shortagesBeside(
  others: readonly BookedRoom[],
  wanted: BookedRoom,
  gpus: number,
  machine: Machine,
): Shortage[] {
  const peakOf = (amountOf: (reservation: BookedRoom) => number): number =>
    [wanted, ...others].reduce((peak, { startSeconds }) => {
      const moment = Math.max(startSeconds, wanted.startSeconds);
      const concurrent = others.filter((other) => other.startSeconds <= moment && moment < other.endSeconds);
      return Math.max(peak, sumOf(concurrent, amountOf));
    }, 0);
  const slotsOf = (reservation: BookedRoom): number => reservedSlots(reservation, machine);
  const shortages: Shortage[] = [
    { resource: "cores", needed: wanted.cores, available: machine.cores - peakOf(({ cores }) => cores) },
    {
      resource: "memory",
      needed: wanted.memoryBytes,
      available: machine.memoryBytes - peakOf((one) => one.memoryBytes),
    },
    { resource: "gpus", needed: gpus, available: wanted.gpuUuids.length },
    { resource: "slots", needed: slotsOf(wanted), available: machine.slots - peakOf(slotsOf) },
  ];
  const lacking = shortages.filter(({ needed, available }) => needed > available + 1e-9);
  // A reservation's slots follow from its cores, so they are named only when nothing else is short.
  return lacking.length > 1 ? lacking.filter(({ resource }) => resource !== "slots") : lacking;
}

/** The reservation as it would be on this machine, or what stands against it. */
function reserveOn(machine: Machine, request: BookingRequest, snapshot: QueueSnapshot): BookedRoom | string {
  const { id, startSeconds, endSeconds, cores, memoryBytes, gpus } = request;
  const beside = (others: readonly BookedRoom[]): [BookedRoom, Shortage[]] => {
    const gpuUuids = unbookedGpus(machine, others, snapshot).slice(0, gpus);
    const reservation = { id, machine: machine.name, startSeconds, endSeconds, cores, memoryBytes, gpuUuids };
    return [reservation, shortagesBeside(others, reservation, gpus, machine)];
  };
  const [, tooLarge] = beside([]);
  if (tooLarge.length > 0) return `${machine.name} is too small: it needs ${describeShortages(tooLarge, "in all")}`;

  const overlapping = snapshot.reservations.filter(
    (other) => other.machine === machine.name && other.startSeconds < endSeconds && startSeconds < other.endSeconds,
  );
  const [reservation, shortages] = beside(overlapping);
  if (shortages.length === 0) return reservation;
  const names = `reservation${overlapping.length > 1 ? "s" : ""} ${overlapping.map((other) => other.id).join(", ")}`;
  return `on ${machine.name} it conflicts with ${names}: it needs ${describeShortages(shortages, "unbooked")}`;
}

function assess(
  reservation: BookedRoom,
  snapshot: QueueSnapshot,
  nowSeconds: number,
): Booking & { choice: VictimChoice | null } {
  const machines = snapshot.machines.filter(({ name }) => name === reservation.machine);
  const reservations = [...snapshot.reservations, reservation];
  const timeline = new Timelines({ ...snapshot, machines, reservations }, nowSeconds).timelines[0]!;
  const opening = timeline.openings.find((one) => one.reservation === reservation);
  const choice = victimsFor(timeline, victimMethod(snapshot.settings.preemption), reservation, opening);
  for (const { job } of choice?.victims ?? []) timeline.evict(job);
  return { reservation, conflict: conflictOf(timeline, reservation, opening), choice };
}

function checkRequest(request: BookingRequest, nowSeconds: number): void {
  if (request.endSeconds <= Math.max(request.startSeconds, nowSeconds)) {
    throw new InputError("A reservation must end after it starts, and in the future. Give a later end.");
  }
  if (request.cores <= 0 && request.memoryBytes <= 0 && request.gpus <= 0) {
    throw new InputError("The reservation books nothing. Ask for cores, memory or GPUs.");
  }
}

/** Books on the machine where the victims would cost least. Throws a RefusedError that names what is in the way. */
export function bookReservation(request: BookingRequest, snapshot: QueueSnapshot, nowSeconds: number): Booking {
  checkRequest(request, nowSeconds);
  const machines = snapshot.machines.filter(({ name }) => request.machine === null || name === request.machine);
  if (machines.length === 0) {
    throw new RefusedError(
      `There is no machine${request.machine === null ? "" : ` called ${quoted(request.machine)}`}.`,
    );
  }
  const outcomes = machines.map((machine) => reserveOn(machine, request, snapshot));
  const possible = outcomes.filter((outcome) => typeof outcome !== "string");
  if (possible.length === 0) {
    const others = outcomes.length > 3 ? `; nor does it fit ${plural(outcomes.length - 3, "other machine")}` : "";
    throw new RefusedError(
      `Cannot reserve that: ${outcomes.slice(0, 3).join("; ")}${others}. Ask for less, or for another time.`,
    );
  }

  const method = victimMethod(snapshot.settings.preemption);
  const isDraining = ({ machine }: BookedRoom): boolean => machines.some((one) => one.name === machine && one.draining);
  const [best] = possible
    .map((reservation) => assess(reservation, snapshot, nowSeconds))
    .sort(
      (first, second) =>
        Number(isDraining(first.reservation)) - Number(isDraining(second.reservation)) ||
        (first.conflict?.jobs.length ?? 0) - (second.conflict?.jobs.length ?? 0) ||
        (first.choice && second.choice
          ? method.compare(first.choice, second.choice)
          : Number(!!first.choice) - Number(!!second.choice)),
    );
  return { reservation: best!.reservation, conflict: best!.conflict };
}
