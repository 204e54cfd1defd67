import { groupBy, mean, median, quantile } from "../model/statistics.js";
import { type Interval, meanInterval } from "../report/interval.js";
import { type Experiment, NEUTRAL_MEASURES, type PolicyResult, simulateComparison } from "./comparison.js";
import type { Scenario } from "./scenario.js";

export interface MixResult {
  seed: number;
  workloadCount: number;
  optimumScore: number;
  policies: PolicyResult[];
}

const AVERAGED = [...NEUTRAL_MEASURES, "fds", "targetsMet"] as const;
export type Averaged = (typeof AVERAGED)[number] | "feaFdsGain";

/** The measures on which FEA is set against each policy mix by mix, and whether more of each is better. */
const CONTESTS = { throughput: true, worstSlowdown: false, meanCompletionSeconds: false } as const;
export type Contest = keyof typeof CONTESTS;
/** A smaller difference than this counts as a tie. */
const TIE = 0.01;

/** The fractions of the mixes in which FEA did better and worse than a policy, and its median gain. */
export interface WinsAndLosses {
  ahead: number;
  behind: number;
  medianGain: number;
}

/**
 * One policy over many mixes. The gains in score are medians and quartiles, since a starved workload makes a few huge.
 * `feaFdsGain` is the part of this policy's raw FDS, which is negative, that FEA takes off.
 */
export interface SurveyRow extends Record<Averaged, number> {
  policy: string;
  /** Null for the row that covers every mix. */
  workloadCount: number | null;
  mixes: number;
  medianFractionOfOptimum: number;
  worstFractionOfOptimum: number;
  feaGain: number;
  feaGainLow: number;
  feaGainHigh: number;
  /** The fraction of mixes in which this policy's score is more than 1% above FEA's. */
  feaLosses: number;
  /** Null for FEA itself, and where it was not run. */
  feaAgainst: Record<Contest, WinsAndLosses> | null;
  /** 95% intervals of the means, over the mixes that have the measure. */
  intervals: Record<Averaged, Interval>;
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
    const { optimum, policies } = await simulateComparison({ ...experiment, scenario, seed, repeats: 1 }, onAdvance);
    mixes.push({ seed, workloadCount: scenario.workloads.length, optimumScore: optimum.score, policies });
  }
  return mixes;
}

function known(values: readonly number[]): number[] {
  return values.filter((value) => !Number.isNaN(value));
}

function talliesOf(fea: readonly PolicyResult[], other: readonly PolicyResult[]): Record<Contest, WinsAndLosses> {
  const tallyOf = (key: Contest): WinsAndLosses => {
    const ratios = known(other.map((result, at) => fea[at]![key] / result[key]));
    const gains = ratios.map((ratio) => (CONTESTS[key] ? ratio - 1 : 1 - ratio));
    return {
      ahead: mean(gains.map((gain) => Number(gain > TIE))),
      behind: mean(gains.map((gain) => Number(gain < -TIE))),
      medianGain: median(gains),
    };
  };
  const keys = Object.keys(CONTESTS) as Contest[];
  return Object.fromEntries(keys.map((key) => [key, tallyOf(key)])) as Record<Contest, WinsAndLosses>;
}

export function summarize(mixes: readonly MixResult[], workloadCount: number | null = null): SurveyRow[] {
  const feaResults = mixes.flatMap((mix) => mix.policies.filter(({ policy }) => policy === "fea"));
  return mixes[0]!.policies.map(({ policy }, at) => {
    const results = mixes.map((mix) => mix.policies[at]!);
    const fea = policy === "fea" ? [] : feaResults;
    const fractions = results.map((result) => result.fractionOfOptimum);
    const gains = results.map((result) => result.feaGain);
    const intervals = {
      ...Object.fromEntries(AVERAGED.map((key) => [key, meanInterval(known(results.map((result) => result[key])))])),
      feaFdsGain: meanInterval(fea.map(({ fds }, mix) => (fds - results[mix]!.fds) / Math.abs(results[mix]!.fds))),
    } as Record<Averaged, Interval>;
    const means = Object.fromEntries(Object.entries(intervals).map(([key, interval]) => [key, interval.mean]));
    return {
      policy,
      workloadCount,
      mixes: mixes.length,
      ...(means as Record<Averaged, number>),
      medianFractionOfOptimum: median(fractions),
      worstFractionOfOptimum: quantile(fractions, 0),
      feaGain: median(gains),
      feaGainLow: quantile(gains, 0.25),
      feaGainHigh: quantile(gains, 0.75),
      feaLosses: mean(gains.map((gain) => (Number.isNaN(gain) ? gain : Number(gain < -TIE)))),
      feaAgainst: fea.length > 0 ? talliesOf(fea, results) : null,
      intervals,
    };
  });
}

export function summarizeByWorkloadCount(mixes: readonly MixResult[]): SurveyRow[] {
  const groups = [...groupBy(mixes, (mix) => mix.workloadCount)].sort(([a], [b]) => a - b);
  return groups.flatMap(([count, group]) => summarize(group, count));
}
