// Room that a job may take back whatever the priorities, because whoever has it has more than they were promised.
import type { Bid } from "./backfill.js";
import type { Ground, Preemption } from "./plan.js";
import { fits, SLOTS } from "./room.js";
import type { PlacedJob } from "./snapshot.js";
import type { Timeline } from "./timeline.js";
import type { Accounts } from "./users.js";
import type { VictimMethod } from "./victims/methods.js";
import { costOfPreempting } from "./victims/objectives.js";
import { shortfallOf } from "./victims/shortfall.js";

interface Victim {
  job: PlacedJob;
  mode: Preemption["mode"];
}

/** Finds such room for the jobs of one pass. */
export class Reclaimer {
  private readonly taken: Set<PlacedJob> = new Set();

  constructor(
    private readonly method: VictimMethod,
    private readonly accounts: Accounts,
  ) {}

  /** Evicts the victims, and returns the bid that then has room. */
  reclaim(bids: readonly Bid[]): { bid: Bid; preemptions: Preemption[] } | null {
    for (const bid of bids) {
      // Suspending loses no work, so a job is ended only if its memory is needed.
      const overstayers = this.overstayersFor(bid, true) ?? this.overstayersFor(bid, false);
      if (overstayers) return { bid, preemptions: this.take(overstayers, bid, "overstay") };
      const slotHolders = this.slotHoldersFor(bid);
      if (!slotHolders) continue;
      // The job needs nothing else that is held. A held job that then lacks its slot can take one back in the same way.
      const past = { ...bid, request: { ...bid.request, ignoresHolds: true } };
      return { bid: past, preemptions: this.take(slotHolders, bid, "first-job") };
    }
    return null;
  }

  private overstayersFor(bid: Bid, onlySuspend: boolean): Victim[] | null {
    const { timeline, request } = bid;
    const jobs = timeline.overstayers.filter(
      (job) => this.mayTake(job, timeline) && !(onlySuspend && job.state === "suspended"),
    );
    const room = timeline.seenBy(request, timeline.settled);
    if (jobs.length === 0 || fits(request.ask, room)) return null;
    const modeOf = (job: PlacedJob): Victim["mode"] =>
      onlySuspend ? "suspend" : job.preempt === "requeue" ? "requeue" : "cancel";
    const holdings = timeline.holdings();
    const candidates = jobs.map((job) => {
      const treated = { ...job, preempt: modeOf(job) };
      const cost = costOfPreempting(treated, timeline.machine, timeline.settings.swap, timeline.nowSeconds);
      return { job, cost, frees: timeline.freedByPreempting(treated, holdings.get(job.id) ?? room.map(() => 0)) };
    });
    const choice = this.method.choose(shortfallOf(request.ask, room), candidates);
    const victims = choice?.victims.map(({ job }) => ({ job, mode: modeOf(job) }));
    return victims && this.wouldMakeRoom(victims, bid) ? victims : null;
  }

  /**
   * For a user with nothing running, who lacks only a slot: the least busy job of the user who has the most. The list
   * is empty if a slot is free, and was only being held for a later job.
   */
  private slotHoldersFor({ timeline, request }: Bid): Victim[] | null {
    const { job: newcomer, ask } = request;
    const room = timeline.seenBy(request, timeline.settled);
    if (ask.slots !== 1 || room[SLOTS]! < 0 || this.accounts.of(newcomer.user).runningJobs > 0) return null;
    const slotless = { ...request, ask: { ...ask, slots: 0 } };
    if (!fits(slotless.ask, room) || !("room" in timeline.availability(slotless, room))) return null;

    const countOf = ({ user }: PlacedJob): number => this.accounts.of(user).runningJobs;
    const mayYield = (job: PlacedJob): boolean =>
      countOf(job) > 1 && job.preempt !== "never" && job.reservation === null && job.priority <= newcomer.priority;
    const [job] = timeline.running
      .filter(mayYield)
      .sort(
        (a, b) =>
          countOf(b) - countOf(a) || (a.busyness ?? 0) - (b.busyness ?? 0) || b.startedAtSeconds - a.startedAtSeconds,
      );
    if (!job) return null;
    const victims: Victim[] = room[SLOTS] === 0 ? [{ job, mode: "suspend" }] : [];
    return this.wouldMakeRoom(victims, { timeline, request: { ...request, ignoresHolds: true } }) ? victims : null;
  }

  private mayTake(job: PlacedJob, timeline: Timeline): boolean {
    return !this.taken.has(job) && (job.state === "suspended" || timeline.running.includes(job));
  }

  private wouldMakeRoom(victims: readonly Victim[], { timeline, request }: Bid): boolean {
    const undoers = victims.map(({ job, mode }) => timeline.evict(job, mode));
    const room = timeline.seenBy(request, timeline.settled);
    const hasRoom = fits(request.ask, room) && "room" in timeline.availability(request, room);
    for (const undo of undoers.reverse()) undo();
    return hasRoom;
  }

  private take(victims: readonly Victim[], { timeline, request }: Bid, ground: Ground): Preemption[] {
    const { id, priority } = request.job;
    return victims.map(({ job, mode }) => {
      timeline.evict(job, mode);
      this.taken.add(job);
      if (ground === "first-job") this.accounts.freeSlotOf(job);
      return { job: job.id, machine: job.machine, mode, for: { kind: "job", id, priority }, ground };
    });
  }
}
