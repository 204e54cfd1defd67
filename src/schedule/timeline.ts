// What is free on one machine now, and at the future moments that have been promised to someone.

import type { PreemptMode } from "../model/job.js";
import { gpuMemoryOf, isGpuMemory, Swappables, swappedPartOf } from "./gpu-swap.js";
import {
  type Ask,
  addTo,
  allowedGpus,
  askOfPlaced,
  capacityOf,
  demandOf,
  emptyRoom,
  fits,
  isMemory,
  lesserOf,
  MEMORY,
  type Room,
  reservedRoom,
} from "./room.js";
import type { QueueSettings } from "./settings.js";
import type { BookedRoom, Machine, PlacedJob, QueueJob } from "./snapshot.js";
import { suspendSeconds } from "./victims/objectives.js";

/**
 * A job with no time limit is taken to run this long. Such jobs then end after all others and in the order in which
 * they started, so room can be held behind the oldest, and no newcomer can put that moment off.
 */
export const FOREVER_SECONDS = 2 ** 36;

/** Room that is taken for a period. */
export interface Stay {
  fromSeconds: number;
  untilSeconds: number;
  demand: Room;
  /** Null for a reservation, or for room that is only held. */
  job: QueueJob | null;
}

export interface HeldRoom {
  atSeconds: number;
  free: Room;
  job: string;
}

/** The start of a reservation that is still to come. */
export interface Opening {
  reservation: BookedRoom;
  free: Room;
  /** What would be free if every job that can be preempted were. */
  freeIfCleared: Room;
}

/** A job that wants room on this machine. */
export interface RoomRequest {
  job: QueueJob;
  ask: Ask;
  runSeconds: number;
  /**
   * Whether the job may use room that is held for a blocked job. A reservation's jobs may, since theirs was promised
   * first. So may a suspended job that keeps memory, since the blocked job may be waiting for that memory.
   */
  ignoresHolds: boolean;
  /** The reservation that it runs in, which has begun. */
  inside: BookedRoom | undefined;
}

/** What is left to a request, once the promises that it would run into are kept. */
export type Availability = { room: Room } | { hold: HeldRoom } | { opening: Opening };

export class Timeline {
  readonly machine: Machine;
  readonly nowSeconds: number;
  readonly settings: QueueSettings;
  readonly capacity: Room;
  /** Free at this instant. */
  readonly free: Room;
  /** Free once the jobs that are ending have gone, less what is promised to those that wait for them. */
  readonly settled: Room;
  /** Their room counts as settled, but not as free. */
  readonly swappables: Swappables = new Swappables();
  readonly holds: HeldRoom[] = [];
  readonly openings: Opening[];
  /** The reservations that have begun. */
  readonly reservations: BookedRoom[];
  /** The jobs that were running or paused when the pass began, and have not been preempted in it. */
  running: PlacedJob[];
  /** The jobs, suspended ones too, that pauses have kept past their promised end. */
  readonly overstayers: PlacedJob[];
  /** The lowest priority among the jobs that were running when the pass began. */
  readonly lowestPriority: number;
  stays: Stay[] = [];
  /** Whether this pass has started or resumed a job. */
  hasNewcomers: boolean = false;
  /** How long it would take to suspend everything here. */
  private swapOutSeconds: number = 0;
  private longestGraceSeconds: number = 0;
  private readonly unusedByReservation: Map<string, Room> = new Map();

  constructor(
    machine: Machine,
    placed: readonly PlacedJob[],
    reservations: readonly BookedRoom[],
    settings: QueueSettings,
    nowSeconds: number,
  ) {
    this.machine = machine;
    this.nowSeconds = nowSeconds;
    this.settings = settings;
    this.capacity = capacityOf(machine);
    this.free = [...this.capacity];
    this.settled = [...this.capacity];
    this.running = placed.filter((job) => job.state === "running" || job.state === "paused");
    this.overstayers = placed.filter((job) => job.state !== "ending" && overstays(job, nowSeconds));
    this.lowestPriority = this.running.reduce((lowest, job) => Math.min(lowest, job.priority), Infinity);
    for (const job of placed) if (job.state !== "suspended") this.countNotice(job);
    this.reservations = reservations.filter((reservation) => reservation.startSeconds <= nowSeconds);
    this.openings = reservations
      .filter((reservation) => reservation.startSeconds > nowSeconds)
      .sort((first, second) => first.startSeconds - second.startSeconds)
      .map((reservation) => ({ reservation, free: [...this.capacity], freeIfCleared: [...this.capacity] }));

    for (const reservation of reservations) {
      const demand = reservedRoom(reservation, machine);
      this.add({ fromSeconds: reservation.startSeconds, untilSeconds: reservation.endSeconds, demand, job: null });
      this.unusedByReservation.set(reservation.id, [...demand]);
    }
    for (const job of placed) this.addPlaced(job);
  }

