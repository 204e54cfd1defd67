// The methods that Best-KFF is measured against. Each spares any victim that it turns out not to need.
import { addCosts, type Cost, NO_COST, type Ranker } from "./objectives.js";
import {
  after,
  gainOf,
  isMet,
  minimalChoice,
  type PossibleVictim,
  type Shortfall,
  stillMissing,
  type VictimChoice,
} from "./shortfall.js";

/** The candidate with the lowest key goes next. `gain` is how much of what is still missing it would supply. */
export type GreedyKey = (candidate: PossibleVictim, gain: number) => number;

export function greedyChoice(
  shortfall: Shortfall,
  candidates: readonly PossibleVictim[],
  ranker: Ranker,
  keyOf: GreedyKey,
): VictimChoice | null {
  const taken = new Set<PossibleVictim>();
  let left = shortfall;
  while (!isMet(left)) {
    const places = stillMissing(left);
    let next: PossibleVictim | null = null;
    let lowestKey = Infinity;
    for (const candidate of candidates) {
      const gain = taken.has(candidate) ? 0 : gainOf(candidate, left, places);
      if (gain > 0 && keyOf(candidate, gain) < lowestKey) [next, lowestKey] = [candidate, keyOf(candidate, gain)];
    }
    if (!next) return null;
    taken.add(next);
    left = after(left, next.frees);
  }
  return minimalChoice([...taken], shortfall, ranker);
}

/** Prices every set that suffices, apart from those that only add to one that already did or add a useless victim. */
export function exhaustiveChoice(
  shortfall: Shortfall,
  candidates: readonly PossibleVictim[],
  ranker: Ranker,
): VictimChoice | null {
  const taken: PossibleVictim[] = [];
  let best = null as VictimChoice | null;
  const extend = (from: number, left: Shortfall, cost: Cost): void => {
    const places = stillMissing(left);
    for (let index = from; index < candidates.length; index++) {
      const candidate = candidates[index]!;
      if (gainOf(candidate, left, places) === 0) continue;
      const extended = addCosts(cost, candidate.cost);
      taken.push(candidate);
      if (!isMet(left, candidate.frees)) extend(index + 1, after(left, candidate.frees), extended);
      else if (!best || ranker.compare(extended, best.cost) < 0) best = minimalChoice(taken, shortfall, ranker);
      taken.pop();
    }
  };
  extend(0, shortfall, NO_COST);
  return best;
}
