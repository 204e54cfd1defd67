// The placement rule: put a job where it strands least GPU for the kinds of job that come, and crowds others least.
import { groupBy, sumOf } from "../model/statistics.js";
import {
  ALL_SEATS,
  type Ask,
  allowedGpus,
  askOf,
  CORES,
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

const MOST_KINDS = 512;

export function shapeKey(needs: Needs): string {
  return `${needs.cores} ${needs.memoryBytes} ${needs.gpus} ${needs.gpuMemoryBytes} ${needs.exclusive} ${needs.gpuModels ?? ""}`;
}

/** The kinds among some jobs' needs, commonest first. */
export function mixOf(jobs: readonly Needs[]): Kind[] {
  return [...groupBy(jobs, shapeKey).values()]
    .sort((first, second) => second.length - first.length)
    .map((alike) => ({ needs: alike[0]!, frequency: alike.length / jobs.length }));
}

/** The kinds that ask the same of a machine's GPUs, and differ only in cores and memory. */
interface Family {
  ask: Ask;
  /** How many cards one job fills. */
  cards: number;
  kinds: Appetite[];
  whole: Appetite;
}

interface Appetite {
  cores: number;
  memoryBytes: number;
  frequency: number;
}

/** Kinds that differ only in GPU models that this machine lacks are one kind here. */
function familiesOn(machine: Machine, mix: readonly Kind[]): Family[] {
  const asks = mix.map(({ needs, frequency }) => ({ ...askOf(needs, machine), frequency }));
  const possible = asks.filter((ask) => ask.gpus > 0 && ask.gpuBytes.some((bytes) => bytes > 0 && bytes < Infinity));
  return [...groupBy(possible, (ask) => `${ask.gpus} ${ask.seats} ${ask.gpuBytes}`).values()].map((alike) => {
    const ask = alike[0]!;
    const gpu = allowedGpus(ask)[0]!;
    const cardsEach = ask.seats === ALL_SEATS ? 1 : ask.gpuBytes[gpu]! / machine.gpus[gpu]!.memoryBytes;
    const kinds = [...groupBy(alike, (one) => `${one.cores} ${one.memoryBytes}`).values()].map(appetiteOf);
    return { ask, cards: ask.gpus * cardsEach, kinds, whole: appetiteOf(kinds) };
  });
}

/** The most that any of them needs, and their frequencies added up. */
function appetiteOf(kinds: readonly Appetite[]): Appetite {
  return {
    cores: Math.max(...kinds.map((kind) => kind.cores)),
    memoryBytes: Math.max(...kinds.map((kind) => kind.memoryBytes)),
    frequency: sumOf(kinds, (kind) => kind.frequency),
  };
}

/** The placement rule for a mix of jobs. Machines with the same cards share the work of preparing it. */
export function placementRule(jobs: readonly Needs[]): (machine: Machine) => Placer {
  const mix = mixOf(jobs).slice(0, MOST_KINDS);
  const familiesByCards = new Map<string, Family[]>();
  return (machine) => {
    const cards = machine.gpus.map((gpu) => `${gpu.memoryBytes} ${gpu.model}`).join();
    if (!familiesByCards.has(cards)) familiesByCards.set(cards, familiesOn(machine, mix));
    return new Placer(machine, familiesByCards.get(cards)!);
  };
}

/** How many such jobs the free cores and memory could feed. It need not be a whole number. */
function jobsFed({ cores, memoryBytes }: Appetite, room: Room): number {
  const byCores = cores === 0 ? Infinity : room[CORES]! / cores;
  const byMemory = memoryBytes === 0 ? Infinity : room[MEMORY]! / memoryBytes;
  return Math.min(byCores, byMemory);
}

/**
 * What some idle GPUs are worth to one kind of job. It is the mean of three amounts: the GPUs that its next job could
 * use, the part of those that the free cores and memory could keep busy, and the part that whole jobs would fill.
 */
function worthOf(usableCards: number, places: number, cardsEach: number, fed: number): number {
  if (fed < 1) return 0;
  return (usableCards + Math.min(usableCards, fed * cardsEach) + cardsEach * Math.floor(Math.min(fed, places))) / 3;
}

/** The placement rule as it applies to one machine. */
export class Placer {
  private readonly machine: Machine;
  private readonly families: Family[];
  /** Prepares for one state of the machine, since callers price many requests against the same free room. */
  private lastPriced: { room: Room; worth: number } = { room: [], worth: 0 };

  constructor(machine: Machine, families: Family[]) {
    this.machine = machine;
    this.families = families;
  }

  /** The best GPUs for an ask that fits. `crowding` is what sharing each GPU's time would cost, where time is shared. */
  bestSpot(ask: Ask, room: Room, crowding?: readonly number[]): Spot {
    if (room.some((amount, at) => amount !== this.lastPriced.room[at])) {
      this.lastPriced = { room: [...room], worth: this.worthOfRoom(room) };
    }
    const left = [...room];
    left[CORES]! -= ask.cores;
    left[MEMORY]! -= ask.memoryBytes;
    if (ask.gpus === 0) return { gpus: [], cost: this.lastPriced.worth - this.worthOfRoom(left) };

    const gpus: number[] = [];
    let unchosen = fittingGpus(ask, room);
    let crowdingCost = 0;
    let worth = 0;
    while (gpus.length < ask.gpus) {
      let best = { gpu: -1, worth: 0, net: -Infinity };
      for (const gpu of unchosen) {
        if (unchosen.find((other) => this.areTwins(gpu, other, room, crowding)) !== gpu) continue;
        take(left, ask, gpu, 1);
        const worthLeft = this.worthOfRoom(left);
        take(left, ask, gpu, -1);
        const net = worthLeft - (crowding?.[gpu] ?? 0);
        if (net > best.net) best = { gpu, worth: worthLeft, net };
      }
      take(left, ask, best.gpu, 1);
      gpus.push(best.gpu);
      unchosen = unchosen.filter((gpu) => gpu !== best.gpu);
      crowdingCost += crowding?.[best.gpu] ?? 0;
      worth = best.worth;
    }
    return { gpus: gpus.sort((first, second) => first - second), cost: this.lastPriced.worth - worth + crowdingCost };
  }

  private areTwins(first: number, second: number, room: Room, crowding?: readonly number[]): boolean {
    return (
      room[gpuMemoryAt(first)] === room[gpuMemoryAt(second)] &&
      room[gpuSeatsAt(first)] === room[gpuSeatsAt(second)] &&
      crowding?.[first] === crowding?.[second] &&
      this.machine.gpus[first]!.model === this.machine.gpus[second]!.model
    );
  }

  /** In cards, averaged over the kinds of job that come. */
  private worthOfRoom(room: Room): number {
    const { gpus } = this.machine;
    const open: number[] = [];
    for (let gpu = 0; gpu < gpus.length; gpu++) if (room[gpuMemoryAt(gpu)]! > 0) open.push(gpu);
    let worth = 0;
    for (const { ask, cards, kinds, whole } of this.families) {
      let usableCards = 0;
      let usableGpus = 0;
      let places = 0;
      for (const gpu of open) {
        const freeBytes = room[gpuMemoryAt(gpu)]!;
        const bytes = ask.gpuBytes[gpu]!;
        if (freeBytes < bytes || room[gpuSeatsAt(gpu)]! < ask.seats) continue;
        usableCards += freeBytes / gpus[gpu]!.memoryBytes;
        usableGpus++;
        places += Math.floor(freeBytes / bytes);
      }
      if (usableGpus < ask.gpus) continue;
      places /= ask.gpus;
      // Where cores and memory suffice for even the family's largest kind, all its kinds are worth the same and are
      // computed once.
      const leastFed = jobsFed(whole, room);
      if (leastFed >= places && leastFed * cards >= usableCards) {
        worth += whole.frequency * worthOf(usableCards, places, cards, leastFed);
      } else {
        for (const kind of kinds) worth += kind.frequency * worthOf(usableCards, places, cards, jobsFed(kind, room));
      }
    }
    return worth;
  }
}

function take(room: Room, ask: Ask, gpu: number, times: number): void {
  room[gpuMemoryAt(gpu)]! -= times * ask.gpuBytes[gpu]!;
  room[gpuSeatsAt(gpu)]! -= times * ask.seats;
}
