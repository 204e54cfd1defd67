import type { Convergence } from "../../allocate/convergence.js";
import { type Block, figure, formatReport, paragraph, type Section, table } from "../../report/html.js";
import { barPlot, linePlot, type Point } from "../../report/plot.js";
import { WORK_SECONDS } from "../completion.js";
import type { FrontierPoint } from "../frontier.js";
import { frontierPlot, tradeOffPlot } from "./frontier-plot.js";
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

/** More lines or groups of bars than this cannot be told apart. */
const MOST_PLOTTED_WORKLOADS = 10;

export const SIMULATED_NOTE: string =
  "These figures are simulated: the production control loop ran on a model of the machine, with noisy, delayed measurements.";
export const RECONSTRUCTED_NOTE: string =
  "FEA and the vGASA variants are Fairwarp's reconstructions from the papers' abstracts, not the authors' code.";

/** Errors below this are rounding, and would stretch the plot. */
const LEAST_PLOTTED_ERROR = 1e-9;

const DEFINITIONS = [
  `Throughput is the sum over workloads of rate over rate alone, and the worst slowdown is the largest rate alone over rate. Sharing incentive is the fraction of users who could not run 2% faster on their weight's part of every resource, and envy the fraction who could on another user's resources, scaled by weight. The frame time is the 99th percentile for the worst workload with a target, from means over a quarter of a second. Completion times come from a run of their own, in which each workload with no target leaves once it has done what it would do alone in ${WORK_SECONDS} s.`,
  "A workload's dominant share is the largest fraction that it gets of any one resource. The score is the power mean, with exponent 1 − beta, of dominant shares over weights, times a term for their total when efficiency is above 0. It rises and falls with FDS, and unlike FDS it is positive and scales with the shares.",
  "The best score is the highest that keeps every target, given the true demands, so a policy that misses a target can pass it. A target is met at 98% of its rate. Jain's index is of dominant shares over weights, without the workloads that have less only because they want no more.",
  "Jitter is the standard deviation of a workload's rate from second to second over its mean, averaged over workloads. A run has settled once every share holds within 5% of its final value for 2 s, and within 10% in each half second of them; the figure is the longest over the start and every later change. All other figures are means over the second half of the run, and intervals are 95% t-intervals over the repeats.",
];

export function htmlOf(outcome: CompareOutcome): string {
  const { experiment, prediction, frontier, convergence, notes } = outcome;
  const { scenario, options } = experiment;
  const measurement = prediction
    ? []
    : ([
        ["Measurement noise", scenario.noise],
        ["Measurement delay, seconds", scenario.delaySeconds],
      ] as const);
  return formatReport({
    title: `Allocation policies compared on ${scenario.name}`,
    notes: [...(prediction ? [] : [SIMULATED_NOTE]), RECONSTRUCTED_NOTE, ...notes],
    plotLabel: prediction ? "Measured live" : "Simulated",
    settings: [["Run", headingOf(outcome)], ["Beta", options.beta], ["Efficiency", options.efficiency], ...measurement],
    sections: [
      scoreSection(outcome),
      workloadSection(outcome),
      ...(frontier ? [frontierSection(outcome, frontier)] : []),
      ...(convergence ? [convergenceSection(convergence)] : []),
      timeSection(outcome),
      { title: "Scenario", blocks: [table(SCENARIO_COLUMNS, scenario.workloads, "Each workload as it starts.")] },
      { title: "Definitions", blocks: DEFINITIONS.map(paragraph) },
    ],
  });
}

function captionOf({ prediction }: CompareOutcome, text: string): string {
  return `${text} ${prediction ? "Measured live." : "Simulated."}`;
}

