// One pass over the queue: a snapshot and the time in, a plan and its reasons out.

import { closestMisfit, Timelines } from "./admission.js";
import { type Bid, holdRoom } from "./backfill.js";
import { clearReservations, noticeForNewcomers } from "./clearing.js";
import { QueueOrder } from "./fair-share.js";
import { holdRoomOnSeveral } from "./gang.js";
import type { QueuePlan, WaitReason } from "./plan.js";
import { cooledAtSeconds, Preemptor, preempt, protectedUntilSeconds } from "./preemption.js";
import { Reclaimer } from "./reclaiming.js";
import { demandOf, fits, lesserOf, type Room, reservedRoom } from "./room.js";
import type { Needs, QueueJob, QueueSnapshot } from "./snapshot.js";
import { type Offer, Spreader } from "./spreading.js";
import { overstays, type Timeline } from "./timeline.js";
import { type VictimMethod, victimMethod } from "./victims/methods.js";
import type { VictimChoice } from "./victims/shortfall.js";

export function planQueue(snapshot: QueueSnapshot, nowSeconds: number): QueuePlan {
  return new Pass(snapshot, nowSeconds).run();
}

function settledRoom({ timeline, request }: Bid): Room {
  return timeline.seenBy(request, timeline.settled);
}

function freeRoom(bid: Bid): Room {
  return lesserOf(bid.timeline.seenBy(bid.request, bid.timeline.free), settledRoom(bid));
}

function roomWithoutSwaps({ timeline, request }: Bid): Room {
  return timeline.seenBy(request, timeline.swappables.leftOf(timeline.settled));
}

function offersOf(bids: readonly Bid[], roomOf: (bid: Bid) => Room): Offer[] {
  const offers: Offer[] = [];
  for (const bid of bids) {
    const room = roomOf(bid);
    const availability = fits(bid.request.ask, room) ? bid.timeline.availability(bid.request, room) : null;
    if (availability && "room" in availability)
      offers.push({ timeline: bid.timeline, request: bid.request, room: availability.room });
  }
  return offers;
}

function haveSameNeeds(first: Needs, second: Needs): boolean {
  return (
    first.cores === second.cores &&
    first.memoryBytes === second.memoryBytes &&
    first.gpus === second.gpus &&
    first.gpuMemoryBytes === second.gpuMemoryBytes &&
    first.exclusive === second.exclusive &&
    first.machine === second.machine &&
    first.nodes === second.nodes &&
    first.among?.join() === second.among?.join() &&
    first.gpuModels?.join() === second.gpuModels?.join()
  );
}

/** Whether whatever keeps one of a user's jobs waiting must keep the other too, as with the tasks of an array. */
function areAlike(first: QueueJob, second: QueueJob): boolean {
  return (
    first.priority === second.priority &&
    first.timeLimitSeconds === second.timeLimitSeconds &&
    first.preempt === second.preempt &&
    first.graceSeconds === second.graceSeconds &&
    first.reservation === second.reservation &&
    first.projectAccount === second.projectAccount &&
    haveSameNeeds(first.needs, second.needs)
  );
}

function isFresh(job: QueueJob): boolean {
  return job.preemptions === 0 && !("state" in job);
}

/** This is a class because an object literal with a getter survives V8's young collections, which slows a replay. */
class Plan implements QueuePlan {
  preemptions: QueuePlan["preemptions"] = [];
  swapOuts: QueuePlan["swapOuts"] = [];
  resumes: QueuePlan["resumes"] = [];
  starts: QueuePlan["starts"] = [];
  conflicts: QueuePlan["conflicts"] = [];
  nextPlanAtSeconds: number | null = null;
  readonly #explain: () => QueuePlan["waits"];
  #waits: QueuePlan["waits"] | undefined;

  constructor(explain: () => QueuePlan["waits"]) {
    this.#explain = explain;
  }

