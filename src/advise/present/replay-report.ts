import { plural } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { figure, formatReport, table } from "../../report/html.js";
import { linePlot, type Point } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatTable } from "../../report/table.js";
import { type Decision, type Replay, STRATEGIES, type Strategy } from "../replay.js";
import { formatUsd } from "./advice-text.js";

const NAMES: Record<Strategy, string> = {
  optimum: "Optimum",
  advisor: "Advisor",
  advisorWithoutAugmentation: "Without augmentation",
  advisorWithoutRetraining: "Without retraining",
  advisorWithoutEither: "Without either",
  actual: "Actual choices",
  bestFixed: "Best fixed choice",
};

export const DECISION_CSV_COLUMNS: Column<Decision>[] = [
  { title: "run", value: ({ run }) => run },
  ...STRATEGIES.map((strategy) => ({
    title: `${NAMES[strategy]} (USD)`,
    value: ({ costUsd }: Decision) => costUsd[strategy],
  })),
];

function columnsFor({ strategies }: Replay): Column<Replay["strategies"][number]>[] {
  const actualUsd = strategies.find(({ strategy }) => strategy === "actual")!.costUsd;
  return [
    { title: "STRATEGY", value: ({ strategy }) => NAMES[strategy] },
    { title: "MEAN × OPTIMUM", value: ({ costRatio }) => costRatio.toFixed(2) },
    { title: "TOTAL COST", value: ({ costUsd }) => formatUsd(costUsd) },
    { title: "SAVING ON ACTUAL", value: ({ costUsd }) => formatPercent(1 - costUsd / actualUsd) },
  ];
}

function summaryOf({ decisions, warmUpRuns, retrainings, promotions, bestFixed }: Replay): Field[] {
  return [
    ["Replayed", `${plural(decisions.length, "choice")}, after the first ${plural(warmUpRuns, "run")}`],
    ["Retrained", `${plural(retrainings, "time")}, of which ${promotions} validated better`],
    ["Best fixed", `${bestFixed}, in hindsight`],
  ];
}

export function replayText(result: Replay): string {
  return `${formatTable(columnsFor(result), result.strategies)}\n\n${formatFields(summaryOf(result))}`;
}

function excessOf(decisions: readonly Decision[], strategy: Strategy): Point[] {
  let totalUsd = 0;
  return decisions.map(({ run, costUsd }) => {
    totalUsd += costUsd[strategy] - costUsd.optimum;
    return { x: run, y: totalUsd };
  });
}

export function replayReport(result: Replay, sourceName: string): string {
  const plot = linePlot({
    x: { title: "Run in the history" },
    y: { title: "Spent above the optimum (USD)", min: 0 },
    series: STRATEGIES.filter((strategy) => strategy !== "optimum").map((strategy) => ({
      name: NAMES[strategy],
      points: excessOf(result.decisions, strategy),
    })),
  });
  const caption = "A running total. A setup that failed is charged as the job's dearest.";
  return formatReport({
    title: `The advisor replayed on ${sourceName}`,
    settings: summaryOf(result),
    sections: [{ title: "Cost", blocks: [table(columnsFor(result), result.strategies), figure(plot, caption)] }],
  });
}