function scoreSection(outcome: CompareOutcome): Section {
  const { policies, optimum } = outcome.comparison;
  const withIntervals = outcome.experiment.repeats > 1 ? ", with its 95% interval over the repeats" : "";
  const { prediction } = outcome;
  const categories = policies.map(({ policy }) => policy);
  const scores = barPlot({
    categories,
    y: { title: "Score" },
    series: [{ name: "", bars: policies.map(({ intervals: { score } }) => ({ ...score, y: score.mean })) }],
    references: [{ y: optimum.score, label: "best that keeps the targets" }],
  });
  const utilization = barPlot({
    categories,
    y: { title: "Utilisation", percent: true, max: 1 },
    series: Object.keys(policies[0]!.utilization).map((resource) => ({
      name: resource,
      bars: policies.map((result) => ({ y: result.utilization[resource]! })),
    })),
  });
  return {
    title: "Policies",
    blocks: [
      table(neutralColumns(policies), policies, "What no policy aims at."),
      ...(prediction ? [table(neutralColumns(prediction), prediction, "The same, as simulated.")] : []),
      table(FAIRNESS_COLUMNS, policies, "What FEA aims at."),
      table(serviceColumns(outcome), policies, "What vGASA aims at."),
      figure(
        tradeOffPlot(policies),
        captionOf(outcome, "Throughput against the worst slowdown. Lower right is better."),
      ),
      figure(scores, captionOf(outcome, `Each policy's score${withIntervals}.`)),
      figure(utilization, captionOf(outcome, "How busy each policy keeps each resource.")),
    ],
  };
}

function workloadSection(outcome: CompareOutcome): Section {
  const { comparison, experiment, prediction } = outcome;
  const indexes = [...experiment.scenario.workloads.keys()];
  const plotted = indexes.slice(0, MOST_PLOTTED_WORKLOADS);
  const shares = barPlot({
    categories: plotted.map((at) => experiment.scenario.workloads[at]!.name),
    y: { title: "Dominant share", percent: true },
    series: [...comparison.policies, { policy: "best", ...comparison.optimum }].map(({ policy, workloads }) => ({
      name: policy,
      bars: plotted.map((at) => ({ y: workloads[at]!.dominantShare })),
    })),
  });
  return {
    title: "Workloads",
    blocks: [
      figure(shares, captionOf(outcome, `The dominant share of ${whichWorkloads(outcome)} under each policy.`)),
      table(workloadColumns(outcome, "rate"), indexes),
      table(prediction ? predictionColumns(outcome, prediction) : workloadColumns(outcome, "dominantShare"), indexes),
    ],
  };
}

function whichWorkloads({ experiment }: CompareOutcome): string {
  const isCut = experiment.scenario.workloads.length > MOST_PLOTTED_WORKLOADS;
  return isCut ? `the first ${MOST_PLOTTED_WORKLOADS} workloads` : "each workload";
}

function frontierSection(outcome: CompareOutcome, frontier: readonly FrontierPoint[]): Section {
  const plot = frontierPlot(frontier, outcome.comparison.policies);
  const caption =
    "The fairness-efficiency frontier that FEA traces as beta varies, and the other policies. Those that coincide share a mark.";
  return { title: "Frontier", blocks: [figure(plot, captionOf(outcome, caption)), table(FRONTIER_COLUMNS, frontier)] };
}

function convergenceSection({ newton, subgradient }: Convergence): Section {
  const pointsOf = (errors: number[]): Point[] =>
    errors.map((error, at) => ({ x: at + 1, y: Math.max(LEAST_PLOTTED_ERROR, error) }));
  const plot = linePlot({
    x: { title: "Steps from a cold start", min: 0 },
    y: { title: "Largest relative error in a share", log: true },
    series: [
      { name: "fea (subgradient, then Newton)", points: pointsOf(newton) },
      { name: "fea-subgradient", points: pointsOf(subgradient) },
    ],
  });
  const caption =
    "Both solvers on the true demands of the last mix, at an efficiency of 0. fea takes all its steps in one turn of " +
    "the loop, and fea-subgradient one in each.";
  return { title: "Convergence", blocks: [figure(plot, caption)] };
}

function timeSection(outcome: CompareOutcome): Section {
  const { timelines, policies } = outcome.comparison;
  const { workloads, durationSeconds } = outcome.experiment.scenario;
  const blocks = timelines.map((timeline, at): Block => {
    const { policy } = policies[at]!;
    const plot = linePlot({
      title: policy,
      x: { title: "Seconds", min: 0, max: durationSeconds },
      y: { title: "Dominant share", percent: true, min: 0, max: 1 },
      series: timeline.slice(0, MOST_PLOTTED_WORKLOADS).map((points, index) => ({
        name: workloads[index]!.name,
        points: points.map(({ atSeconds, dominantShare }) => ({ x: atSeconds, y: Math.min(1, dominantShare) })),
      })),
    });
    return figure(
      plot,
      captionOf(outcome, `The dominant share of ${whichWorkloads(outcome)} in the first run of ${policy}.`),
    );
  });
  return { title: "Over time", blocks };
}
