// Who may be taken for a higher priority, and the guards against taking the same job again and again.
import { HOUR_SECONDS } from "../model/units.js";
import type { Bid } from "./backfill.js";
import { lacksGpuMemory, withCopying } from "./gpu-swap.js";
import type { Beneficiary, Preemption } from "./plan.js";
import { addTo, fits, type Room } from "./room.js";
import type { QueueSettings } from "./settings.js";
import type { PlacedJob, QueueJob } from "./snapshot.js";
import type { Opening, Timeline } from "./timeline.js";
import type { VictimMethod } from "./victims/methods.js";
import { type Cost, costOfPreempting } from "./victims/objectives.js";
import { type PossibleVictim, shortfallOf, type VictimChoice } from "./victims/shortfall.js";

const REPEAT_PREEMPTIONS = 2;
/** The delay before a requeued job returns doubles with each repeat, up to this many times the guard. */
const LONGEST_DELAY_GUARDS = 16;
/**
 * Victims that make room now may still leave the job in the way of a later reservation. A pass gives up after this many
 * such failed searches.
 */
const MOST_WASTED_SEARCHES = 32;

/** Until when a repeat victim that has returned is safe from higher priorities. Reservations take it regardless. */
export function protectedUntilSeconds(job: PlacedJob, settings: QueueSettings): number {
  return job.preemptions < REPEAT_PREEMPTIONS ? -Infinity : job.startedAtSeconds + settings.thrashGuardSeconds;
}

/** When a repeat victim may start afresh. One that is only suspended loses nothing by returning, so it never waits. */
export function cooledAtSeconds(job: QueueJob, settings: QueueSettings): number {
  if (job.preemptions < REPEAT_PREEMPTIONS || job.lastPreemptedAtSeconds === null) return -Infinity;
  const guards = Math.min(LONGEST_DELAY_GUARDS, 2 ** (job.preemptions - REPEAT_PREEMPTIONS));
  return job.lastPreemptedAtSeconds + Math.min(HOUR_SECONDS, guards * settings.thrashGuardSeconds);
}

/** Taking a job from one of its machines stops it on all. */
function onAllMachines(cost: Cost, machines: number): Cost {
  return {
    ...cost,
    preemptionSeconds: machines * cost.preemptionSeconds,
    stoppedShare: machines * cost.stoppedShare,
    energyJoules: machines * cost.energyJoules,
  };
}

/** The jobs whose preemption would free something, now or at an opening. Ties go against the first in the list. */
export function candidatesOn(timeline: Timeline, opening?: Opening): PossibleVictim[] {
  const holdings = timeline.holdings(opening);
  const candidates: PossibleVictim[] = [];
  for (const job of timeline.running) {
    const frees = timeline.freedByPreempting(job, holdings.get(job.id) ?? []);
    if (!frees.some((amount) => amount > 0)) continue;
    const cost = costOfPreempting(job, timeline.machine, timeline.settings.swap, timeline.nowSeconds);
    candidates.push({ job, frees, cost: job.gangSize ? onAllMachines(cost, job.gangSize) : cost });
  }
  return candidates.sort(
    ({ job: first }, { job: second }) =>
      first.priority - second.priority ||
      first.preemptions - second.preemptions ||
      second.startedAtSeconds - first.startedAtSeconds,
  );
}

export function preempt(timeline: Timeline, job: PlacedJob, beneficiary: Beneficiary): Preemption {
  timeline.evict(job);
  return { job: job.id, machine: job.machine, mode: job.preempt as Preemption["mode"], for: beneficiary };
}

interface Takeable {
  priority: number;
  running: readonly PlacedJob[];
  candidates: PossibleVictim[];
  frees: Room;
}

/** Finds victims for the jobs of one pass, which come in order of falling priority. */
export class Preemptor {
  private readonly method: VictimMethod;
  private readonly takeableByMachine: Map<Timeline, Takeable> = new Map();
  private wastedSearches = 0;

  constructor(method: VictimMethod) {
    this.method = method;
  }

  /** The best choice on any of the machines. */
  choose(bids: readonly Bid[]): { bid: Bid; choice: VictimChoice } | null {
    let best: { bid: Bid; choice: VictimChoice } | null = null;
    for (const bid of bids) {
      const choice = this.chooseOn(bid);
      if (choice && (!best || this.method.compare(choice, best.choice) < 0)) best = { bid, choice };
    }
    return best;
  }

  /** Whether there would be room if every job that may be taken were. */
  couldMakeRoom({ timeline, request }: Bid): boolean {
    const { candidates, frees } = this.takeable(timeline, request.job.priority);
    if (candidates.length === 0) return false;
    const room = [...timeline.seenBy(request, timeline.settled)];
    addTo(room, frees);
    return fits(request.ask, room);
  }

  private chooseOn(bid: Bid): VictimChoice | null {
    const { timeline, request } = bid;
    if (this.wastedSearches >= MOST_WASTED_SEARCHES || !this.couldMakeRoom(bid)) return null;
    const { candidates } = this.takeable(timeline, request.job.priority);
    const room = timeline.seenBy(request, timeline.settled);
    if (fits(request.ask, room)) return null;
    const shortfall = shortfallOf(request.ask, room);
    const choice = this.method.choose(shortfall, lacksGpuMemory(shortfall) ? candidates.map(withCopying) : candidates);
    if (!choice) return null;

    const undoers = choice.victims.map(({ job }) => timeline.evict(job));
    const availability = timeline.availability(request, timeline.seenBy(request, timeline.settled));
    for (const undo of undoers.reverse()) undo();
    if ("room" in availability) return choice;
    this.wastedSearches++;
    return null;
  }

  private takeable(timeline: Timeline, priority: number): Takeable {
    const known = this.takeableByMachine.get(timeline);
    if (known?.priority === priority && known.running === timeline.running) return known;
    const isTakeable = (job: PlacedJob): boolean =>
      job.priority < priority && protectedUntilSeconds(job, timeline.settings) <= timeline.nowSeconds;
    const candidates = timeline.running.some(isTakeable)
      ? candidatesOn(timeline).filter(({ job }) => isTakeable(job))
      : [];
    const frees = timeline.capacity.map(() => 0);
    for (const candidate of candidates) addTo(frees, candidate.frees);
    const takeable = { priority, running: timeline.running, candidates, frees };
    this.takeableByMachine.set(timeline, takeable);
    return takeable;
  }
}
