import { clamp } from "../model/statistics.js";
import { copy, type Floats, fill, floatsFor, type Integers, integersFor, NO_FLOATS, NO_INTEGERS } from "./buffers.js";
import type { DemandTable } from "./table.js";

/** When floors use up a group's whole weight, its other members keep this much of theirs, so that none stops dead. */
const LEAST_FACTOR: number = 0.001;
const MAX_STEPS: number = 200;

/**
 * Moves weight between the members of each group. A workload spends share × cost. One at its ceiling spends less
 * than its weight and one at its floor more, so each group has a factor on its members' weights that makes them
 * spend the group's weight in all.
 */
export class Groups {
  /** The number of groups. It is 0 when moving weight could change no share, as when one group holds every workload. */
  count: number = 0;
  /** Each row's weight times its group's factor. */
  weight: Floats = NO_FLOATS;
  /** Group g has the rows members[firstMember[g]] up to members[firstMember[g + 1]]. */
  firstMember: Integers = NO_INTEGERS;
  members: Integers = NO_INTEGERS;
  /** The weight of the members that are between their bounds, or 0 where the factor is at a limit. */
  freeWeight: Floats = NO_FLOATS;
  private factor: Floats = NO_FLOATS;
  private budget: Floats = NO_FLOATS;

  constructor(private readonly table: DemandTable) {}

  /** Call this after the table has read a problem. */
  reset(): void {
    const { table } = this;
    this.weight = floatsFor(table.rowCount, this.weight);
    copy(table.weight, this.weight, table.rowCount);
    this.count = table.groupCount;
    if (this.count === 0) return;
    this.factor = floatsFor(this.count, this.factor);
    this.budget = floatsFor(this.count, this.budget);
    this.freeWeight = floatsFor(this.count, this.freeWeight);
    this.listMembers();
    if (this.firstMember[1] === table.rowCount) this.count = 0;
  }

  /** Keeps the weights as they are until the next reset. */
  freeze(): void {
    this.count = 0;
  }

  balanceAll(cost: Floats): void {
    for (let group = 0; group < this.count; group++) this.balance(group, cost);
  }

  /**
   * Finds one group's factor. The group's spending is piecewise linear in it, so this uses Newton's method within a
   * bracket, starting from the last factor.
   */
  balance(group: number, cost: Floats): void {
    const { members } = this;
    const { weight, floor, ceiling } = this.table;
    const first = this.firstMember[group]!;
    const end = this.firstMember[group + 1]!;
    const budget = this.budget[group]!;
    this.freeWeight[group] = 0;
    if (end - first === 1) return;

    let factor = Math.max(LEAST_FACTOR, this.factor[group]!);
    let low = 0;
    let high = Infinity;
    for (let step = 0; step < MAX_STEPS; step++) {
      let boundSpending = 0;
      let freeWeight = 0;
      // The nearest factors at which a member would leave its ceiling and its floor.
      let below = 0;
      let above = Infinity;
      for (let at = first; at < end; at++) {
        const row = members[at]!;
        const offered = factor * weight[row]!;
        const most = ceiling[row]! > 0 ? ceiling[row]! * cost[row]! : 0;
        const least = floor[row]! * cost[row]!;
        if (floor[row] === ceiling[row]) {
          boundSpending += most;
        } else if (offered >= most) {
          boundSpending += most;
          below = Math.max(below, most / weight[row]!);
        } else if (offered < least) {
          boundSpending += least;
          above = Math.min(above, least / weight[row]!);
        } else freeWeight += weight[row]!;
      }
      const excess = boundSpending + factor * freeWeight - budget;
      const atLimit = excess > 0 ? factor === LEAST_FACTOR : freeWeight === 0 && above === Infinity;
      if (atLimit || Math.abs(excess) <= 1e-13 * budget || low > high * (1 - 1e-14)) {
        // With every member at a bound, a range of factors gives the same shares. Take the nearest to the even split,
        // and far enough inside the range that rounding leaves nobody a hair short of a bound.
        if (freeWeight === 0) factor = clamp(1, below * (1 + 1e-14), above * (1 - 1e-14));
        if (!atLimit) this.freeWeight[group] = factor * freeWeight;
        break;
      }
      if (excess > 0) high = factor;
      else low = factor;
      const edge = excess > 0 ? below * (1 - 1e-12) : above * (1 + 1e-12);
      factor = Math.max(LEAST_FACTOR, freeWeight > 0 ? (budget - boundSpending) / freeWeight : edge);
      if (factor <= low || factor >= high)
        factor = high === Infinity ? 2 * low : Math.sqrt(Math.max(low, LEAST_FACTOR) * high);
    }
    this.factor[group] = factor;
    for (let at = first; at < end; at++) this.weight[members[at]!] = factor * weight[members[at]!]!;
  }

  /** The share that a row's weight buys at a cost. */
  shareAt(row: number, cost: number): number {
    return clamp(this.weight[row]! / cost, this.table.floor[row]!, this.table.ceiling[row]!);
  }

  /** A counting sort of the rows by group. */
  private listMembers(): void {
    const { group, weight, rowCount } = this.table;
    this.firstMember = integersFor(this.count + 1, this.firstMember);
    this.members = integersFor(rowCount, this.members);
    const { firstMember, members, budget } = this;
    fill(firstMember, this.count + 1, 0);
    fill(budget, this.count, 0);
    for (let row = 0; row < rowCount; row++) {
      if (group[row]! < 0) continue;
      firstMember[group[row]!]!++;
      budget[group[row]!]! += weight[row]!;
    }
    for (let index = 0; index < this.count; index++) firstMember[index + 1]! += firstMember[index]!;
    for (let row = rowCount - 1; row >= 0; row--) if (group[row]! >= 0) members[--firstMember[group[row]!]!] = row;
  }
}
