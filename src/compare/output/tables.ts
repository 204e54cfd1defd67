import { CPU } from "../../model/resources.js";
import { mean } from "../../model/statistics.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { formatInterval, type Interval, type IntervalFormat, meanInterval } from "../../report/interval.js";
import { type Column, formatNumber } from "../../report/table.js";
import type { NeutralMeasure, PolicyResult, WorkloadResult } from "../comparison.js";
import type { FrontierPoint } from "../frontier.js";
import type { ScenarioWorkload } from "../scenario.js";
import type { CompareOutcome } from "./outcome.js";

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

export function formatGain(gain: number): string | null {
  if (gain === Infinity) return "unbounded";
  return shown(gain, (value) => `${value < -0.0005 ? "-" : "+"}${formatPercent(Math.abs(value), 1)}`);
}

const FRACTION: IntervalFormat = { min: 0, max: 1 };
const AMOUNT: IntervalFormat = { min: 0 };

function withMargin<Row = PolicyResult>(
  title: string,
  intervalOf: (row: Row) => Interval,
  format: Format,
  options: IntervalFormat,
): Column<Row> {
  return { title, align: "right", value: (row) => formatInterval(intervalOf(row), format, options) };
}

interface NeutralRow {
  policy: string;
  intervals: Record<NeutralMeasure, Interval>;
}

const seconds: Format = (value) => `${value.toFixed(1)}s`;
const NEUTRAL_COLUMNS: Array<[key: NeutralMeasure, title: string, format: Format, options: IntervalFormat]> = [
  ["throughput", "Throughput", fixed(2), AMOUNT],
  ["worstSlowdown", "Worst slowdown", fixed(1), { min: 1 }],
  ["sharingIncentive", "Sharing incentive", percent(0), FRACTION],
  ["envy", "Envy", percent(0), FRACTION],
  ["frameSecondsP99", "Frame p99", (value) => `${(1000 * value).toFixed(0)}ms`, AMOUNT],
  ["meanCompletionSeconds", "Mean completion", seconds, AMOUNT],
];

/** What no policy aims at. A measure that no row has is left out. */
export function neutralColumns(rows: readonly NeutralRow[]): Column<NeutralRow>[] {
  return [
    { title: "Policy", value: (row) => row.policy },
    ...NEUTRAL_COLUMNS.filter(([key]) => rows.some((row) => !Number.isNaN(row.intervals[key].mean))).map(
      ([key, title, format, options]) => withMargin<NeutralRow>(title, (row) => row.intervals[key], format, options),
    ),
  ];
}

const POLICY_COLUMN: Column<PolicyResult> = { title: "Policy", value: (row) => row.policy };

/** What FEA aims at. */
export const FAIRNESS_COLUMNS: Column<PolicyResult>[] = [
  POLICY_COLUMN,
  withMargin("Score", (row) => row.intervals.score, fixed(4), AMOUNT),
  { title: "Of best", align: "right", value: (row) => shown(row.fractionOfOptimum, percent(1)) },
  withMargin("FDS", (row) => row.intervals.fds, fixed(2), {}),
  withMargin("Jain", (row) => row.intervals.jain, fixed(3), FRACTION),
  withMargin("FEA's gain", (row) => row.intervals.feaGain, percent(1), { min: -1, formatValue: formatGain }),
];

/** What vGASA aims at. */
export function serviceColumns({ experiment: { scenario }, comparison }: CompareOutcome): Column<PolicyResult>[] {
  const useOf = (row: PolicyResult, ofCpu: boolean): Interval =>
    meanInterval(
      comparison.runs[comparison.policies.indexOf(row)]!.map(({ utilization }) =>
        mean(Object.entries(utilization).flatMap(([resource, used]) => ((resource === CPU) === ofCpu ? [used] : []))),
      ),
    );
  const hasTargets = scenario.workloads.some(({ terms }) => terms.targetRate !== null);
  return [
    POLICY_COLUMN,
    withMargin("CPU busy", (row) => useOf(row, true), percent(0), FRACTION),
    ...(scenario.gpus > 0 ? [withMargin("GPU busy", (row) => useOf(row, false), percent(0), FRACTION)] : []),
    ...(hasTargets ? [withMargin("Targets met", (row) => row.intervals.targetsMet, percent(0), FRACTION)] : []),
    withMargin("Jitter", (row) => row.intervals.rateVariation, percent(1), AMOUNT),
    withMargin("Settles in", (row) => row.intervals.settlingSeconds, seconds, AMOUNT),
  ];
}

/** Rows are indexes of workloads. There is a column for the best allocation, and one for each policy. */
export function workloadColumns(
  { experiment, comparison }: CompareOutcome,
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
  { experiment, comparison }: CompareOutcome,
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

function cost(unitSeconds: number): string | null {
  return unitSeconds > 0 ? formatDuration(unitSeconds) : null;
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
