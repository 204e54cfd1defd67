// A simulated comparison, for the command and the library.
import { convergenceOf } from "../allocate/convergence.js";
import { InputError } from "../model/errors.js";
import { formatDuration } from "../model/units.js";
import { type Experiment, type ScenarioRunner, simulateComparison } from "./comparison.js";
import { gridOf, SWEPT_BETAS, SWEPT_EFFICIENCIES, traceFrontier } from "./frontier.js";
import type { CompareOutcome } from "./output/outcome.js";
import { epochsOf, type Scenario } from "./scenario.js";
import { LONGEST_RUN_SECONDS, SHORTEST_RUN_SECONDS } from "./scenario-schema.js";
import { Scorer } from "./scorer.js";
import { simulate } from "./simulate.js";

export const SIMULATED_REPEATS: number = 5;

/** What may be shown beside the comparison itself. */
export interface Extras {
  sweep?: boolean;
  sweepBeta?: readonly number[];
  sweepEfficiency?: readonly number[];
  convergence?: boolean;
}

export function lasting(scenario: Scenario, durationSeconds: number = scenario.durationSeconds): Scenario {
  if (durationSeconds < SHORTEST_RUN_SECONDS || durationSeconds > LONGEST_RUN_SECONDS) {
    throw new InputError(
      `--duration must be from ${formatDuration(SHORTEST_RUN_SECONDS)} to ${formatDuration(LONGEST_RUN_SECONDS)}.`,
    );
  }
  const isJudged = scenario.workloads.some(
    ({ startSeconds, stopSeconds }) => startSeconds < durationSeconds && stopSeconds > durationSeconds / 2,
  );
  if (isJudged) return { ...scenario, durationSeconds };
  throw new InputError(
    "No workload runs in the second half of the run, which is what is measured. Change the duration.",
  );
}

export async function compareSimulated(
  experiment: Experiment,
  extras: Extras,
  onProgress?: (fraction: number) => void,
): Promise<CompareOutcome> {
  const { scenario, policies, repeats, options } = experiment;
  const sweeps = extras.sweep || extras.sweepBeta || extras.sweepEfficiency;
  const grid = sweeps ? gridOf(extras.sweepBeta ?? SWEPT_BETAS, extras.sweepEfficiency ?? SWEPT_EFFICIENCIES) : [];
  const totalSeconds = (policies.length + grid.length) * repeats * scenario.durationSeconds;
  let doneSeconds = 0;
  const onAdvance = (seconds: number): void => {
    doneSeconds += seconds;
    onProgress?.(doneSeconds / totalSeconds);
  };
  const run: ScenarioRunner = (policy, seed) => simulate(scenario, policy, seed, onAdvance);
  const lastMix = epochsOf(scenario).findLast(({ running }) => running.length > 0)!;
  return {
    experiment,
    comparison: await simulateComparison(experiment, onAdvance),
    prediction: null,
    frontier: sweeps ? await traceFrontier(experiment, grid, run) : null,
    convergence: extras.convergence ? convergenceOf(new Scorer(scenario, lastMix, options).problem) : undefined,
    notes: [],
  };
}
