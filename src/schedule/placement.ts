// The placement rule: put a job where it strands least GPU for the kinds of job that come, and crowds others least.
import { groupBy } from "../model/statistics.js";
import {
  type Ask,
  addTo,
  askOf,
  CORES,
  demandOf,
  fitsGpu,
  fittingGpus,
  gpuMemoryAt,
  gpuSeatsAt,
  MEMORY,
  type Room,
} from "./room.js";
import type { Machine, Needs } from "./snapshot.js";

/** A kind of job, and the fraction of all jobs that are of it. */
export interface Kind {
  needs: Needs;
  frequency: number;
}

export interface Spot {
  gpus: number[];
  /** Lower is better, and comparable between machines. Its unit is a GPU. */
  cost: number;
}

const MOST_KINDS = 64;

export function shapeKey(needs: Needs): string {
  return `${needs.cores} ${needs.memoryBytes} ${needs.gpus} ${needs.gpuMemoryBytes} ${needs.exclusive} ${needs.gpuModels ?? ""}`;
}

/** The commonest kinds among some jobs' needs. */
export function mixOf(jobs: readonly Needs[], mostKinds: number = MOST_KINDS): Kind[] {
  return [...groupBy(jobs, shapeKey).values()]
    .sort((first, second) => second.length - first.length)
    .slice(0, mostKinds)
    .map((alike) => ({ needs: alike[0]!, frequency: alike.length / jobs.length }));
}

/** The placement rule as it applies to one machine. */
export class Placer {
  private readonly machine: Machine;
  private readonly kinds: Array<{ ask: Ask; frequency: number }>;

  constructor(machine: Machine, mix: readonly Kind[]) {
    this.machine = machine;
    this.kinds = mix
      .filter(({ needs }) => needs.gpus > 0)
      .map(({ needs, frequency }) => ({ ask: askOf(needs, machine), frequency }));
  }

  /** The best GPUs for an ask that fits. `crowding` is what sharing each GPU's time would cost, where time is shared. */
  bestSpot(ask: Ask, room: Room, crowding: readonly number[] = []): Spot {
    const before = this.strandedGpus(room);
    const costOf = (gpus: number[]): number => {
      const left = [...room];
      addTo(left, demandOf(ask, gpus), -1);
      return gpus.reduce((cost, gpu) => cost + (crowding[gpu] ?? 0), this.strandedGpus(left) - before);
    };
    let spot: Spot = { gpus: [], cost: ask.gpus === 0 ? costOf([]) : Infinity };
    while (spot.gpus.length < ask.gpus) {
      const chosen = spot.gpus;
      const tried = new Set<string>();
      spot = { gpus: chosen, cost: Infinity };
      for (const gpu of fittingGpus(ask, room)) {
        const state = `${room[gpuMemoryAt(gpu)]} ${room[gpuSeatsAt(gpu)]} ${crowding[gpu]} ${this.machine.gpus[gpu]!.model}`;
        if (chosen.includes(gpu) || tried.has(state)) continue;
        tried.add(state);
        const cost = costOf([...chosen, gpu]);
        if (cost < spot.cost) spot = { gpus: [...chosen, gpu], cost };
      }
    }
    return { gpus: spot.gpus.sort((first, second) => first - second), cost: spot.cost };
  }

  private strandedGpus(room: Room): number {
    let stranded = 0;
    for (const { ask, frequency } of this.kinds) {
      let [idle, usable, count] = [0, 0, 0];
      for (const [gpu, { memoryBytes }] of this.machine.gpus.entries()) {
        const share = room[gpuSeatsAt(gpu)]! > 0 ? Math.max(0, room[gpuMemoryAt(gpu)]!) / memoryBytes : 0;
        idle += share;
        if (fitsGpu(ask, room, gpu)) [usable, count] = [usable + share, count + 1];
      }
      const runs = count >= ask.gpus && ask.cores <= room[CORES]! && ask.memoryBytes <= room[MEMORY]!;
      stranded += frequency * (runs ? idle - usable : idle);
    }
    return stranded;
  }
}
