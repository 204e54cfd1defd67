import { formatDuration, formatPercent, HOUR_SECONDS } from "../../model/units.js";
import { formatCsv } from "../../report/csv.js";
import { type Block, figure, paragraph, type Report, type Section, table } from "../../report/html.js";
import { type Axis, linePlot } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatNumber } from "../../report/table.js";
import { type LearnedTable, Learner } from "../../schedule/consolidation/learner.js";
import { PARAMETERS } from "./policies.js";
import type { Period } from "./results.js";
import type { ConsolidationResult, ConsolidationSettings } from "./simulation.js";

const PLOTTED_SPREADS = [0.03, 0.05, 0.07, 0.095, 0.13, 0.17];
const PLOTTED_TRENDS = [-0.08, 0, 0.08];

function percentOf(fraction: number): string {
  return `${formatNumber(100 * fraction)}%`;
}

/** `source` names the trace or the generated pattern. */
export function settingFields(settings: ConsolidationSettings, result: ConsolidationResult, source: string): Field[] {
  const { policy, framework, hosts, load, cloudsim, seed } = settings;
  const parameter = policy === "none" ? "" : `, with ${result.parameter} as ${PARAMETERS[policy].meaning}`;
  return [
    ["Load", `${source}, ${formatDuration(result.durationSeconds)}`],
    ["Hosts", hosts],
    ["VMs", cloudsim ? `${formatNumber(load.vmCount)}, and ${formatNumber(result.vmsAtEnd)} at the end` : load.vmCount],
    ["Policy", `${policy}${parameter}${settings.table ? ", from a saved model" : ""}`],
    ["Framework", policy === "none" ? undefined : framework],
    ["Model", cloudsim ? "CloudSim's conventions" : "physical"],
    ["Seed", String(seed)],
  ];
}

function resultFields(result: ConsolidationResult): Field[] {
  const unlessZero = (count: number): number | undefined => count || undefined;
  return [
    ["Energy", `${result.energyKwh.toFixed(2)} kWh`],
    ["Hosts on, mean", Number(result.activeHosts.toFixed(1))],
    ["Their utilisation", formatPercent(result.utilization, 1)],
    ["Host shutdowns", result.hostShutdowns],
    ["Migrations", result.migrations],
    ["Time in violation (SLATAH)", percentOf(result.slatah)],
    ["Work lost to migration (PDM)", percentOf(result.pdm)],
    ["SLA violation (SLATAH × PDM)", percentOf(result.slav)],
    ["Unmet demand", percentOf(result.unmetDemand)],
    ["Messages", result.messages],
    [
      "Report to order, mean",
      result.decisionDelaySeconds ? `${formatNumber(result.decisionDelaySeconds)} s` : undefined,
    ],
    ["Moves refused as stale", unlessZero(result.refusedMigrations)],
    ["Moves between groups", unlessZero(result.escalations)],
    ["Rounds skipped while busy", unlessZero(result.skippedRounds)],
  ];
}

export function consolidationText(settings: readonly Field[], result: ConsolidationResult): string {
  return `${formatFields(settings)}\n\nSimulated results\n${formatFields(resultFields(result))}`;
}

export function consolidationCsv({ periods }: ConsolidationResult): string {
  const keys = Object.keys(periods[0]!) as (keyof Period)[];
  return formatCsv(
    keys.map((key): Column<Period> => ({ title: key, value: (period) => period[key] })),
    periods,
  );
}

function timePlot(periods: readonly Period[], y: Axis, keysByName: Record<string, keyof Period>): string {
  const series = Object.entries(keysByName).map(([name, key]) => ({
    name,
    points: periods.map((period) => ({ x: period.startSeconds / HOUR_SECONDS, y: period[key] })),
  }));
  return linePlot({ x: { title: "Time (hours)" }, y, series });
}

function timeFigures(periods: readonly Period[]): Block[] {
  const percent = { percent: true, min: 0 };
  return [
    figure(timePlot(periods, { title: "Hosts on", min: 0 }, { "": "activeHosts" }), "Hosts that were switched on."),
    figure(
      timePlot(periods, { title: "Utilisation", ...percent }, { "": "utilization" }),
      "Demand over the capacity of the hosts that were on.",
    ),
    figure(
      timePlot(
        periods,
        { title: "Share", ...percent },
        { "Time in violation": "slatah", "Unmet demand": "unmetDemand" },
      ),
      "The share of the hosts' time in violation, and the share of demand that was not served.",
    ),
    figure(
      timePlot(periods, { title: "Migrations", min: 0 }, { "": "migrations" }),
      "Migrations ordered in each five minutes. The first ones gather the VMs from where they started.",
    ),
  ];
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

export function consolidationReport(settings: readonly Field[], result: ConsolidationResult): Report {
  const columns: Column<Field>[] = [
    { title: "Measure", value: ([label]) => label },
    { title: "Value", value: ([, value]) => value, align: "right" },
  ];
  const rows = resultFields(result).filter(([, value]) => value !== undefined);
  return {
    title: "Consolidation",
    notes: ["All figures are simulated."],
    settings,
    sections: [
      { title: "Results", blocks: [table(columns, rows)] },
      {
        title: "Over time",
        blocks: [paragraph("Each point covers five minutes."), ...timeFigures(result.periods)],
      },
      ...(result.table ? [learntSection(result.table)] : []),
    ],
  };
}
