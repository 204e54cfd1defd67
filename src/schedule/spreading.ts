// The placement rule on machines whose time is shared, where a crowded or busy device is worth less.

import { leastBy } from "../model/statistics.js";
import type { Bid } from "./backfill.js";
import { type Placer, placementRule } from "./placement.js";
import { fittingGpus, gpuMemoryAt, type Room, SLOTS, takesWholeMachine } from "./room.js";
import type { Machine, QueueSnapshot } from "./snapshot.js";
import type { Timeline } from "./timeline.js";
import type { Accounts } from "./users.js";

/** The cost of sharing with one more job, or of a fully busy device or machine. Its unit is one GPU left unusable. */
const CROWDING_COST = 0.15;
/** A user at their limit of GPUs is kept to the cards that their jobs with no GPU flags can see, if those have room. */
const PAST_LIMIT_COST = 100;
/** This many waiting jobs are read to tell which kinds of job are common. */
const MIX_SAMPLE = 1000;

export interface Offer extends Bid {
  room: Room;
}

export interface Placement extends Offer {
  /** The GPUs that it takes room on. */
  gpus: number[];
  /** The GPUs that it is shown: those, or one that it only may use. */
  shownGpus: number[];
}

export class Spreader {
  private readonly snapshot: QueueSnapshot;
  private readonly sharersByUuid: Map<string, number> = new Map();
  private readonly placers: Map<Timeline, Placer> = new Map();
  private rule: ((machine: Machine) => Placer) | undefined;

  constructor(
    snapshot: QueueSnapshot,
    private readonly accounts: Accounts,
  ) {
    this.snapshot = snapshot;
    for (const job of snapshot.placed) this.count(job.machine, job.gpuUuids, job.needs.gpuOptional);
  }

  /** The best of the offers, each of which has room. The choice counts towards the crowding of later ones. */
  place(offers: readonly Offer[]): Placement {
    const priced = offers.map((offer) => ({ offer, ...this.priceOf(offer, offers.length > 1) }));
    const { offer, gpus } = leastBy(priced, ({ cost }) => cost);
    const { needs } = offer.request.job;
    const shownGpus = needs.gpus === 0 && (needs.gpuOptional || needs.exclusive) ? this.optionalGpus(offer) : gpus;
    const { machine } = offer.timeline;
    const uuids = shownGpus.map((gpu) => machine.gpus[gpu]!.uuid);
    this.count(machine.name, uuids, needs.gpuOptional);
    this.accounts.show(offer.request.job, machine.name, uuids);
    return { ...offer, gpus, shownGpus };
  }

  private priceOf(offer: Offer, hasRivals: boolean): { gpus: number[]; cost: number } {
    const { timeline, request, room } = offer;
    if (request.ask.gpus === 0 && !hasRivals) return { gpus: [], cost: 0 };
    const { machine, settled } = timeline;
    const spot = this.placerOf(timeline).bestSpot(request.ask, room, this.crowdingOf(offer));
    // Cores held outright are not shared, so there the tightest fit is best, and keeps other machines whole.
    const fullness = 1 - settled[SLOTS]! / machine.slots;
    const machineCrowding = request.ask.cores > 0 ? -fullness / 100 : machine.cpuLoad + fullness;
    return { gpus: spot.gpus, cost: spot.cost + CROWDING_COST * machineCrowding };
  }

  private optionalGpus(offer: Offer): number[] {
    const { job, ask } = offer.request;
    const { name, gpus } = offer.timeline.machine;
    const usable = fittingGpus(ask, offer.room).filter((gpu) => this.accounts.mayShow(job, name, gpus[gpu]!.uuid));
    if (takesWholeMachine(job.needs)) return usable.slice(0, this.accounts.mostGpusFor(job));
    const crowding = this.crowdingOf(offer);
    return usable.sort((first, second) => crowding[first]! - crowding[second]!).slice(0, 1);
  }

  private crowdingOf({ timeline: { machine }, request, room }: Offer): number[] {
    return machine.gpus.map((gpu, index) => {
      const fullness = 1 - room[gpuMemoryAt(index)]! / Math.max(1, gpu.memoryBytes);
      const sharers = this.sharersByUuid.get(`${machine.name} ${gpu.uuid}`) ?? 0;
      const limitCost = this.accounts.mayShow(request.job, machine.name, gpu.uuid) ? 0 : PAST_LIMIT_COST;
      return CROWDING_COST * (gpu.load + sharers + fullness) + limitCost;
    });
  }

  /** A job that may never touch its GPU counts for little, but enough that a burst of them is dealt out evenly. */
  private count(machine: string, uuids: readonly string[], isOptional: boolean): void {
    for (const uuid of uuids) {
      const key = `${machine} ${uuid}`;
      this.sharersByUuid.set(key, (this.sharersByUuid.get(key) ?? 0) + (isOptional ? 0.25 : 1));
    }
  }

  private placerOf(timeline: Timeline): Placer {
    const { placed, waiting } = this.snapshot;
    this.rule ??= placementRule([...placed, ...waiting.slice(0, MIX_SAMPLE)].map((job) => job.needs));
    if (!this.placers.has(timeline)) this.placers.set(timeline, this.rule(timeline.machine));
    return this.placers.get(timeline)!;
  }
}
