import type { Algorithm, PlanningRules } from "./algorithm.js";
import { type Guest, type HostView, wattsAt } from "./machine.js";

export type ThresholdName = "thr" | "iqr" | "mad" | "lr";

/** Holds until a machine has enough history for an adaptive test. */
export const FALLBACK_THRESHOLD: number = 0.7;
const HISTORY_LENGTHS: Record<ThresholdName, number> = { thr: 0, iqr: 30, mad: 30, lr: 10 };
const MIN_SAMPLES_FOR_SPREAD = 12;

/** For so few values, insertion is several times faster than the built-in sort. */
function sortFirst(values: Float64Array, count: number): void {
  for (let next = 1; next < count; next++) {
    const value = values[next]!;
    let slot = next;
    for (; slot > 0 && values[slot - 1]! > value; slot--) values[slot] = values[slot - 1]!;
    values[slot] = value;
  }
}

function medianOfFirst(values: Float64Array, count: number): number {
  sortFirst(values, count);
  return (values[(count - 1) >> 1]! + values[count >> 1]!) / 2;
}

function interquartileRange(values: Float64Array, count: number): number {
  sortFirst(values, count);
  return values[Math.round(0.75 * (count + 1)) - 1]! - values[Math.round(0.25 * (count + 1)) - 1]!;
}

function medianAbsoluteDeviation(values: Float64Array, count: number): number {
  const centre = medianOfFirst(values, count);
  for (let at = 0; at < count; at++) values[at] = Math.abs(values[at]! - centre);
  return medianOfFirst(values, count);
}

/** The least-squares line through values that come newest first, read one period ahead. */
function forecast(values: Float64Array, count: number): number {
  const middleAge = (count - 1) / 2;
  let total = 0;
  let moment = 0;
  for (let age = 0; age < count; age++) {
    total += values[age]!;
    moment += (middleAge - age) * values[age]!;
  }
  const slope = moment / ((count * (count * count - 1)) / 12);
  return total / count + slope * (middleAge + 1);
}

/**
 * The policies that CloudSim ships: a test for overload, the guest with least memory leaves first, and it goes where
 * power rises least. With `asCloudSim` they keep that program's oddities: waking a machine looks free, a rise is
 * measured from the last report rather than from the plan so far, and a guest may move twice in a round.
 */
export class ThresholdAlgorithm implements Algorithm {
  readonly historyLength: number;
  readonly rules: PlanningRules;
  private readonly scratch: Float64Array = new Float64Array(Math.max(...Object.values(HISTORY_LENGTHS)));

  constructor(
    private readonly name: ThresholdName,
    private readonly parameter: number,
    private readonly asCloudSim: boolean,
  ) {
    this.historyLength = HISTORY_LENGTHS[name];
    this.rules = { patience: Number.POSITIVE_INFINITY, onlyUntriedReceive: true, movesTwice: asCloudSim };
  }

  isOverloaded(machine: HostView): boolean {
    return this.headroom(machine) < 0;
  }

  headroom(machine: HostView, guest?: Guest): number {
    const { name, parameter, scratch } = this;
    const { capacity } = machine.kind;
    const load = machine.load + (guest?.demand ?? 0);
    if (name === "thr") return parameter * capacity - load;
    const count = machine.utilizationHistory(scratch, guest);
    if (count < Math.min(this.historyLength, MIN_SAMPLES_FOR_SPREAD)) return FALLBACK_THRESHOLD * capacity - load;
    if (name === "lr") return (1 / parameter - forecast(scratch, count)) * capacity;
    const spread = name === "iqr" ? interquartileRange(scratch, count) : medianAbsoluteDeviation(scratch, count);
    return (1 - parameter * spread) * capacity - load;
  }

  victim<G extends Guest>(machine: HostView<G>): G | undefined {
    let smallest: G | undefined;
    for (const guest of machine.guests) {
      if (guest.movable && (!smallest || guest.memory < smallest.memory)) smallest = guest;
    }
    return smallest;
  }

  cost(machine: HostView, guest: Guest): number {
    const wattsAfter = wattsAt(machine.kind, machine.load + guest.demand);
    if (this.asCloudSim) return wattsAfter - wattsAt(machine.kind, machine.reportedLoad);
    return machine.isAwake ? wattsAfter - wattsAt(machine.kind, machine.load) : wattsAfter;
  }

  emptyingRank({ reportedLoad, kind }: HostView): number {
    return reportedLoad > 0 && reportedLoad < kind.capacity ? reportedLoad / kind.capacity : Number.POSITIVE_INFINITY;
  }
}