  /** The notice that it would take to preempt every job on the machine. */
  get longestNoticeSeconds(): number {
    return this.longestGraceSeconds + this.swapOutSeconds;
  }

  reservationOf(job: QueueJob): BookedRoom | undefined {
    return job.reservation === null ? undefined : this.reservations.find(({ id }) => id === job.reservation);
  }

  /** The part of a demand that preempting its job would give back. */
  freedByPreempting(job: QueueJob, demand: Room): Room {
    return demand.map((amount, at) => (this.preemptionFrees(job, at) ? amount : 0));
  }

  /**
   * The room that a request may use at some time: the given free room, plus what its own reservation has not yet used.
   */
  seenBy(request: RoomRequest, room: Room, atSeconds: number = this.nowSeconds): Room {
    if (!request.inside || atSeconds >= request.inside.endSeconds) return room;
    const unused = this.unusedByReservation.get(request.inside.id)!;
    // A shortfall now is real. One in the future will be met by preemption, so it is not counted against this
    // reservation.
    const floor = atSeconds > this.nowSeconds ? 0 : -Infinity;
    return room.map((amount, at) => Math.max(floor, amount) + unused[at]!);
  }

  /** Narrows the room that a request has at `startSeconds` by each later promise, or names one that it would break. */
  availability(request: RoomRequest, roomAtStart: Room, startSeconds: number = this.nowSeconds): Availability {
    let room = roomAtStart;
    for (const opening of this.openings) {
      const limit = this.limitAtOpening(request, opening, startSeconds);
      if (limit === null) continue;
      room = lesserOf(room, this.seenBy(request, limit, opening.reservation.startSeconds));
      if (!fits(request.ask, room)) return { opening };
    }
    for (const hold of request.ignoresHolds ? [] : this.holds) {
      if (!this.runsInto(request, hold, startSeconds)) continue;
      room = lesserOf(room, this.seenBy(request, hold.free, hold.atSeconds));
      if (!fits(request.ask, room)) return { hold };
    }
    return { room };
  }

  /** A reservation that has begun and whose idle room the request would fit in. */
  reservationInTheWay(request: RoomRequest): BookedRoom | undefined {
    return this.reservations.find((reservation) => {
      if (reservation === request.inside) return false;
      const room = [...this.seenBy(request, this.settled)];
      addTo(room, this.unusedByReservation.get(reservation.id)!);
      return fits(request.ask, room);
    });
  }

  /** Gives a request its room: at once if it starts, and otherwise as soon as the jobs that are ending have gone. */
  grant(request: RoomRequest, gpus: readonly number[], startsNow: boolean): void {
    const taken = this.addJob(request.job, demandOf(request.ask, gpus), this.nowSeconds + request.runSeconds);
    if (!startsNow) addTo(this.free, taken);
    const kept = this.swappables.withdraw(request.job.id);
    if (kept) addTo(this.free, this.addJob(request.job, kept, this.nowSeconds + request.runSeconds));
    this.countNotice(request.job);
    this.hasNewcomers ||= startsNow;
  }

  holdFor(request: RoomRequest, gpus: readonly number[], atSeconds: number): void {
    const free = [...this.capacity];
    for (const stay of this.stays) if (covers(stay, atSeconds)) addTo(free, stay.demand, -1);
    this.holds.push({ atSeconds, free, job: request.job.id });
    const demand = demandOf(request.ask, gpus);
    this.add({ fromSeconds: atSeconds, untilSeconds: atSeconds + request.runSeconds, demand, job: null });
  }

