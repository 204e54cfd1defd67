import { formatCsv } from "../../report/csv.js";
import type { Cell, Column } from "../../report/table.js";
import type { PolicyResult } from "../comparison.js";
import type { RunFigures } from "../metrics.js";
import type { Outcome } from "./outcome.js";

const FIGURES = ["score", "fds", "jain", "totalShare", "targetsMet", "rateVariation", "settlingSeconds"] as const;

type Row = Map<string, Cell>;

export function figureCells(figures: RunFigures | PolicyResult): [string, Cell][] {
  return [
    ...FIGURES.map((key): [string, Cell] => [key, figures[key]]),
    ...Object.entries(figures.utilization).map(([key, value]): [string, Cell] => [`utilization.${key}`, value]),
  ];
}

/** The first row names the columns. */
export function formatRows(rows: readonly Row[]): string {
  const columns = [...rows[0]!.keys()].map((title): Column<Row> => ({ title, value: (row) => row.get(title) }));
  return formatCsv(columns, rows);
}

/** A row for each run, and then one for each point of a sweep, which has no repeat. */
export function csvOf({ experiment, comparison, frontier, prediction }: Outcome): string {
  const { scenario, options, seed } = experiment;
  const runs = comparison.policies.flatMap(({ policy }, at) =>
    comparison.runs[at]!.map((figures, repeat): Row => {
      const settings = { policy, simulated: prediction === null, repeat: repeat + 1, seed: seed + repeat, ...options };
      const workloads = figures.workloads.flatMap(({ rate, dominantShare }, index): [string, Cell][] => [
        [`rate.${scenario.workloads[index]!.name}`, rate],
        [`dominantShare.${scenario.workloads[index]!.name}`, dominantShare],
      ]);
      const best: [string, Cell] = ["fractionOfOptimum", figures.score / comparison.optimum.score];
      return new Map([...Object.entries(settings), best, ...figureCells(figures), ...workloads]);
    }),
  );
  const points = (frontier ?? []).map(
    (point): Row => new Map(Object.entries({ policy: "fea", simulated: prediction === null, ...point })),
  );
  return formatRows([...runs, ...points]);
}
