import { groupBy, mean } from "../../model/statistics.js";
import { formatDuration, formatPercent, HOUR_SECONDS } from "../../model/units.js";
import { formatRecords } from "../../report/csv.js";
import { type Block, figure, type Report, type Section, table } from "../../report/html.js";
import { type Axis, linePlot, scatterPlot } from "../../report/plot.js";
import { type Cell, type Column, type Field, formatFields, formatNumber, formatTable } from "../../report/table.js";
import { type LearnedTable, Learner } from "../../schedule/consolidation/learner.js";
import { PERIOD_SECONDS } from "./load.js";
import type { Period } from "./results.js";
import type { ConsolidationResult, ConsolidationSettings } from "./simulation.js";

export interface ConsolidationOutcome {
  /** Names the trace or the generated pattern. */
  source: string;
  settings: ConsolidationSettings;
  /** The chosen policy's, then those of any that it was run against. */
  results: readonly ConsolidationResult[];
}

type Measure = readonly [label: string, valueOf: (result: ConsolidationResult) => Cell];

const SIMULATED = "All figures are simulated.";
const PLOTTED_SPREADS = [0.03, 0.05, 0.07, 0.095, 0.13, 0.17];
const PLOTTED_TRENDS = [-0.08, 0, 0.08];
const MOST_PLOTTED_POINTS = 96;

const percentOf = (fraction: number): string => `${formatNumber(100 * fraction)}%`;

/** One that is null for every policy is left out. */
const MEASURES: readonly Measure[] = [
  ["Parameter", (result) => result.parameter],
  ["Energy", (result) => `${result.energyKwh.toFixed(2)} kWh`],
  ["Hosts on, mean", (result) => result.activeHosts.toFixed(1)],
  ["Their utilisation", (result) => formatPercent(result.utilization, 1)],
  ["Host shutdowns", (result) => result.hostShutdowns],
  ["Migrations", (result) => result.migrations],
  ["Time in violation (SLATAH)", (result) => percentOf(result.slatah)],
  ["Work lost to migration (PDM)", (result) => percentOf(result.pdm)],
  ["SLA violation (SLATAH × PDM)", (result) => percentOf(result.slav)],
  ["Unmet demand", (result) => percentOf(result.unmetDemand)],
  ["Messages", (result) => result.messages],
  ["Report to order, mean", ({ decisionDelaySeconds: seconds }) => (seconds ? `${formatNumber(seconds)} s` : null)],
  ["Moves refused as stale", (result) => result.refusedMigrations || null],
  ["Moves between groups", (result) => result.escalations || null],
  ["Rounds skipped while busy", (result) => result.skippedRounds || null],
  ["VMs that CloudSim deletes", (result) => result.endedVms || null],
];

function settingFields({ source, settings }: ConsolidationOutcome): Field[] {
  const { framework, hosts, load, cloudsim, seed, table, frozen } = settings;
  const learner = `${table ? "starts from a saved model" : "starts untrained"}${frozen ? ", and is frozen" : ""}`;
  return [
    ["Load", `${source}, for ${formatDuration(load.sampleCount * PERIOD_SECONDS)}`],
    ["Hosts", hosts],
    ["VMs", load.vmCount],
    ["Model", cloudsim ? "CloudSim's conventions" : "physical"],
    ["Framework", framework],
    ["Learner", settings.policy === "rl" ? learner : undefined],
    ["Seed", String(seed)],
  ];
}

function measureTable({ results }: ConsolidationOutcome): [Column<Measure>[], Measure[]] {
  const columns = results.map(
    (result): Column<Measure> => ({ title: result.policy, value: ([, read]) => read(result), align: "right" }),
  );
  return [
    [{ title: "Policy", value: ([label]) => label }, ...columns],
    MEASURES.filter(([, read]) => results.some((result) => read(result) !== null)),
  ];
}

type PolicyFigures = Omit<ConsolidationResult, "periods" | "table">;

export interface ConsolidationJson
  extends PolicyFigures,
    Pick<ConsolidationSettings, "framework" | "hosts" | "cloudsim" | "seed"> {
  vms: number;
  durationSeconds: number;
  against: PolicyFigures[];
}

