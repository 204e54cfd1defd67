// Where a job may go, and whether it ever could.
import { groupBy, sumOf } from "../model/statistics.js";
import type { Bid } from "./backfill.js";
import type { Misfit, NeverFits, Start, WaitReason } from "./plan.js";
import {
  type Ask,
  askOf,
  askOfPlaced,
  capacityOf,
  fits,
  hasBasics,
  type Room,
  shortagesOf,
  withoutMemory,
} from "./room.js";
import type { BookedRoom, Machine, PlacedJob, QueueJob, QueueSnapshot } from "./snapshot.js";
import { type RoomRequest, secondsLeftOf, Timeline } from "./timeline.js";
import { Accounts } from "./users.js";

/** A running job whose GPU memory is on the host has all else that it needs. */
function returnOf(job: PlacedJob, ask: Ask): RoomRequest {
  const gpusAlone = { ...ask, slots: 0, cores: 0, memoryBytes: 0 };
  return {
    job,
    ask: gpusAlone,
    runSeconds: secondsLeftOf(job, job.ranSeconds),
    ignoresHolds: false,
    inside: undefined,
  };
}

function requestOn(timeline: Timeline, job: QueueJob | PlacedJob, reservation: BookedRoom | undefined): RoomRequest {
  const inside = timeline.reservationOf(job);
  if (!("state" in job)) {
    const ask = askOf(job.needs, timeline.machine, reservation);
    return { job, ask, runSeconds: secondsLeftOf(job, 0), ignoresHolds: inside !== undefined, inside };
  }
  const ask = askOfPlaced(job, timeline.machine, inside);
  if (job.state !== "suspended") return returnOf(job, ask);
  const keepsMemory =
    timeline.settings.swap === null &&
    (ask.memoryBytes > 0 || ask.gpuBytes.some((bytes) => bytes > 0 && bytes !== Infinity));
  const runSeconds = secondsLeftOf(job, job.ranSeconds);
  const hasLeftGpus = job.gpuSwap !== undefined && !timeline.swappables.has(job.id);
  return {
    job,
    ask: keepsMemory ? { ...withoutMemory(ask), ...(hasLeftGpus && { gpuBytes: ask.gpuBytes }) } : ask,
    runSeconds,
    ignoresHolds: keepsMemory || inside !== undefined,
    inside,
  };
}

/** The machine on which the job lacks least. */
export function closestMisfit(bids: readonly Bid[], roomOf: (bid: Bid) => Room): Misfit {
  let closest: Misfit | undefined;
  let leastLack = Infinity;
  for (const bid of bids) {
    const shortages = shortagesOf(bid.request.ask, roomOf(bid));
    const lack = sumOf(shortages, ({ needed, available }) => 2 - available / needed);
    if (lack < leastLack) [closest, leastLack] = [{ machine: bid.timeline.machine.name, shortages }, lack];
  }
  return closest!;
}

/** What the machine would offer if nobody used it, from outside the queue either. */
function vacantRoomOf(machine: Machine): Room {
  return capacityOf({
    ...machine,
    outsideMemoryBytes: 0,
    gpus: machine.gpus.map((gpu) => ({ ...gpu, outsideMemoryBytes: 0 })),
  });
}

/** A timeline for each machine of a snapshot, built once for each planning pass. */
export class Timelines {
  readonly timelines: Timeline[];
  readonly accounts: Accounts;
  private readonly reservations: Map<string, BookedRoom[]>;
  private readonly vacantRooms: Map<Timeline, Room>;
  private readonly nowSeconds: number;

  constructor(snapshot: QueueSnapshot, nowSeconds: number) {
    const current = snapshot.reservations.filter(({ endSeconds }) => endSeconds > nowSeconds);
    const placedOn = groupBy(snapshot.placed, (job) => job.machine);
    const reservedOn = groupBy(current, (reservation) => reservation.machine);
    this.timelines = snapshot.machines.map((machine) => {
      const [placed, reserved] = [placedOn.get(machine.name) ?? [], reservedOn.get(machine.name) ?? []];
      return new Timeline(machine, placed, reserved, snapshot.settings, nowSeconds);
    });
    this.accounts = new Accounts(snapshot);
    this.reservations = groupBy(current, ({ id }) => id);
    this.vacantRooms = new Map(this.timelines.map((timeline) => [timeline, vacantRoomOf(timeline.machine)]));
    this.nowSeconds = nowSeconds;
  }

  /** A quick test: whether every machine lacks a slot, cores or memory for the job, and runs nothing below it. */
  shutsOut({ user, needs, priority, reservation }: QueueJob): boolean {
    if (reservation !== null) return false;
    // A user with nothing running may take over another's slot.
    const slots = Math.min(1, this.accounts.of(user).runningJobs);
    for (const { settled, lowestPriority, overstayers } of this.timelines) {
      if (lowestPriority < priority || overstayers.length > 0 || hasBasics(settled, slots, needs)) return false;
    }
    return true;
  }

