import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { type Floats, fill, floatsFor, type Integers, integersFor, NO_FLOATS, NO_INTEGERS, total } from "./buffers.js";
import { DEFAULT_BETA, type Problem, type Workload, type WorkloadAllocation } from "./problem.js";

/** Stands for no ceiling. No share can reach it, so only prices limit such a workload. */
const NO_CEILING: number = 2;
const ROUNDING: number = 1e-14;

/**
 * A problem in flat arrays, free of units: capacities are 1, amounts are dominant shares and weights add up to 1.
 * It has a row for each workload that competes, and each row has an entry for each resource that it uses.
 */
export class DemandTable {
  beta: number = DEFAULT_BETA;
  efficiency: number = 0;
  resourceNames: string[] = [];
  resourceCount: number = 0;
  rowCount: number = 0;
  groupCount: number = 0;
  /** In the problem's own units. */
  totalWeight: number = 0;

  /** Row j has the entries from firstEntry[j] up to firstEntry[j + 1]. */
  firstEntry: Integers = new Int32Array(1);
  entryResource: Integers = NO_INTEGERS;
  /** The fraction of the resource taken per unit of dominant share. */
  entryUse: Floats = NO_FLOATS;

  workloadIndex: Integers = NO_INTEGERS;
  sharePerRate: Floats = NO_FLOATS;
  /** A group's weight is split among its members in proportion to their own. */
  weight: Floats = NO_FLOATS;
  floor: Floats = NO_FLOATS;
  ceiling: Floats = NO_FLOATS;
  /** -1 for a workload in no group. */
  group: Integers = NO_INTEGERS;

  private capacity: Floats = NO_FLOATS;
  private memberWeight: Floats = NO_FLOATS;
  private readonly resourceIndex = new Map<string, number>();
  private readonly groupIndex = new Map<string, number>();

  read(problem: Problem): void {
    const { workloads } = problem;
    this.beta = problem.beta ?? DEFAULT_BETA;
    this.efficiency = problem.efficiency ?? 0;
    this.readResources(problem.resources);
    this.reserveRows(workloads.length);
    this.rowCount = 0;
    if (this.groupIndex.size > 0) this.groupIndex.clear();
    for (let index = 0; index < workloads.length; index++) this.readWorkload(workloads[index]!, index);
    this.groupCount = this.groupIndex.size;
    if (this.groupCount > 0) this.splitGroupWeights(problem.groups ?? {});
    this.totalWeight = total(this.weight, this.rowCount);
    for (let row = 0; row < this.rowCount; row++) this.weight[row]! /= this.totalWeight;
  }

  /** Writes the fraction of each resource that the given shares take. */
  measureLoad(share: Floats, load: Floats): void {
    fill(load, this.resourceCount, 0);
    for (let row = 0; row < this.rowCount; row++) if (share[row] !== 0) this.addLoad(row, share[row]!, load);
  }

  addLoad(row: number, share: number, load: Floats): void {
    for (let entry = this.firstEntry[row]!, end = this.firstEntry[row + 1]!; entry < end; entry++) {
      load[this.entryResource[entry]!]! += this.entryUse[entry]! * share;
    }
  }

  /** The sum, over the resources that a row uses, of its use times the resource's value. */
  weighRow(row: number, perResource: Floats): number {
    let result = 0;
    for (let entry = this.firstEntry[row]!, end = this.firstEntry[row + 1]!; entry < end; entry++) {
      result += this.entryUse[entry]! * perResource[this.entryResource[entry]!]!;
    }
    return result;
  }

  /** The least value among the resources that a row uses. */
  leastInRow(row: number, perResource: Floats): number {
    let least = Infinity;
    for (let entry = this.firstEntry[row]!, end = this.firstEntry[row + 1]!; entry < end; entry++) {
      least = Math.min(least, perResource[this.entryResource[entry]!]!);
    }
    return least;
  }

  /** Turns the rows' shares back into the problem's workloads and units. */
  describe(problem: Problem, share: Floats): WorkloadAllocation[] {
    const { workloads } = problem;
    const described = new Array<WorkloadAllocation>(workloads.length);
    for (let index = 0, row = 0; index < workloads.length; index++) {
      const workload = workloads[index]!;
      const competes = row < this.rowCount && this.workloadIndex[row] === index;
      const dominantShare = competes ? share[row]! : 0;
      const rate = competes ? rateAt(workload, dominantShare, this.sharePerRate[row++]!) : rateWithoutShare(workload);
      described[index] = { name: workload.name, rate, dominantShare };
    }
    return described;
  }