  get waits(): QueuePlan["waits"] {
    this.#waits ??= this.#explain();
    return this.#waits;
  }
}

class Pass {
  private readonly snapshot: QueueSnapshot;
  private readonly nowSeconds: number;
  private readonly machines: Timelines;
  private readonly spreader: Spreader;
  private readonly method: VictimMethod;
  private readonly preemptor: Preemptor;
  private readonly reclaimer: Reclaimer;
  private readonly lastBlockedByUser: Map<string, { job: QueueJob; reason: WaitReason }> = new Map();
  private holdsLeft: number;
  /** In queue order. A job that plainly cannot start has its reason worked out only if someone asks. */
  private readonly waiters: Array<{ job: QueueJob; reason: WaitReason | null }> = [];
  private readonly plan: Plan = new Plan(() => this.explainWaits());

  constructor(snapshot: QueueSnapshot, nowSeconds: number) {
    this.snapshot = snapshot;
    this.nowSeconds = nowSeconds;
    this.machines = new Timelines(snapshot, nowSeconds);
    this.spreader = new Spreader(snapshot, this.machines.accounts);
    this.method = victimMethod(snapshot.settings.preemption);
    this.preemptor = new Preemptor(this.method);
    this.reclaimer = new Reclaimer(this.method, this.machines.accounts);
    this.holdsLeft = snapshot.settings.holdDepth;
  }

  run(): QueuePlan {
    const { snapshot, plan } = this;
    for (const timeline of this.machines.timelines) {
      const clearing = clearReservations(timeline, this.method);
      plan.preemptions.push(...clearing.preemptions);
      plan.conflicts.push(...clearing.conflicts);
      this.wakeAt(clearing.wakeAtSeconds);
      for (const begun of timeline.reservations) this.swapOutFor(timeline, reservedRoom(begun, timeline.machine));
    }
    const order = new QueueOrder(snapshot, this.machines.accounts, this.nowSeconds);
    // A job that is past its promised end and still paused has no use for a slot.
    const suspended = snapshot.placed.filter(
      (job) => job.state === "suspended" && !job.isPart && !overstays(job, this.nowSeconds),
    );
    const returning = snapshot.placed.filter((job) => job.state === "running" && job.gpuSwap?.state === "wanted");
    order.forEach([...suspended, ...returning, ...snapshot.waiting], (job) => this.consider(job));
    for (const timeline of this.machines.timelines) this.wakeAt(noticeForNewcomers(timeline));
    if (this.waiters.length > 0) {
      this.wakeAt(order.wakeAtSeconds);
      this.wakeAt(snapshot.placed.flatMap((job) => job.promisedEndSeconds ?? []));
      this.wakeAt(snapshot.placed.map((job) => protectedUntilSeconds(job, snapshot.settings)));
    }
    return plan;
  }

  private consider(job: QueueJob): void {
    const isShutOut = this.holdsLeft === 0 && isFresh(job) && this.machines.shutsOut(job);
    const reason = isShutOut ? null : this.startOrExplain(job);
    if (isShutOut || reason) this.waiters.push({ job, reason });
  }

  /** Free room only shrinks during a pass, so working out a blocked job's reason afterwards cannot start it. */
  private explainWaits(): QueuePlan["waits"] {
    const waits: QueuePlan["waits"] = new Map();
    for (const { job, reason } of this.waiters) waits.set(job.id, reason ?? this.startOrExplain(job)!);
    return waits;
  }

  private startOrExplain(job: QueueJob): WaitReason | null {
    const last = this.lastBlockedByUser.get(job.user);
    if (isFresh(job) && last && areAlike(job, last.job)) return last.reason;
    const reason = this.cooling(job) ?? this.findRoom(job);
    if (!reason || !isFresh(job) || reason.kind === "clearing") return reason;
    // The next one has no room held, so the start expected for this one says nothing about its own.
    const isEstimate =
      "expectedStartSeconds" in reason &&
      reason.expectedStartSeconds !== null &&
      reason.kind !== "reservation-not-started";
    this.lastBlockedByUser.set(job.user, {
      job,
      reason: isEstimate ? ({ ...reason, expectedStartSeconds: null } as WaitReason) : reason,
    });
    return reason;
  }

