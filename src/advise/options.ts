import type { Basis, CandidateSetup } from "./candidates.js";
import { costUsd } from "./runs.js";

export interface DeadlineAndBudget {
  deadlineSeconds?: number;
  budgetUsd?: number;
}

/** The median run time and its 80% interval. */
export interface Timing {
  seconds: number;
  secondsLow: number;
  secondsHigh: number;
}

export interface Option extends Timing {
  instanceType: string;
  instanceCount: number;
  provider: string | null;
  costUsd: number;
  costUsdLow: number;
  costUsdHigh: number;
  failureRisk: number;
  basis: Basis;
  /** Whether the type has never been used, so that the estimate comes from its specifications. */
  augmented: boolean;
  /** Whether the estimate meets the deadline and the budget. */
  withinLimits: boolean;
}

export function optionOf(
  candidate: CandidateSetup,
  timing: Timing,
  failureRisk: number,
  limits: DeadlineAndBudget,
): Option {
  const { deadlineSeconds = Infinity, budgetUsd = Infinity } = limits;
  const cost = costUsd(candidate, timing.seconds);
  return {
    instanceType: candidate.type.name,
    instanceCount: candidate.count,
    provider: candidate.type.provider,
    ...timing,
    costUsd: cost,
    costUsdLow: costUsd(candidate, timing.secondsLow),
    costUsdHigh: costUsd(candidate, timing.secondsHigh),
    failureRisk,
    basis: candidate.basis,
    augmented: candidate.basis === "augmented",
    withinLimits: timing.seconds <= deadlineSeconds && cost <= budgetUsd,
  };
}

/** With only a budget the aim is speed, since the cheapest option would meet any budget that can be met. */
export function aimsAtSpeed({ deadlineSeconds, budgetUsd }: DeadlineAndBudget): boolean {
  return budgetUsd !== undefined && deadlineSeconds === undefined;
}

/**
 * Indexes, best first: those within the limits; among them those that have been measured, unless exploring; then those
 * whose whole interval is within the limits; then by regret. The rest follow by how far they overshoot.
 */
export function ranked(
  options: readonly Option[],
  regrets: ArrayLike<number>,
  limits: DeadlineAndBudget,
  explores: boolean,
): number[] {
  const { deadlineSeconds = Infinity, budgetUsd = Infinity } = limits;
  const keys = options.map((option, at) => {
    const isSure = option.secondsHigh <= deadlineSeconds && option.costUsdHigh <= budgetUsd && option.failureRisk < 0.5;
    const overshoot = Math.max(option.seconds / deadlineSeconds, option.costUsd / budgetUsd);
    return [
      Number(!option.withinLimits),
      Number(!explores && option.basis !== "history"),
      Number(!isSure),
      option.withinLimits ? regrets[at]! : overshoot,
    ];
  });
  return [...options.keys()].sort(
    (a, b) => keys[a]!.map((key, at) => key - keys[b]![at]!).find((gap) => gap !== 0) ?? 0,
  );
}