  private readResources(resources: Record<string, number>): void {
    const names = Object.keys(resources);
    if (names.length !== this.resourceCount || names.some((name, index) => name !== this.resourceNames[index])) {
      this.resourceNames = names;
      this.resourceCount = names.length;
      this.capacity = floatsFor(names.length, this.capacity);
      this.resourceIndex.clear();
      for (const [index, name] of names.entries()) this.resourceIndex.set(name, index);
    }
    for (let index = 0; index < names.length; index++) this.capacity[index] = Math.max(0, resources[names[index]!]!);
  }

  private reserveRows(count: number): void {
    if (count <= this.weight.length) return;
    this.weight = floatsFor(count, this.weight);
    const room = this.weight.length;
    this.firstEntry = new Int32Array(room + 1);
    this.workloadIndex = new Int32Array(room);
    this.group = new Int32Array(room);
    this.sharePerRate = new Float64Array(room);
    this.floor = new Float64Array(room);
    this.ceiling = new Float64Array(room);
  }

  private readWorkload(workload: Workload, index: number): void {
    const { demand, weight = 1, minRate = 0, maxRate = Infinity, group } = workload;
    const row = this.rowCount;
    const first = this.firstEntry[row]!;
    if (first + this.resourceCount > this.entryUse.length) {
      this.entryUse = floatsFor(2 * first + this.resourceCount, this.entryUse);
      this.entryResource = integersFor(this.entryUse.length, this.entryResource);
    }
    const { entryUse, entryResource, resourceNames, resourceCount } = this;
    let end = first;
    let sharePerRate = 0;
    for (const name in demand) {
      const amount = demand[name]!;
      if (!(amount > 0)) continue;
      // An entry is nearly always for the same resource as in the last solve, and checking that is quicker than a map
      // lookup.
      const last = entryResource[end]!;
      const resource = last < resourceCount && resourceNames[last] === name ? last : this.resourceIndex.get(name);
      if (resource === undefined) {
        throw new InputError(`${quoted(workload.name)} needs ${quoted(name)}. Add that to the resources.`);
      }
      const fraction = amount / this.capacity[resource]!;
      if (fraction > sharePerRate) sharePerRate = fraction;
      entryResource[end] = resource;
      entryUse[end++] = fraction;
    }
    // It takes nothing, may not run, or needs a resource of which there is none.
    if (sharePerRate === 0 || maxRate <= 0 || sharePerRate === Infinity) return;

    for (let entry = first; entry < end; entry++) entryUse[entry]! /= sharePerRate;
    this.firstEntry[row + 1] = end;
    this.workloadIndex[row] = index;
    this.sharePerRate[row] = sharePerRate;
    this.weight[row] = weight;
    this.floor[row] = Math.min(minRate, maxRate) * sharePerRate;
    this.ceiling[row] = Math.min(NO_CEILING, maxRate * sharePerRate);
    this.group[row] = group === undefined ? -1 : this.indexOfGroup(group);
    this.rowCount++;
  }

  private indexOfGroup(name: string): number {
    const known = this.groupIndex.get(name);
    if (known !== undefined) return known;
    this.groupIndex.set(name, this.groupIndex.size);
    return this.groupIndex.size - 1;
  }

  private splitGroupWeights(groups: Record<string, number>): void {
    this.memberWeight = floatsFor(this.groupCount, this.memberWeight);
    const { memberWeight, group, weight, rowCount } = this;
    fill(memberWeight, this.groupCount, 0);
    for (let row = 0; row < rowCount; row++) if (group[row]! >= 0) memberWeight[group[row]!]! += weight[row]!;
    for (const [name, index] of this.groupIndex) if (Object.hasOwn(groups, name)) memberWeight[index]! /= groups[name]!;
    for (let row = 0; row < rowCount; row++) if (group[row]! >= 0) weight[row]! /= memberWeight[group[row]!]!;
  }
}

/** Division alone could leave a rate at its bound a rounding error away from it. */
function rateAt({ minRate, maxRate }: Workload, share: number, sharePerRate: number): number {
  const rate = share / sharePerRate;
  if (maxRate !== undefined && rate >= maxRate * (1 - ROUNDING)) return maxRate;
  return minRate !== undefined && Math.abs(rate - minRate) <= minRate * ROUNDING ? minRate : rate;
}

function rateWithoutShare({ demand, minRate = 0, maxRate = Infinity }: Workload): number {
  if (Object.values(demand).some((amount) => amount > 0)) return 0;
  return maxRate < Infinity ? maxRate : minRate;
}