  private cooling(job: QueueJob): WaitReason | null {
    const expectedStartSeconds = cooledAtSeconds(job, this.snapshot.settings);
    if ("state" in job || expectedStartSeconds <= this.nowSeconds) return null;
    this.wakeAt([expectedStartSeconds]);
    return { kind: "cooling-down", preemptions: job.preemptions, expectedStartSeconds };
  }

  /** Starts the job, or promises it room that is being cleared, or preempts for it, or else says why it waits. */
  private findRoom(job: QueueJob): WaitReason | null {
    const bids = this.machines.openBids(job);
    if (!Array.isArray(bids)) return bids;
    if ((job.needs.nodes ?? 1) > 1) return this.findRoomOnSeveral(job, bids, job.needs.nodes!);
    let offers = offersOf(bids, settledRoom);
    const reclaimed = offers.length === 0 ? this.reclaimer.reclaim(bids) : null;
    if (reclaimed) {
      this.plan.preemptions.push(...reclaimed.preemptions);
      offers = offersOf([reclaimed.bid], settledRoom);
    } else if (offers.length === 0) {
      const found = this.preemptor.choose(bids);
      if (!found) return this.blocked(job, bids);
      this.takeVictims(job, found);
      offers = offersOf([found.bid], settledRoom);
    }
    return this.grant(job, offers);
  }

  /** The job gets room on all its machines or on none, so no victim is taken unless enough machines can be cleared. */
  private findRoomOnSeveral(job: QueueJob, bids: readonly Bid[], count: number): WaitReason | null {
    const lacking = (): Bid[] => bids.filter((bid) => offersOf([bid], settledRoom).length === 0);
    const available = bids.length - lacking().length;
    if (available < count && available + lacking().filter((bid) => this.preemptor.choose([bid])).length < count) {
      const reason = this.promiseInTheWay(lacking()) ?? {
        ...this.lackOfRoom(job, lacking()),
        machines: { needed: count, available },
      };
      if (this.holdsLeft === 0 || bids[0]!.request.inside) return reason;
      this.holdsLeft--;
      return { ...reason, expectedStartSeconds: holdRoomOnSeveral(bids, count) };
    }
    while (bids.length - lacking().length < count) {
      const found = this.preemptor.choose(lacking());
      if (!found) return this.lackOfRoom(job, lacking());
      this.takeVictims(job, found);
    }

    let offers = offersOf(bids, settledRoom);
    const startsNow = offersOf(offers, freeRoom).length >= count;
    const [first, ...others] = Array.from({ length: count }, () => {
      const immediate = offersOf(offers, freeRoom);
      const { timeline, request, gpus, shownGpus } = this.spreader.place(immediate.length > 0 ? immediate : offers);
      // Room that is free already is taken at once, though the job must wait for the rest.
      timeline.grant(request, gpus, immediate.length > 0);
      if (immediate.length === 0) this.swapOutFor(timeline, demandOf(request.ask, gpus));
      offers = offers.filter((offer) => offer.timeline !== timeline);
      return { machine: timeline.machine.name, gpuUuids: shownGpus.map((gpu) => timeline.machine.gpus[gpu]!.uuid) };
    });
    this.machines.accounts.charge(job);
    if (!startsNow) return { kind: "clearing", machine: first!.machine, others: others.map(({ machine }) => machine) };
    this.plan.starts.push({ job: job.id, ...first!, others });
    return null;
  }

