import { formatNumber, formatTable } from "../../report/table.js";
import { headingOf, type Outcome } from "./outcome.js";
import {
  FAIRNESS_COLUMNS,
  FRONTIER_COLUMNS,
  predictionColumns,
  SCENARIO_COLUMNS,
  serviceColumns,
  workloadColumns,
} from "./tables.js";

/** `showsWorkloads` is for a scenario whose costs the user has not written: a random mix, or measured commands. */
export function textOf(outcome: Outcome, showsWorkloads: boolean): string {
  const { experiment, comparison, prediction, frontier, notes } = outcome;
  const { scenario, options, repeats } = experiment;
  const indexes = [...scenario.workloads.keys()];
  const best = `The best score that keeps the targets is ${formatNumber(comparison.optimum.score)}`;
  const legend = "Figures are means over the second half of a run. Jitter is a rate's variation from second to second.";
  return [
    `${headingOf(outcome)}.\n${best}, at beta ${options.beta} and efficiency ${options.efficiency}.`,
    ...(showsWorkloads ? [formatTable(SCENARIO_COLUMNS, scenario.workloads)] : []),
    formatTable(FAIRNESS_COLUMNS, comparison.policies),
    formatTable(serviceColumns(outcome), comparison.policies),
    formatTable(workloadColumns(outcome, "rate"), indexes),
    ...(prediction ? [formatTable(predictionColumns(outcome, prediction), indexes)] : []),
    ...(frontier ? [`FEA at other settings:\n${formatTable(FRONTIER_COLUMNS, frontier)}`] : []),
    [repeats > 1 ? `${legend} ± is a 95% interval.` : legend, ...notes].join("\n"),
  ].join("\n\n");
}
