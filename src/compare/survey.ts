import { groupBy, mean, median, quantile } from "../model/statistics.js";
import { type Experiment, type PolicyResult, runComparison } from "./comparison.js";
import type { Scenario } from "./scenario.js";
import { simulate } from "./simulate.js";

export interface MixResult {
  seed: number;
  workloadCount: number;
  optimumScore: number;
  policies: PolicyResult[];
}

/** One policy over many mixes. The gains are medians and quartiles, since a starved workload makes a few huge. */
export interface SurveyRow {
  policy: string;
  /** Null for the row that covers every mix. */
  workloadCount: number | null;
  mixes: number;
  medianFractionOfOptimum: number;
  worstFractionOfOptimum: number;
  targetsMet: number;
  feaGain: number;
  feaGainLow: number;
  feaGainHigh: number;
  /** The fraction of mixes in which this policy's score is more than 1% above FEA's. */
  feaLosses: number;
}

/** Simulates one mix for each seed from the experiment's on, once under each policy. */
export async function surveyMixes(
  experiment: Omit<Experiment, "scenario" | "repeats">,
  count: number,
  mixOf: (seed: number) => Scenario,
  onAdvance?: (seconds: number) => void,
): Promise<MixResult[]> {
  const mixes: MixResult[] = [];
  for (let seed = experiment.seed; seed < experiment.seed + count; seed++) {
    const scenario = mixOf(seed);
    const { optimum, policies } = await runComparison({ ...experiment, scenario, seed, repeats: 1 }, (policy) =>
      simulate(scenario, policy, seed, onAdvance),
    );
    mixes.push({ seed, workloadCount: scenario.workloads.length, optimumScore: optimum.score, policies });
  }
  return mixes;
}

export function summarize(mixes: readonly MixResult[], workloadCount: number | null = null): SurveyRow[] {
  return mixes[0]!.policies.map(({ policy }, at) => {
    const results = mixes.map((mix) => mix.policies[at]!);
    const fractions = results.map((result) => result.fractionOfOptimum);
    const gains = results.map((result) => result.feaGain);
    return {
      policy,
      workloadCount,
      mixes: mixes.length,
      medianFractionOfOptimum: median(fractions),
      worstFractionOfOptimum: quantile(fractions, 0),
      targetsMet: mean(results.map((result) => result.targetsMet)),
      feaGain: median(gains),
      feaGainLow: quantile(gains, 0.25),
      feaGainHigh: quantile(gains, 0.75),
      feaLosses: mean(gains.map((gain) => (Number.isNaN(gain) ? gain : Number(gain < -0.01)))),
    };
  });
}

export function summarizeByWorkloadCount(mixes: readonly MixResult[]): SurveyRow[] {
  const groups = [...groupBy(mixes, (mix) => mix.workloadCount)].sort(([a], [b]) => a - b);
  return groups.flatMap(([count, group]) => summarize(group, count));
}
