import { FeaAllocator } from "../allocate/fea.js";
import { jainIndex } from "../allocate/measures.js";
import type { FloorOptions, Problem, Workload } from "../allocate/problem.js";
import type { PerResource } from "../model/resources.js";
import { NOTHING, type TrackedJob } from "./job.js";
import type { PolicyJob, PolicyOptions } from "./policy.js";

/** Floors never take quite everything, so that the jobs without one keep moving and can still be measured. */
export const FLOORS: FloorOptions = { scaleFloorsTo: 0.98 };
/** A job that gets at least this fraction of what it wants is satisfied, and is left out of the fairness index. */
const NEARLY_ALL = 0.96;

type JobDemand = Pick<PolicyJob, "id" | "group" | "groupWeight" | "weight" | "wanted" | "promised">;

/** A workload's rate in this problem is the fraction that it gets of what it wants. */
export function problemOf(
  demands: readonly JobDemand[],
  capacity: Readonly<PerResource>,
  options: PolicyOptions,
): Problem {
  const groups: Record<string, number> = Object.create(null);
  const workloads = demands.map(({ id, group, groupWeight, weight, wanted, promised }): Workload => {
    if (group !== null) groups[group] = groupWeight;
    return { name: id, demand: wanted, weight, group: group ?? undefined, minRate: promised, maxRate: 1 };
  });
  return { resources: capacity, workloads, groups, beta: options.beta, efficiency: options.efficiency };
}

export function scaled(amounts: Readonly<PerResource>, factor: number): PerResource {
  const result: PerResource = {};
  for (const resource in amounts) result[resource] = amounts[resource]! * factor;
  return result;
}

/** FEA's answer for the estimated demands, and how the measured shares compare with it. */
export interface Optimum {
  prices: Readonly<PerResource>;
  gap: number;
  iterations: number;
  bestScore: number | null;
  score: number | null;
  fairness: number | null;
}

const ALL_IDLE: Optimum = { prices: NOTHING, gap: 0, iterations: 0, bestScore: null, score: null, fairness: null };

/** Runs FEA under every policy, since each is scored against it. Each step starts from the last step's solution. */
export class Optimizer {
  private readonly allocator: FeaAllocator = new FeaAllocator(FLOORS);

  /** Also sets each job's `optimal` and `floorScaled`. */
  solve(jobs: readonly TrackedJob[], capacity: Readonly<PerResource>, options: PolicyOptions): Optimum {
    const busy: TrackedJob[] = [];
    for (const job of jobs) {
      job.optimal = NOTHING;
      job.floorScaled = false;
      if (job.wanted !== NOTHING) busy.push(job);
    }
    if (busy.length === 0) return ALL_IDLE;

    const demands = busy.map(({ terms: { id, group, groupWeight, weight }, wanted, promised }) => {
      return { id, group, groupWeight, weight, wanted, promised };
    });
    const { workloads, prices, gap, iterations, score } = this.allocator.solve(problemOf(demands, capacity, options));
    const attained: number[] = [];
    const measured = busy.map((job, at) => {
      const { rate } = workloads[at]!;
      job.optimal = scaled(job.wanted, rate);
      job.floorScaled = rate < job.promised * (1 - 1e-6);
      // A job that has not been measured yet is assumed to be getting its optimal share.
      const fraction = job.usage.hasHistory ? usedFraction(job) : rate;
      if (rate > 0 && Math.min(rate, fraction) < NEARLY_ALL) attained.push(fraction / rate);
      return fraction;
    });
    const fairness = jainIndex(attained);
    return { prices, gap, iterations, bestScore: score, score: this.allocator.scoreOf(measured), fairness };
  }
}

/** The fraction of what it wants that the job is using. */
export function usedFraction({ usage, wanted }: TrackedJob): number {
  let used = 0;
  let wantedInAll = 0;
  for (const use of usage.uses) {
    used += use.used.value / use.capacity;
    wantedInAll += (wanted[use.resource] ?? 0) / use.capacity;
  }
  return used / wantedInAll;
}
