import type { Convergence } from "../../allocate/convergence.js";
import { plural } from "../../model/text.js";
import { formatNumber, formatTable } from "../../report/table.js";
import { type CompareOutcome, headingOf } from "./outcome.js";
import {
  FAIRNESS_COLUMNS,
  FRONTIER_COLUMNS,
  neutralColumns,
  predictionColumns,
  SCENARIO_COLUMNS,
  serviceColumns,
  workloadColumns,
} from "./tables.js";

const CONVERGED = 0.001;

function convergenceText({ newton, subgradient }: Convergence): string {
  const stepsOf = (errors: number[]): string =>
    errors.at(-1)! > CONVERGED
      ? `over ${errors.length} steps`
      : plural(errors.findLastIndex((error) => error > CONVERGED) + 2, "step");
  return `From a cold start, every share is within 0.1% of its best after ${stepsOf(newton)} of fea's solver, and ${stepsOf(subgradient)} of fea-subgradient's.`;
}

/** `showsWorkloads` is for a scenario whose costs the user has not written: a random mix, or measured commands. */
export function textOf(outcome: CompareOutcome, showsWorkloads: boolean): string {
  const { experiment, comparison, prediction, frontier, notes } = outcome;
  const { scenario, options, repeats } = experiment;
  const indexes = [...scenario.workloads.keys()];
  const best = `The best score that keeps the targets is ${formatNumber(comparison.optimum.score)}`;
  const legend =
    "Throughput sums each rate over that rate alone. Sharing incentive is the part of the users who do as well as on an\n" +
    "even split, and envy the part who would rather have another's resources. The score is what FEA maximises. Jitter\n" +
    "is a rate's variation from second to second. Figures are means over the second half of a run.";
  return [
    `${headingOf(outcome)}.\n${best}, at beta ${options.beta} and efficiency ${options.efficiency}.`,
    ...(showsWorkloads ? [formatTable(SCENARIO_COLUMNS, scenario.workloads)] : []),
    formatTable(neutralColumns(comparison.policies), comparison.policies),
    ...(prediction ? [`As simulated:\n${formatTable(neutralColumns(prediction), prediction)}`] : []),
    formatTable(FAIRNESS_COLUMNS, comparison.policies),
    formatTable(serviceColumns(outcome), comparison.policies),
    formatTable(workloadColumns(outcome, "rate"), indexes),
    ...(prediction ? [formatTable(predictionColumns(outcome, prediction), indexes)] : []),
    ...(frontier ? [`FEA at other settings:\n${formatTable(FRONTIER_COLUMNS, frontier)}`] : []),
    ...(outcome.convergence ? [convergenceText(outcome.convergence)] : []),
    [repeats > 1 ? `${legend} Intervals are 95%.` : legend, ...notes].join("\n"),
  ].join("\n\n");
}
