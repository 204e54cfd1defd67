import type { Policy, PolicyFactory, PolicyOptions } from "../control/policy.js";
import type { PerResource } from "../model/resources.js";
import { mean } from "../model/statistics.js";
import { type Interval, meanInterval } from "../report/interval.js";
import { type Completion, NO_COMPLETION, simulateCompletion } from "./completion.js";
import { Assessor, type RunFigures } from "./metrics.js";
import type { Scenario } from "./scenario.js";
import { simulate } from "./simulate.js";
import { type ShareSeries, timelineOf } from "./timeline.js";
import type { Trace } from "./trace.js";

/** Runs the scenario once, on the simulated host or with real processes. */
export type ScenarioRunner = (policy: Policy, seed: number) => Trace | Promise<Trace>;

export interface Experiment {
  scenario: Scenario;
  policies: readonly PolicyFactory[];
  options: PolicyOptions;
  seed: number;
  repeats: number;
}

export const NEUTRAL_MEASURES = [
  "throughput",
  "worstSlowdown",
  "sharingIncentive",
  "envy",
  "frameSecondsP99",
  "meanCompletionSeconds",
  "lastCompletionSeconds",
] as const;
export type NeutralMeasure = (typeof NEUTRAL_MEASURES)[number];
const SCALARS = [
  ...NEUTRAL_MEASURES,
  "score",
  "fds",
  "jain",
  "totalShare",
  "targetsMet",
  "rateVariation",
  "settlingSeconds",
] as const;
export type Scalar = (typeof SCALARS)[number] | "fractionOfOptimum" | "feaGain";

export type RunResult = RunFigures & Completion;

export interface WorkloadResult {
  name: string;
  /** NaN for a workload that does not run in the second half, or that counts no units. */
  rate: number;
  dominantShare: number;
}

/** Means over the repeats. `feaGain` is FEA's score over this policy's, less 1. */
export interface PolicyResult extends Record<Scalar, number> {
  policy: string;
  utilization: PerResource;
  workloads: WorkloadResult[];
  /** 95% intervals of those means. */
  intervals: Record<Scalar, Interval>;
}

export interface Comparison {
  optimum: { score: number; workloads: WorkloadResult[] };
  policies: PolicyResult[];
  /** Every run, by policy and then by repeat, and the course of each policy's first. */
  runs: RunResult[][];
  timelines: ShareSeries[];
}

/** Each repeat runs every policy with one seed, so that gains are paired and a live machine's drift hits all alike. */
export async function runComparison(
  experiment: Experiment,
  run: ScenarioRunner,
  complete?: (policy: Policy, seed: number) => Completion,
): Promise<Comparison> {
  const { scenario, policies, options, seed, repeats } = experiment;
  const assessor = new Assessor(scenario, options);
  const names: string[] = [];
  const runs: RunResult[][] = policies.map(() => []);
  const timelines: ShareSeries[] = [];
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const [at, create] of policies.entries()) {
      const policy = create(options);
      const trace = await run(policy, seed + repeat);
      names[at] = policy.name;
      runs[at]!.push({ ...assessor.assess(trace), ...(complete?.(create(options), seed + repeat) ?? NO_COMPLETION) });
      timelines[at] ??= timelineOf(scenario, trace);
    }
  }
  const { score, workloads } = assessor.best;
  const feaRuns = runs[names.indexOf("fea")];
  return {
    optimum: { score, workloads: workloads.map((figures, at) => ({ name: scenario.workloads[at]!.name, ...figures })) },
    policies: names.map((name, at) => resultOf(name, scenario, runs[at]!, score, name === "fea" ? undefined : feaRuns)),
    runs,
    timelines,
  };
}

export function simulateComparison(experiment: Experiment, onAdvance?: (seconds: number) => void): Promise<Comparison> {
  const { scenario } = experiment;
  return runComparison(
    experiment,
    (policy, seed) => simulate(scenario, policy, seed, onAdvance),
    (policy, seed) => simulateCompletion(scenario, policy, seed),
  );
}

function resultOf(
  policy: string,
  scenario: Scenario,
  runs: readonly RunResult[],
  bestScore: number,
  feaRuns: readonly RunFigures[] | undefined,
): PolicyResult {
  const intervals = {
    ...Object.fromEntries(SCALARS.map((key) => [key, meanInterval(runs.map((run) => run[key]))])),
    fractionOfOptimum: meanInterval(runs.map(({ score }) => score / bestScore)),
    feaGain: meanInterval(runs.map(({ score }, repeat) => (feaRuns?.[repeat]?.score ?? Number.NaN) / score - 1)),
  } as Record<Scalar, Interval>;
  const means = Object.fromEntries(Object.entries(intervals).map(([key, interval]) => [key, interval.mean]));
  const resources = Object.keys(runs[0]!.utilization);
  return {
    policy,
    ...(means as Record<Scalar, number>),
    utilization: Object.fromEntries(resources.map((key) => [key, mean(runs.map((run) => run.utilization[key]!))])),
    workloads: scenario.workloads.map(({ name }, at) => ({
      name,
      rate: mean(runs.map((run) => run.workloads[at]!.rate)),
      dominantShare: mean(runs.map((run) => run.workloads[at]!.dominantShare)),
    })),
    intervals,
  };
}
