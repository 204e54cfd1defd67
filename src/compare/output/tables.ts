import { CPU } from "../../model/resources.js";
import { mean } from "../../model/statistics.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { type Interval, meanInterval } from "../../report/interval.js";
import { type Column, formatNumber } from "../../report/table.js";
import type { PolicyResult, WorkloadResult } from "../comparison.js";
import type { FrontierPoint } from "../frontier.js";
import type { ScenarioWorkload } from "../scenario.js";
import type { SurveyRow } from "../survey.js";
import type { Outcome } from "./outcome.js";

type Format = (value: number) => string;

const fixed =
  (decimals: number): Format =>
  (value) =>
    value.toFixed(decimals);
const percent =
  (decimals: number): Format =>
  (value) =>
    formatPercent(value, decimals);

function shown(value: number, format: Format): string | null {
  return Number.isFinite(value) ? format(value) : null;
}

function formatGain(gain: number): string | null {
  if (gain === Infinity) return "unbounded";
  return shown(gain, (value) => `${value < -0.0005 ? "-" : "+"}${formatPercent(Math.abs(value), 1)}`);
}

/** A margin too small to show is left out. */
function withMargin(
  title: string,
  intervalOf: (row: PolicyResult) => Interval,
  format: Format,
  formatMean: (mean: number) => string | null = (mean) => shown(mean, format),
): Column<PolicyResult> {
  return {
    title,
    align: "right",
    value(row): string | null {
      const { mean, margin } = intervalOf(row);
      const isShown = Number.isFinite(margin) && format(margin) !== format(0);
      return isShown ? `${formatMean(mean)} ± ${format(margin)}` : formatMean(mean);
    },
  };
}

const POLICY_COLUMN: Column<PolicyResult> = { title: "Policy", value: (row) => row.policy };

/** What FEA aims at. */
export const FAIRNESS_COLUMNS: Column<PolicyResult>[] = [
  POLICY_COLUMN,
  withMargin("Score", (row) => row.intervals.score, fixed(4)),
  { title: "Of best", align: "right", value: (row) => shown(row.fractionOfOptimum, percent(1)) },
  withMargin("FDS", (row) => row.intervals.fds, fixed(2)),
  withMargin("Jain", (row) => row.intervals.jain, fixed(3)),
  withMargin("FEA's gain", (row) => row.intervals.feaGain, percent(1), formatGain),
];

/** What vGASA aims at. */
export function serviceColumns({ experiment: { scenario }, comparison }: Outcome): Column<PolicyResult>[] {
  const useOf = (row: PolicyResult, ofCpu: boolean): Interval =>
    meanInterval(
      comparison.runs[comparison.policies.indexOf(row)]!.map(({ utilization }) =>
        mean(Object.entries(utilization).flatMap(([resource, used]) => ((resource === CPU) === ofCpu ? [used] : []))),
      ),
    );
  const hasTargets = scenario.workloads.some(({ terms }) => terms.targetRate !== null);
  return [
    POLICY_COLUMN,
    withMargin("CPU busy", (row) => useOf(row, true), percent(0)),
    ...(scenario.gpus > 0 ? [withMargin("GPU busy", (row) => useOf(row, false), percent(0))] : []),
    ...(hasTargets ? [withMargin("Targets met", (row) => row.intervals.targetsMet, percent(0))] : []),
    withMargin("Jitter", (row) => row.intervals.rateVariation, percent(1)),
    withMargin(
      "Settles in",
      (row) => row.intervals.settlingSeconds,
      (seconds) => `${seconds.toFixed(1)}s`,
    ),
  ];
}

/** Rows are indexes of workloads. There is a column for the best allocation, and one for each policy. */
export function workloadColumns(
  { experiment, comparison }: Outcome,
  figure: "rate" | "dominantShare",
): Column<number>[] {
  const { workloads } = experiment.scenario;
  const format = figure === "rate" ? (rate: number) => formatNumber(Number(rate.toPrecision(3))) : percent(1);
  const column = (title: string, results: readonly WorkloadResult[]): Column<number> => ({
    title,
    align: "right",
    value: (at) => shown(results[at]![figure], format),
  });
  const target: Column<number> = { title: "target", align: "right", value: (at) => workloads[at]!.terms.targetRate };
  return [
    {
      title: figure === "rate" ? "Rate a second" : "Dominant share",
      value: (at) => workloads[at]!.name,
      align: "left",
      maxWidth: 30,
    },
    ...(figure === "rate" ? [target] : []),
    column("best", comparison.optimum.workloads),
    ...comparison.policies.map((result) => column(result.policy, result.workloads)),
  ];
}

