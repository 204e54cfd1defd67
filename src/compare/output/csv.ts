import { formatRecords } from "../../report/csv.js";
import type { Cell } from "../../report/table.js";
import { NEUTRAL_MEASURES, type PolicyResult, type RunResult } from "../comparison.js";
import type { CompareOutcome } from "./outcome.js";

type Row = Record<string, Cell>;

export function figureCells(figures: RunResult | PolicyResult): Row {
  const { score, fds, jain, totalShare, targetsMet, rateVariation, settlingSeconds } = figures;
  const utilization = Object.entries(figures.utilization).map(([key, value]) => [`utilization.${key}`, value]);
  return {
    score,
    fds,
    jain,
    totalShare,
    targetsMet,
    rateVariation,
    settlingSeconds,
    ...Object.fromEntries(utilization),
  };
}

/** These come last in a row, so that a script which counts columns finds the others where they were. */
export function neutralCells(figures: RunResult | PolicyResult): Row {
  return Object.fromEntries(NEUTRAL_MEASURES.map((key) => [key, figures[key]]));
}

/** A row for each run, and then one for each point of a sweep, which has no repeat. */
export function csvOf({ experiment, comparison, frontier, prediction }: CompareOutcome): string {
  const { scenario, options, seed } = experiment;
  const simulated = prediction === null;
  const runs = comparison.policies.flatMap(({ policy }, at) =>
    comparison.runs[at]!.map((figures, repeat): Row => {
      const settings = { policy, simulated, repeat: repeat + 1, seed: seed + repeat, ...options };
      const workloads = figures.workloads.flatMap(({ rate, dominantShare }, index) => [
        [`rate.${scenario.workloads[index]!.name}`, rate],
        [`dominantShare.${scenario.workloads[index]!.name}`, dominantShare],
      ]);
      const fractionOfOptimum = figures.score / comparison.optimum.score;
      return {
        ...settings,
        fractionOfOptimum,
        ...figureCells(figures),
        ...Object.fromEntries(workloads),
        ...neutralCells(figures),
      };
    }),
  );
  const points = (frontier ?? []).map((point): Row => ({ policy: "fea", simulated, ...point }));
  return formatRecords([...runs, ...points]);
}