  /** Takes back what preempting the job frees, and returns a function that undoes that. */
  evict(job: PlacedJob, mode: PreemptMode = job.preempt): () => void {
    const treated = mode === job.preempt ? job : { ...job, preempt: mode };
    const { running, stays } = this;
    const refunds = stays
      .filter((stay) => stay.job === job)
      .map((stay) => ({ ...stay, demand: this.freedByPreempting(treated, stay.demand).map((amount) => -amount) }));
    const isImmediate = mode === "suspend" && suspendSeconds(treated, this.settings.swap) === 0;
    for (const refund of refunds) this.charge(refund, 1, isImmediate);
    const keepGpuMemory = isImmediate && job.gpuSwap?.state === "busy" ? this.leaveToSwap(job) : undefined;
    this.running = running.filter((other) => other !== job);
    this.stays = [...stays, ...refunds];
    return () => {
      for (const refund of refunds) this.charge(refund, -1, isImmediate);
      keepGpuMemory?.();
      this.running = running;
      this.stays = stays;
    };
  }

  /** A job's GPU memory is still on the card when it has been suspended. Returns a function that undoes this. */
  private leaveToSwap(job: PlacedJob): () => void {
    const memory = gpuMemoryOf(this.holdings().get(job.id)!);
    addTo(this.free, memory, -1);
    const withdraw = this.swappables.add(job, memory);
    return () => {
      withdraw();
      addTo(this.free, memory);
    };
  }

  private countNotice(job: QueueJob): void {
    this.swapOutSeconds += suspendSeconds(job, this.settings.swap);
    if (job.preempt !== "suspend") this.longestGraceSeconds = Math.max(this.longestGraceSeconds, job.graceSeconds);
  }

  private preemptionFrees(job: QueueJob | PlacedJob, at: number): boolean {
    if (job.preempt !== "suspend") return job.preempt !== "never";
    return this.settings.swap !== null || !isMemory(at) || ("state" in job && !!job.gpuSwap && isGpuMemory(at));
  }

  private limitAtOpening({ job, runSeconds }: RoomRequest, opening: Opening, startSeconds: number): Room | null {
    const secondsLeft = opening.reservation.startSeconds - startSeconds;
    if (secondsLeft <= 0 || runSeconds + job.graceSeconds <= secondsLeft) return null;
    if (job.preempt === "never") return opening.freeIfCleared;
    // Starting a job only to send it away again would waste more than it gained.
    const noticeSeconds = job.preempt === "suspend" ? suspendSeconds(job, this.settings.swap) : job.graceSeconds;
    if (secondsLeft <= 2 * (noticeSeconds + this.swapOutSeconds)) return opening.free;
    return opening.freeIfCleared.map((amount, at) => (this.preemptionFrees(job, at) ? Infinity : amount));
  }

  private runsInto({ runSeconds }: RoomRequest, hold: HeldRoom, startSeconds: number): boolean {
    if (hold.atSeconds < startSeconds) return false;
    const isBlind = hold.atSeconds - startSeconds > FOREVER_SECONDS / 2;
    return isBlind ? runSeconds > this.settings.blindBackfillSeconds : startSeconds + runSeconds > hold.atSeconds;
  }

  private addPlaced(job: PlacedJob): void {
    const ask = askOfPlaced(job, this.machine, this.reservationOf(job));
    const demand = demandOf(ask, allowedGpus(ask));
    if (job.gpuSwap) this.takeOutSwappedPart(job, demand);
    if (job.state === "ending") {
      this.addEnding(job, demand);
    } else if (job.state === "suspended") {
      const kept = demand.map((amount, at) => (isMemory(at) && this.settings.swap === null ? amount : 0));
      if (kept.some((amount) => amount > 0)) this.addJob(job, kept, this.endOf(job, FOREVER_SECONDS));
    } else {
      const leftSeconds = job.state === "paused" ? FOREVER_SECONDS : secondsLeftOf(job, job.ranSeconds);
      this.addJob(job, demand, this.endOf(job, leftSeconds));
    }
  }

