import type { Allocation, Problem } from "../../src/allocate/problem.js";
import { sum } from "../../src/model/statistics.js";
import { loadsOf, ratesOf, sharePerRate } from "./problems.js";

// Written straight from the definitions, sharing no code with the solver. For problems without groups.

export function definedScore(problem: Problem, rates: readonly number[]): number {
  const { workloads, beta = 2, efficiency = 0 } = problem;
  const shares = workloads.map((workload, j) => sharePerRate(problem, workload) * rates[j]!);
  const weights = workloads.map(({ weight = 1 }) => weight);
  const average = (of: (level: number) => number) => sum(weights.map((w, j) => w * of(shares[j]! / w))) / sum(weights);
  const mean = beta === 1 ? Math.exp(average(Math.log)) : average((level) => level ** (1 - beta)) ** (1 / (1 - beta));
  return mean ** (1 / (1 + efficiency)) * (sum(shares) / sum(weights)) ** (efficiency / (1 + efficiency));
}

/**
 * How far log(score) could rise at most, by concavity: it lies under its tangent, and no feasible point makes
 * the tangent higher than this. It is 0 exactly when the Karush-Kuhn-Tucker conditions hold with these prices.
 */
export function optimalityError(problem: Problem, allocation: Allocation): number {
  const { workloads, resources, beta = 2, efficiency = 0 } = problem;
  const shares = allocation.workloads.map(({ dominantShare }) => dominantShare);
  const terms = workloads.map(({ weight = 1 }, j) => weight * (shares[j]! / weight) ** (1 - beta));
  const loads = loadsOf(problem, ratesOf(allocation));
  const floors = workloads.map(({ minRate = 0 }) => minRate);
  const floorLoads = loadsOf(problem, floors);
  let error = sum(Object.entries(loads).map(([name, load]) => allocation.prices[name]! * (1 - load)));
  for (const [j, workload] of workloads.entries()) {
    const perRate = sharePerRate(problem, workload);
    const slope = (terms[j]! / sum(terms) / shares[j]! + efficiency / sum(shares)) / (1 + efficiency);
    const paid = sum(
      Object.entries(workload.demand).map(([name, a]) => (allocation.prices[name]! * a) / resources[name]!),
    );
    const surplus = slope - paid / perRate;
    const rises = Object.entries(workload.demand).map(([name, a]) => ((1 - floorLoads[name]!) * resources[name]!) / a);
    const highest = Math.min(workload.maxRate ?? Infinity, floors[j]! + Math.min(...rises));
    error += surplus * ((surplus > 0 ? highest : floors[j]!) * perRate - shares[j]!);
  }
  return error;
}