export function consolidationJson({ settings, results }: ConsolidationOutcome): ConsolidationJson {
  const { framework, hosts, load, cloudsim, seed } = settings;
  const [first, ...against] = results.map(({ periods: _periods, table: _table, ...figures }) => figures);
  const durationSeconds = load.sampleCount * PERIOD_SECONDS;
  return { ...first!, framework, hosts, vms: load.vmCount, durationSeconds, cloudsim, seed, against };
}

export function consolidationText(outcome: ConsolidationOutcome): string {
  return [formatFields(settingFields(outcome)), formatTable(...measureTable(outcome)), SIMULATED].join("\n\n");
}

export function consolidationCsv({ results }: ConsolidationOutcome): string {
  return formatRecords(results.flatMap(({ policy, periods }) => periods.map((period) => ({ policy, ...period }))));
}

function timeSection({ results }: ConsolidationOutcome): Section {
  const span = Math.ceil(results[0]!.periods.length / MOST_PLOTTED_POINTS);
  const plot = (key: keyof Period, y: Axis, caption: string): Block => {
    const series = results.map(({ policy, periods }) => ({
      name: results.length > 1 ? policy : "",
      points: [...groupBy(periods.keys(), (at) => Math.floor(at / span)).values()].map((spanned) => ({
        x: periods[spanned[0]!]!.startSeconds / HOUR_SECONDS,
        y: mean(spanned.map((at) => periods[at]![key])),
      })),
    }));
    return figure(linePlot({ x: { title: "Time (hours)" }, y: { min: 0, ...y }, series }), caption);
  };
  return {
    title: `Over time, in means of ${formatDuration(span * PERIOD_SECONDS)}`,
    blocks: [
      plot("activeHosts", { title: "Hosts on" }, "The hosts that were switched on."),
      plot(
        "utilization",
        { title: "Utilisation", percent: true },
        "Demand over the capacity of the hosts that were on.",
      ),
      plot(
        "slatah",
        { title: "Time in violation", percent: true },
        "The share of the hosts' running time in which they could not serve all demand.",
      ),
      plot(
        "migrations",
        { title: "Migrations in five minutes" },
        "Migrations. The peak at the start gathers the VMs from their first placement.",
      ),
    ],
  };
}

function tradeOffFigure({ results }: ConsolidationOutcome): Block {
  const series = results.map(({ policy, energyKwh, unmetDemand }) => ({
    name: "",
    points: [{ x: energyKwh, y: unmetDemand, label: policy }],
  }));
  const y = { title: "Unmet demand", percent: true, min: 0 };
  return figure(
    scatterPlot({ x: { title: "Energy (kWh)" }, y, series }),
    "Each policy's unmet demand against its energy. Lower and further left is better.",
  );
}

function learntSection(learnt: LearnedTable): Section {
  const learner = new Learner(learnt);
  const series = PLOTTED_TRENDS.map((trend) => ({
    name: trend === 0 ? "At its mean" : `${formatPercent(Math.abs(trend))} ${trend > 0 ? "above" : "below"} its mean`,
    points: PLOTTED_SPREADS.map((spread) => ({ x: spread, y: learner.fillLimit({ load: 0, trend, spread }) })),
  }));
  const x = { title: "Standard deviation of the host's load", percent: true };
  const plot = linePlot({ x, y: { title: "Filled up to", percent: true, max: 1 }, series });
  const caption = "How full the learner would make a host by the end, by how its load has varied and where it is now.";
  return { title: "What was learnt", blocks: [figure(plot, caption)] };
}

export function consolidationReport(outcome: ConsolidationOutcome): Report {
  const { results } = outcome;
  const tradeOff = results.length > 1 ? [tradeOffFigure(outcome)] : [];
  return {
    title: "Consolidation",
    notes: [SIMULATED],
    settings: settingFields(outcome),
    sections: [
      { title: "Results", blocks: [table(...measureTable(outcome)), ...tradeOff] },
      timeSection(outcome),
      ...results.flatMap((result) => (result.table ? [learntSection(result.table)] : [])),
    ],
  };
}
