// GPU memory that can be moved to the host. The planner treats it like the room of a job that is ending: it may be
// promised to another job, which starts once it is free. The move is ordered only when such a promise needs it.
import { GIB } from "../model/units.js";
import { addTo, FIRST_GPU, isMemory, type Room } from "./room.js";
import type { PlacedJob } from "./snapshot.js";
import type { VictimMethod } from "./victims/methods.js";
import { GPU_WATTS, NO_COST } from "./victims/objectives.js";
import type { PossibleVictim, Shortfall } from "./victims/shortfall.js";

/** In either direction. One user of NVIDIA's cuda-checkpoint measured about 15 s for an H100, which holds 80 GB. */
const COPY_BYTES_PER_SECOND = 5 * GIB;

export function isGpuMemory(at: number): boolean {
  return at >= FIRST_GPU && isMemory(at);
}

export function gpuMemoryOf(demand: Room): Room {
  return demand.map((amount, at) => (isGpuMemory(at) ? amount : 0));
}

export function lacksGpuMemory({ missing }: Shortfall): boolean {
  return missing.some((amount, at) => isGpuMemory(at) && amount > 0 && amount !== Infinity);
}

/** What the job gives up, or has given up, by a swap. A suspended job has left its seats already. */
export function swappedPartOf({ gpuSwap, state }: PlacedJob, demand: Room): Room {
  if (state === "suspended") return gpuMemoryOf(demand);
  return demand.map((amount, at) => (at >= FIRST_GPU && gpuSwap!.state !== "busy" ? amount : 0));
}

/** Adds the time of copying a victim's GPU memory out and back to its cost, where suspending it would do that. */
export function withCopying(candidate: PossibleVictim): PossibleVictim {
  const { job, cost } = candidate;
  if (job.gpuSwap?.state !== "busy" || job.preempt !== "suspend") return candidate;
  return { ...candidate, cost: addCopying(cost, job) };
}

function addCopying(cost: PossibleVictim["cost"], { gpuSwap }: PlacedJob): PossibleVictim["cost"] {
  const seconds = gpuSwap!.bytes / COPY_BYTES_PER_SECOND;
  return {
    ...cost,
    preemptionSeconds: cost.preemptionSeconds + 2 * seconds,
    suspendSeconds: cost.suspendSeconds + seconds,
    energyJoules: cost.energyJoules + 2 * seconds * GPU_WATTS,
  };
}

/** The idle and suspended jobs of one machine whose GPU memory is on the card and has been promised to nobody. */
export class Swappables {
  /** Whether some job's memory is on its way out. */
  areLeaving: boolean = false;
  private readonly byId: Map<string, PossibleVictim> = new Map();

  /** Returns a function that undoes it. */
  add(job: PlacedJob, frees: Room): () => void {
    const cost = addCopying({ ...NO_COST, preemptions: 1, highestPriority: job.priority }, job);
    this.byId.set(job.id, { job, frees, cost });
    return () => void this.byId.delete(job.id);
  }

  has(id: string): boolean {
    return this.byId.has(id);
  }

  /** Returns the room that the job keeps, if it was one of them. */
  withdraw(id: string): Room | undefined {
    const frees = this.byId.get(id)?.frees;
    this.byId.delete(id);
    return frees;
  }

  /** What is left of `settled` if none of them moves. */
  leftOf(settled: Room): Room {
    const room = [...settled];
    for (const { frees } of this.byId.values()) addTo(room, frees, -1);
    return room;
  }

  /** Takes out the jobs that have to move for `demand`, which has just been promised out of `settled`. */
  takeFor(demand: Room, settled: Room, method: VictimMethod): string[] {
    if (this.byId.size === 0) return [];
    const missing = this.leftOf(settled).map((left, at) =>
      demand[at]! > 0 ? Math.max(0, Math.min(-left, settled[at]! - left)) : 0,
    );
    if (missing.every((amount) => amount === 0)) return [];
    const gpus = (demand.length - FIRST_GPU) / 2;
    const ids = method.choose({ missing, gpus }, [...this.byId.values()])?.victims.map(({ job }) => job.id) ?? [];
    for (const id of ids) this.byId.delete(id);
    this.areLeaving ||= ids.length > 0;
    return ids;
  }
}