  /** Changes `demand` to what the job keeps whether or not its GPU memory moves. */
  private takeOutSwappedPart(job: PlacedJob, demand: Room): void {
    const { state, hostBytes } = job.gpuSwap!;
    const part = swappedPartOf(job, demand);
    addTo(demand, part, -1);
    if (state !== "away" && state !== "wanted") addTo(this.free, part, -1);
    if (state !== "busy" && state !== "idle") demand[MEMORY]! += hostBytes;
    else if (job.state !== "ending" && part.some((amount) => amount > 0)) this.swappables.add(job, part);
    this.swappables.areLeaving ||= state === "leaving";
  }

  private endOf({ startedAtSeconds, promisedEndSeconds = Infinity }: PlacedJob, leftSeconds: number): number {
    return Math.max(Math.min(startedAtSeconds + leftSeconds, promisedEndSeconds), this.nowSeconds + 1);
  }

  /** An ending job's room counts as settled already. What its reservation covers is not taken twice meanwhile. */
  private addEnding(job: PlacedJob, demand: Room): void {
    const inside = this.reservationOf(job);
    addTo(this.free, demand, -1);
    if (!inside) return;
    const unused = this.unusedByReservation.get(inside.id)!;
    const covered = lesserOf(demand, unused);
    addTo(unused, covered, -1);
    addTo(this.free, covered);
  }

  /** Returns what the job takes from the free room: the part that its reservation covers costs nothing until that ends. */
  private addJob(job: QueueJob, demand: Room, untilSeconds: number): Room {
    const inside = this.reservationOf(job);
    let beside = demand;
    if (inside) {
      const unused = this.unusedByReservation.get(inside.id)!;
      const covered = lesserOf(demand, unused);
      addTo(unused, covered, -1);
      beside = demand.map((amount, at) => amount - covered[at]!);
      this.add({ fromSeconds: inside.endSeconds, untilSeconds, demand: covered, job });
    }
    this.add({ fromSeconds: this.nowSeconds, untilSeconds, demand: beside, job });
    return beside;
  }

  private add(stay: Stay): void {
    this.stays.push(stay);
    this.charge(stay, 1, true);
    for (const opening of this.openings) {
      if (!standsIn(stay, opening)) continue;
      for (let at = 0; at < stay.demand.length; at++) {
        if (!stay.job || !this.preemptionFrees(stay.job, at)) opening.freeIfCleared[at]! -= stay.demand[at]!;
      }
    }
  }

  private charge(stay: Stay, sign: number, isImmediate: boolean): void {
    if (covers(stay, this.nowSeconds)) {
      addTo(this.settled, stay.demand, -sign);
      if (isImmediate) addTo(this.free, stay.demand, -sign);
    }
    for (const hold of this.holds) if (covers(stay, hold.atSeconds)) addTo(hold.free, stay.demand, -sign);
    for (const opening of this.openings) if (standsIn(stay, opening)) addTo(opening.free, stay.demand, -sign);
  }

  /** What each running job holds, now or at an opening, by the job's id. */
  holdings(opening?: Opening): Map<string, Room> {
    const held = new Map<string, Room>();
    for (const stay of this.stays) {
      if (!stay.job || !(opening ? standsIn(stay, opening) : covers(stay, this.nowSeconds))) continue;
      if (!held.has(stay.job.id)) held.set(stay.job.id, emptyRoom(this.machine));
      addTo(held.get(stay.job.id)!, stay.demand);
    }
    return held;
  }
}

/** Whether its user's pauses have kept the job past the end that its time limit promised. */
export function overstays(job: PlacedJob, nowSeconds: number): boolean {
  return (job.promisedEndSeconds ?? Infinity) <= nowSeconds;
}

export function secondsLeftOf(job: QueueJob, ranSeconds: number): number {
  return job.timeLimitSeconds === null ? FOREVER_SECONDS : Math.max(job.timeLimitSeconds - ranSeconds, 0.001);
}

function covers(stay: Stay, atSeconds: number): boolean {
  return stay.fromSeconds <= atSeconds && atSeconds < stay.untilSeconds;
}

/** A job at its time limit still has its grace, and a reservation must not wait for that. */
function standsIn(stay: Stay, { reservation }: Opening): boolean {
  const goneSeconds = stay.untilSeconds + (stay.job?.graceSeconds ?? 0);
  return stay.fromSeconds <= reservation.startSeconds && reservation.startSeconds < goneSeconds;
}
