// The problem that every way of choosing victims solves on one machine.
import { type Ask, FIRST_GPU, gpuMemoryAt, gpuSeatsAt, type Room } from "../room.js";
import type { PlacedJob } from "../snapshot.js";
import { addCosts, type Cost, NO_COST, type Ranker } from "./objectives.js";

export interface PossibleVictim {
  job: PlacedJob;
  frees: Room;
  cost: Cost;
}

export interface Shortfall {
  /** How much more of each thing must be freed. Infinity marks a GPU that is of no use. */
  missing: Room;
  /** How many GPUs, whichever they are, must end up with nothing missing. */
  gpus: number;
}

/** A minimal set of victims: without any one of them there is not enough room. */
export interface VictimChoice {
  victims: PossibleVictim[];
  cost: Cost;
}

export function shortfallOf(ask: Ask, room: Room): Shortfall {
  const lack = (needed: number, at: number): number => (needed === 0 ? 0 : needed - room[at]!);
  const missing = [ask.slots, ask.cores, ask.memoryBytes].map(lack);
  for (const [gpu, bytes] of ask.gpuBytes.entries()) {
    if (bytes === Infinity) missing.push(Infinity, Infinity);
    else missing.push(lack(bytes, gpuMemoryAt(gpu)), lack(ask.seats, gpuSeatsAt(gpu)));
  }
  return { missing, gpus: ask.gpus };
}

export function after({ missing, gpus }: Shortfall, frees: Room): Shortfall {
  return { missing: missing.map((amount, at) => amount - frees[at]!), gpus };
}

function hasItsGpus({ missing, gpus }: Shortfall, frees?: Room): boolean {
  let ready = 0;
  for (let at = FIRST_GPU; at < missing.length && ready < gpus; at += 2) {
    if (missing[at]! <= (frees?.[at] ?? 0) && missing[at + 1]! <= (frees?.[at + 1] ?? 0)) ready++;
  }
  return ready >= gpus;
}

/** Whether nothing is missing, or would be once `frees` was given back too. */
export function isMet(shortfall: Shortfall, frees?: Room): boolean {
  for (let at = 0; at < FIRST_GPU; at++) if (shortfall.missing[at]! > (frees?.[at] ?? 0)) return false;
  return hasItsGpus(shortfall, frees);
}

export function isMetBy(shortfall: Shortfall, victims: readonly PossibleVictim[]): boolean {
  const frees = shortfall.missing.map(() => 0);
  for (const victim of victims) for (let at = 0; at < frees.length; at++) frees[at]! += victim.frees[at]!;
  return isMet(shortfall, frees);
}

/** The indexes of the resources of which something is still missing. */
export function stillMissing(shortfall: Shortfall): number[] {
  const end = hasItsGpus(shortfall) ? FIRST_GPU : shortfall.missing.length;
  const places: number[] = [];
  for (let at = 0; at < end; at++)
    if (shortfall.missing[at]! > 0 && shortfall.missing[at] !== Infinity) places.push(at);
  return places;
}

/** The fractions of each missing amount that a candidate would supply, added up. */
export function gainOf({ frees }: PossibleVictim, { missing }: Shortfall, places: readonly number[]): number {
  let gain = 0;
  for (const at of places) gain += Math.min(1, frees[at]! / missing[at]!);
  return gain;
}

/** Makes a sufficient set minimal by sparing the dearest victims first. */
export function minimalChoice(
  sufficient: readonly PossibleVictim[],
  shortfall: Shortfall,
  ranker: Ranker,
): VictimChoice {
  let left = sufficient.reduce((rest, victim) => after(rest, victim.frees), shortfall);
  const victims: PossibleVictim[] = [];
  for (const victim of sufficient.toSorted((first, second) => ranker.compare(second.cost, first.cost))) {
    const without = { missing: left.missing.map((amount, at) => amount + victim.frees[at]!), gpus: left.gpus };
    if (isMet(without)) left = without;
    else victims.push(victim);
  }
  return { victims, cost: victims.reduce((cost, victim) => addCosts(cost, victim.cost), NO_COST) };
}
