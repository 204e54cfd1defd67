import { plural } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { figure, formatReport, table } from "../../report/html.js";
import { linePlot, type Point } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatTable } from "../../report/table.js";
import type { NewJobStrategy, NewJobs } from "../new-jobs.js";
import { type AdviceReplay, type Decision, STRATEGIES, type Strategy } from "../replay.js";
import { formatUsd } from "./advice-text.js";

const NAMES: Record<Strategy | NewJobStrategy, string> = {
  optimum: "Optimum",
  advisor: "Advisor",
  advisorWithoutAugmentation: "Without augmentation",
  advisorWithoutRetraining: "Without retraining",
  advisorWithoutEither: "Without either",
  actual: "Actual choices",
  bestFixed: "Best fixed choice",
  nearestNeighbour: "Nearest neighbour",
  randomTrials: "Best of random trials",
};

export const DECISION_CSV_COLUMNS: Column<Decision>[] = [
  { title: "run", value: ({ run }) => run },
  ...STRATEGIES.map((strategy) => ({
    title: `${NAMES[strategy]} (USD)`,
    value: ({ costUsd }: Decision) => costUsd[strategy],
  })),
];

function columnsFor({ strategies }: AdviceReplay): Column<AdviceReplay["strategies"][number]>[] {
  const actualUsd = strategies.find(({ strategy }) => strategy === "actual")!.costUsd;
  return [
    { title: "STRATEGY", value: ({ strategy }) => NAMES[strategy] },
    { title: "MEAN × OPTIMUM", value: ({ costRatio }) => costRatio.toFixed(2) },
    { title: "TOTAL COST", value: ({ costUsd }) => formatUsd(costUsd) },
    { title: "SAVING ON ACTUAL", value: ({ costUsd }) => formatPercent(1 - costUsd / actualUsd) },
  ];
}

function summaryOf({ decisions, warmUpRuns, retrainings, promotions, bestFixed }: AdviceReplay): Field[] {
  return [
    ["Replayed", `${plural(decisions.length, "choice")}, after the first ${plural(warmUpRuns, "run")}`],
    ["Retrained", `${plural(retrainings, "time")}, of which ${promotions} validated better`],
    ["Best fixed", `${bestFixed}, in hindsight`],
  ];
}

/** All that `evaluate` found. `newJobs` is null where the history has no job that could be held out. */
export interface Evaluation extends AdviceReplay {
  newJobs: NewJobs | null;
}

function newJobColumns({ trials }: NewJobs): Column<NewJobs["strategies"][number]>[] {
  return [
    { title: "STRATEGY", value: ({ strategy }) => NAMES[strategy] },
    { title: "NO TRIALS", value: ({ firstChoiceRatio }) => firstChoiceRatio.toFixed(2) },
    { title: `AFTER ${trials}`, value: ({ choiceRatio }) => choiceRatio.toFixed(2) },
    { title: "TRIALS CHARGED", value: ({ totalRatio }) => totalRatio.toFixed(2) },
  ];
}

function describeNewJobs({ jobs, trials, reruns, firstCoverage, coverage }: NewJobs): string[] {
  const after = coverage === null ? "" : `, and ${formatPercent(coverage)} after them`;
  return [
    `${plural(jobs, "job")} held out as new, as cost over the cheapest setup. The last column is for ${plural(trials, "trial")} and then ${plural(reruns, "run")}.`,
    `The advisor's 80% intervals held ${formatPercent(firstCoverage)} of their runs before the trials${after}.`,
  ];
}

export function replayText(result: Evaluation): string {
  const { newJobs } = result;
  const ofNewJobs = newJobs
    ? [formatTable(newJobColumns(newJobs), newJobs.strategies), describeNewJobs(newJobs).join("\n")]
    : [];
  return [formatTable(columnsFor(result), result.strategies), formatFields(summaryOf(result)), ...ofNewJobs].join(
    "\n\n",
  );
}

function excessOf(decisions: readonly Decision[], strategy: Strategy): Point[] {
  let totalUsd = 0;
  return decisions.map(({ run, costUsd }) => {
    totalUsd += costUsd[strategy] - costUsd.optimum;
    return { x: run, y: totalUsd };
  });
}

export function replayReport(result: Evaluation, sourceName: string): string {
  const { newJobs } = result;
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
    sections: [
      { title: "Cost", blocks: [table(columnsFor(result), result.strategies), figure(plot, caption)] },
      ...(newJobs
        ? [
            {
              title: "New jobs",
              blocks: [table(newJobColumns(newJobs), newJobs.strategies, describeNewJobs(newJobs).join(" "))],
            },
          ]
        : []),
    ],
  });
}