  /** The job's requests on the machines that are large enough for it, or why there is none. */
  possibleBids(job: QueueJob | PlacedJob): Bid[] | NeverFits {
    const isPlaced = "state" in job;
    // A reservation on several machines is listed for each.
    const booked = job.reservation === null ? undefined : this.reservations.get(job.reservation);
    if (job.reservation !== null && !booked && !isPlaced) {
      return { kind: "reservation-over", reservation: job.reservation };
    }
    const bookedOn = (name: string): BookedRoom | undefined => booked?.find(({ machine }) => machine === name);
    const only = isPlaced ? job.machine : job.needs.machine;
    if (!isPlaced && only !== null && booked && !bookedOn(only)) {
      return { kind: "reservation-elsewhere", reservation: booked[0]!.id, machine: booked[0]!.machine };
    }
    const isEligible = (name: string): boolean =>
      only === null
        ? (!booked || bookedOn(name) !== undefined) && (job.needs.among?.includes(name) ?? true)
        : name === only;
    const bids = this.timelines
      .filter(({ machine }) => isEligible(machine.name))
      .map((timeline) => ({ timeline, request: requestOn(timeline, job, bookedOn(timeline.machine.name)) }));
    if (bids.length === 0) return { kind: "no-such-machine", machine: only ?? booked?.[0]?.machine ?? null };

    const vacantRoom = ({ timeline }: Bid): Room => this.vacantRooms.get(timeline)!;
    const possible = bids.filter((bid) => fits(bid.request.ask, vacantRoom(bid)));
    if (possible.length === 0) return { kind: "too-large", ...closestMisfit(bids, vacantRoom) };
    const { nodes: needed = 1 } = job.needs;
    if (possible.length < needed) return { kind: "too-few-machines", needed, available: possible.length };
    return this.accounts.outgrownBy(job) ?? possible;
  }

  /** The job's requests on the machines that may take it now, room permitting, or why there is none. */
  openBids(job: QueueJob | PlacedJob): Bid[] | WaitReason {
    const bids = this.possibleBids(job);
    if (!Array.isArray(bids)) return { kind: "never-fits", cause: bids };
    const reservation = job.reservation === null ? undefined : this.reservations.get(job.reservation)?.[0];
    if (reservation && reservation.startSeconds > this.nowSeconds) {
      const expectedStartSeconds = reservation.startSeconds;
      return { kind: "reservation-not-started", reservation: reservation.id, expectedStartSeconds };
    }
    const open = "state" in job ? bids : bids.filter(({ timeline }) => !timeline.machine.draining);
    if (open.length < (job.needs.nodes ?? 1))
      return { kind: "draining", machine: bids.find((bid) => !open.includes(bid))!.timeline.machine.name };
    return this.accounts.reachedBy(job) ?? open;
  }
}

/** Why the job could not start however long it waited, or null if it could. For refusing it when it is submitted. */
export function neverFits(job: QueueJob, snapshot: QueueSnapshot, nowSeconds: number): NeverFits | null {
  const bids = new Timelines({ ...snapshot, placed: [] }, nowSeconds).possibleBids(job);
  return Array.isArray(bids) ? null : bids;
}

/**
 * The applier's check of one start, against a snapshot that shows the plan's earlier steps and still has the job
 * waiting. Null means go ahead. It asks only whether the start is safe, not whether it is that job's turn.
 */
export function recheckStart(start: Start, snapshot: QueueSnapshot, nowSeconds: number): WaitReason | null {
  const job = snapshot.waiting.find(({ id }) => id === start.job);
  if (!job) throw new Error(`job ${start.job} is not waiting`);
  const machines = snapshot.machines.filter(({ name }) => name === start.machine);
  const bids = new Timelines({ ...snapshot, machines }, nowSeconds).openBids(job);
  if (!Array.isArray(bids)) return bids;

  const { timeline, request } = bids[0]!;
  const isGiven = (gpu: number): boolean => start.gpuUuids.includes(timeline.machine.gpus[gpu]!.uuid);
  const ask = { ...request.ask, gpuBytes: request.ask.gpuBytes.map((bytes, gpu) => (isGiven(gpu) ? bytes : Infinity)) };
  const room = timeline.seenBy(request, timeline.free);
  const { machine } = start;
  if (!fits(ask, room))
    return { kind: "no-room", machine, shortages: shortagesOf(ask, room), expectedStartSeconds: null };
  const availability = timeline.availability({ ...request, ask }, room);
  if (!("opening" in availability)) return null;
  return {
    kind: "held-for-reservation",
    machine,
    reservation: availability.opening.reservation.id,
    expectedStartSeconds: null,
  };
}