/** A live run's dominant shares, each with the simulator's beside it. */
export function predictionColumns(
  { experiment, comparison }: Outcome,
  prediction: readonly PolicyResult[],
): Column<number>[] {
  const share = (result: PolicyResult, at: number): string =>
    shown(result.workloads[at]!.dominantShare, percent(1)) ?? "-";
  return [
    {
      title: "Dominant share (simulated)",
      value: (at) => experiment.scenario.workloads[at]!.name,
      align: "left",
      maxWidth: 30,
    },
    ...comparison.policies.map(
      (result, index): Column<number> => ({
        title: result.policy,
        align: "right",
        value: (at) => `${share(result, at)} (${share(prediction[index]!, at)})`,
      }),
    ),
  ];
}

function cost(seconds: number): string | null {
  return seconds > 0 ? formatDuration(seconds) : null;
}

export const SCENARIO_COLUMNS: Column<ScenarioWorkload>[] = [
  { title: "Workload", value: (row) => row.name, align: "left", maxWidth: 30 },
  { title: "CPU a unit", value: (row) => cost(row.phases[0]!.model.cpuSeconds), align: "right" },
  { title: "GPU a unit", value: (row) => cost(row.phases[0]!.model.gpuSeconds), align: "right" },
  { title: "Threads", value: (row) => row.phases[0]!.model.threads ?? 1 },
  { title: "Processes", value: (row) => row.phases[0]!.model.processes ?? 1 },
  { title: "Max rate", value: (row) => row.phases[0]!.model.maxRate },
  { title: "Weight", value: (row) => row.terms.weight },
  { title: "User", value: (row) => row.terms.group, maxWidth: 20 },
];

export const FRONTIER_COLUMNS: Column<FrontierPoint>[] = [
  { title: "Beta", value: (row) => row.beta },
  { title: "Efficiency", value: (row) => row.efficiency },
  { title: "Jain", value: (row) => shown(row.jain, fixed(3)) },
  { title: "Total share", value: (row) => shown(row.totalShare, fixed(3)) },
  { title: "Of best", value: (row) => shown(row.fractionOfOptimum, percent(1)) },
  { title: "Targets", value: (row) => formatPercent(row.targetsMet) },
];

function gainRange({ feaGain, feaGainLow, feaGainHigh }: SurveyRow): string | null {
  return Number.isNaN(feaGain) ? null : `${formatGain(feaGainLow)} to ${formatGain(feaGainHigh)}`;
}

export const SURVEY_COLUMNS: Column<SurveyRow>[] = [
  { title: "Policy", value: (row) => row.policy },
  { title: "Of best, median", value: (row) => formatPercent(row.medianFractionOfOptimum, 1) },
  { title: "Worst", value: (row) => formatPercent(row.worstFractionOfOptimum, 1) },
  { title: "Targets", value: (row) => formatPercent(row.targetsMet, 1) },
  { title: "FEA's gain, median", value: (row) => formatGain(row.feaGain), align: "right" },
  { title: "Quartiles", value: gainRange, align: "right" },
  { title: "Beats FEA in", value: (row) => shown(row.feaLosses, percent(1)), align: "right" },
];

/** Rows are the survey's rows for one number of workloads. */
export function gainColumns(baselines: readonly string[]): Column<SurveyRow[]>[] {
  return [
    { title: "Workloads", value: (rows) => rows[0]!.workloadCount },
    { title: "Mixes", value: (rows) => rows[0]!.mixes },
    ...baselines.map(
      (policy): Column<SurveyRow[]> => ({
        title: `over ${policy}`,
        align: "right",
        value: (rows) => formatGain(rows.find((row) => row.policy === policy)!.feaGain),
      }),
    ),
  ];
}
