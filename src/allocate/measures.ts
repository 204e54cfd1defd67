import { sum, sumOf } from "../model/statistics.js";
import { FeaAllocator } from "./fea.js";
import type { Problem } from "./problem.js";

/**
 * The score of any rates, given in the order of the problem's workloads. It looks at neither floors nor capacity.
 * With groups it uses the weights of the fair allocation, which takes a solve: to score many sets of rates for one
 * problem, solve it once and call the allocator's scoreOf.
 */
export function score(problem: Problem, rates: readonly number[]): number {
  const allocator = new FeaAllocator({ scaleFloorsTo: 1 });
  allocator.solve(problem);
  return allocator.scoreOf(rates);
}

/**
 * Fairness on Dominant Shares: sign(1 - beta) (sum of (s / S)^(1 - beta))^(1 / beta) S^lambda, where S is the sum of
 * the shares. A weight counts as that many equal workloads. It is negative for beta above 1, and undefined at 1.
 */
export function fds(shares: readonly number[], beta: number, lambda: number, weights?: readonly number[]): number {
  if (beta === 1) return Number.NaN;
  const totalShare = sum(shares);
  const logTerms = shares.map(
    (share, index) => beta * Math.log(weights?.[index] ?? 1) + (1 - beta) * Math.log(share / totalShare),
  );
  const largest = logTerms.reduce((a, b) => Math.max(a, b), -Infinity);
  const logSum =
    largest === Infinity ? largest : largest + Math.log(sumOf(logTerms, (term) => Math.exp(term - largest)));
  return Math.sign(1 - beta) * Math.exp(logSum / beta + lambda * Math.log(totalShare));
}

/** Jain's index: 1 when all the values are equal, down to 1 / n when one has everything. */
export function jainIndex(values: readonly number[]): number {
  const squares = sumOf(values, (value) => value ** 2);
  return squares === 0 ? 1 : sum(values) ** 2 / (values.length * squares);
}
