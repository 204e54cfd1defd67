// Best-KFF on one machine: find the first k choices of victims, and keep the best.
import { FIRST_GPU } from "../room.js";
import { addCosts, type Cost, NO_COST, type Ranker, TIE } from "./objectives.js";
import {
  after,
  gainOf,
  isMet,
  isMetBy,
  minimalChoice,
  type PossibleVictim,
  type Shortfall,
  stillMissing,
  type VictimChoice,
} from "./shortfall.js";

/** Once it has a choice, the search may visit this many partial sets for each of the k. */
const VISITS_PER_CHOICE = 4;
/** Not even an unlimited k may stall a daemon for long. This is more than all the sets of 17 jobs. */
const MOST_VISITS = 200_000;

interface PricedVictim {
  candidate: PossibleVictim;
  /** The least that it adds to the price of any set. */
  price: number;
  /** How much of the shortfall this victim covers for each unit of price. The search tries the highest first. */
  value: number;
}

/**
 * A depth-first search that adds the victim of best value first. It prunes every set that cannot beat the best choice
 * so far, so each choice that it finds is better than the last, and with no limit the last is the best of all.
 */
class VictimSearch {
  best: VictimChoice | null = null;
  private choicesLeft: number;
  private visitsLeft: number;
  private readonly shortfall: Shortfall;
  private readonly ranker: Ranker;

  constructor(shortfall: Shortfall, ranker: Ranker, k: number) {
    this.shortfall = shortfall;
    this.ranker = ranker;
    this.choicesLeft = k;
    this.visitsLeft = Math.min(MOST_VISITS, k * VISITS_PER_CHOICE);
  }

  visit(taken: PossibleVictim[], cost: Cost, left: Shortfall, remaining: readonly PricedVictim[]): void {
    if (this.best) this.visitsLeft--;
    const options = this.finishOrExtend(taken, cost, left, remaining);
    options.sort((first, second) => second.value - first.value);
    for (const [index, { candidate }] of options.entries()) {
      if (this.choicesLeft <= 0 || this.visitsLeft <= 0 || this.isHopeless(cost, left, options.slice(index))) return;
      const extended = addCosts(cost, candidate.cost);
      this.visit([...taken, candidate], extended, after(left, candidate.frees), options.slice(index + 1));
    }
  }

  /**
   * If one more victim can complete the set, records the cheapest such set as a choice. Returns the victims that would
   * cover only a part of what is missing.
   */
  private finishOrExtend(
    taken: PossibleVictim[],
    cost: Cost,
    left: Shortfall,
    remaining: readonly PricedVictim[],
  ): PricedVictim[] {
    const places = stillMissing(left);
    const options: PricedVictim[] = [];
    let finisher: PossibleVictim | null = null;
    let costToBeat = this.best?.cost;
    for (const { candidate, price } of remaining) {
      const gain = gainOf(candidate, left, places);
      if (gain === 0) continue;
      const extended = addCosts(cost, candidate.cost);
      if (costToBeat && this.ranker.compare(extended, costToBeat) >= 0) continue;
      if (isMet(left, candidate.frees)) [finisher, costToBeat] = [candidate, extended];
      else options.push({ candidate, price, value: gain / (price + TIE) });
    }
    if (finisher) {
      this.best = minimalChoice([...taken, finisher], this.shortfall, this.ranker);
      this.choicesLeft--;
    }
    return options;
  }

  /**
   * Whether a branch can be pruned: its victims cannot free enough, or would cost more than the best choice even at the
   * lowest price per unit.
   */
  private isHopeless(cost: Cost, left: Shortfall, options: readonly PricedVictim[]): boolean {
    const budget = this.best ? this.ranker.price(this.best.cost) - this.ranker.price(cost) + TIE : Infinity;
    for (let at = 0; at < FIRST_GPU; at++) {
      const missing = left.missing[at]!;
      if (missing <= 0) continue;
      let lowestRate = Infinity;
      for (const { candidate, price } of options) {
        if (candidate.frees[at]! > 0)
          lowestRate = Math.min(lowestRate, price / Math.min(missing, candidate.frees[at]!));
      }
      if (lowestRate * missing > budget) return true;
    }
    return !isMetBy(
      left,
      options.map((option) => option.candidate),
    );
  }
}

export function bestOfFirstK(
  shortfall: Shortfall,
  candidates: readonly PossibleVictim[],
  ranker: Ranker,
  k: number,
): VictimChoice | null {
  const search = new VictimSearch(shortfall, ranker, k);
  // Grace periods run at the same time, so a victim's own may add nothing to the price of a set.
  const remaining = candidates.map((candidate) => {
    return { candidate, price: ranker.price({ ...candidate.cost, graceSeconds: 0 }), value: 0 };
  });
  search.visit([], NO_COST, shortfall, remaining);
  return search.best;
}