  private takeVictims(job: QueueJob, { bid, choice }: { bid: Bid; choice: VictimChoice }): void {
    for (const { job: victim } of choice.victims) {
      this.plan.preemptions.push(preempt(bid.timeline, victim, { kind: "job", id: job.id, priority: job.priority }));
      // A victim that leaves one of its machines leaves them all.
      for (const timeline of victim.gangSize && victim.preempt !== "suspend" ? this.machines.timelines : []) {
        const sibling = timeline.running.find(({ id }) => id === victim.id);
        if (sibling) timeline.evict(sibling);
      }
    }
  }

  private grant(job: QueueJob, offers: readonly Offer[]): WaitReason | null {
    const immediate = offersOf(offers, freeRoom);
    const startsNow = immediate.length > 0;
    const unswapped = startsNow ? immediate : offersOf(offers, roomWithoutSwaps);
    const { timeline, request, gpus, shownGpus } = this.spreader.place(unswapped.length > 0 ? unswapped : offers);
    const { machine } = timeline;
    timeline.grant(request, gpus, startsNow);
    this.machines.accounts.charge(job);
    if (!startsNow) {
      this.swapOutFor(timeline, demandOf(request.ask, gpus));
      return { kind: "clearing", machine: machine.name, ...(timeline.swappables.areLeaving && { isSwapping: true }) };
    }
    if ("state" in job) this.plan.resumes.push(job.id);
    else
      this.plan.starts.push({
        job: job.id,
        machine: machine.name,
        gpuUuids: shownGpus.map((gpu) => machine.gpus[gpu]!.uuid),
      });
    return null;
  }

  private swapOutFor({ swappables, settled }: Timeline, demand: Room): void {
    this.plan.swapOuts.push(...swappables.takeFor(demand, settled, this.method));
  }

  private blocked(job: QueueJob, bids: readonly Bid[]): WaitReason {
    const reason = this.promiseInTheWay(bids) ?? this.lackOfRoom(job, bids);
    // A reservation already keeps room for its jobs, so no more is held for them outside it.
    if (this.holdsLeft === 0 || bids[0]!.request.inside) return reason;
    this.holdsLeft--;
    reason.expectedStartSeconds = holdRoom(bids);
    return reason;
  }

  private promiseInTheWay(bids: readonly Bid[]): Estimated | null {
    for (const bid of bids) {
      const { timeline, request } = bid;
      const machine = timeline.machine.name;
      if (fits(request.ask, settledRoom(bid))) {
        const availability = timeline.availability(request, settledRoom(bid));
        if ("hold" in availability)
          return { kind: "held-for-job", job: availability.hold.job, machine, expectedStartSeconds: null };
        if ("opening" in availability) {
          return {
            kind: "held-for-reservation",
            reservation: availability.opening.reservation.id,
            machine,
            expectedStartSeconds: null,
          };
        }
      }
      const reservation = timeline.reservationInTheWay(request);
      if (reservation)
        return { kind: "held-for-reservation", reservation: reservation.id, machine, expectedStartSeconds: null };
    }
    return null;
  }

  private lackOfRoom(job: QueueJob, bids: readonly Bid[]): Estimated {
    const outranksSomeone = bids.some(({ timeline }) =>
      timeline.running.some(({ priority }) => priority < job.priority),
    );
    const isHopeless = outranksSomeone && !bids.some((bid) => this.preemptor.couldMakeRoom(bid));
    const kind = isHopeless ? "preemption-cannot-help" : "no-room";
    const { machine, shortages } = closestMisfit(bids, settledRoom);
    return { kind, machine, shortages, expectedStartSeconds: null };
  }

  private wakeAt(times: readonly number[]): void {
    for (const atSeconds of times) {
      if (atSeconds > this.nowSeconds && atSeconds < (this.plan.nextPlanAtSeconds ?? Infinity)) {
        this.plan.nextPlanAtSeconds = atSeconds;
      }
    }
  }
}

type Estimated = Extract<WaitReason, { kind: "no-room" | "preemption-cannot-help" | `held-for-${string}` }>;
