import { createPolicy } from "../control/policies.js";
import type { PolicyOptions } from "../control/policy.js";
import { type Experiment, runComparison, type ScenarioRunner } from "./comparison.js";

export const SWEPT_BETAS: readonly number[] = [0.25, 0.5, 1, 2, 4, 16];
export const SWEPT_EFFICIENCIES: readonly number[] = [0, 1, 4];

/** What FEA delivers at one setting. Its score is by that setting, so compare points by the other figures. */
export interface FrontierPoint extends PolicyOptions {
  jain: number;
  totalShare: number;
  score: number;
  fractionOfOptimum: number;
  targetsMet: number;
}

export function gridOf(betas: readonly number[], efficiencies: readonly number[]): PolicyOptions[] {
  return efficiencies.flatMap((efficiency) => betas.map((beta) => ({ beta, efficiency })));
}

/** Runs FEA through the whole loop at each setting. */
export async function traceFrontier(
  experiment: Experiment,
  grid: readonly PolicyOptions[],
  run: ScenarioRunner,
): Promise<FrontierPoint[]> {
  const points: FrontierPoint[] = [];
  for (const options of grid) {
    const { policies } = await runComparison(
      { ...experiment, options, policies: [() => createPolicy("fea", options)] },
      run,
    );
    const { jain, totalShare, score, fractionOfOptimum, targetsMet } = policies[0]!;
    points.push({ ...options, jain, totalShare, score, fractionOfOptimum, targetsMet });
  }
  return points;
}
