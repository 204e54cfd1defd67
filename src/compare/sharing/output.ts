import type { PolicyOptions } from "../../control/policy.js";
import { groupBy, mean, quantile } from "../../model/statistics.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { formatRecords } from "../../report/csv.js";
import { figure, type Report, table } from "../../report/html.js";
import { barPlot, linePlot, type Point } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatTable, inCapitals } from "../../report/table.js";
import type { FleetFigures, HostFigures, SharingResult, SharingSettings } from "./fleet.js";

const PLOTTED_QUANTILES = 100;
/** A mean over fewer hosts than this share of the fleet is mostly noise. */
const LEAST_PLOTTED_SHARE = 0.01;
const MEASURED = "All figures are simulated, and are means over the second half of the run.";

const COLUMNS: Column<FleetFigures>[] = [
  { title: "Policy", value: ({ policy }) => policy, maxWidth: 30, align: "left" },
  { title: "Score", value: ({ score }) => score.toFixed(4) },
  { title: "Of optimum", value: ({ fractionOfOptimum }) => formatPercent(fractionOfOptimum, 1) },
  { title: "Worst 1%", value: ({ lowFractionOfOptimum }) => formatPercent(lowFractionOfOptimum, 1) },
  { title: "Jain", value: ({ jain }) => jain.toFixed(3) },
  { title: "CPU", value: ({ utilization }) => formatPercent(utilization.cpu, 1) },
  { title: "GPU", value: ({ utilization }) => formatPercent(utilization.gpu, 1) },
  { title: "Targets met", value: ({ targetsMet }) => formatPercent(targetsMet, 1) },
];

function settingFields(settings: SharingSettings, result: SharingResult): Field[] {
  const { hosts, load, lifetimeSeconds, durationSeconds, options, seed } = settings;
  return [
    ["Hosts", hosts],
    ["Duration", formatDuration(durationSeconds)],
    [
      "Workloads",
      `${result.workloads} in all, ${load} a GPU at once, each for ${formatDuration(lifetimeSeconds)} on average`,
    ],
    ["Optimum", `${result.optimumScore.toFixed(4)} at beta ${options.beta} and efficiency ${options.efficiency}`],
    ["Seed", String(seed)],
  ];
}

function figuresOf({ policies }: SharingResult): FleetFigures[] {
  return policies.map(({ figures }) => figures);
}

export interface SharingJson
  extends FleetFigures,
    PolicyOptions,
    Pick<SharingSettings, "hosts" | "load" | "lifetimeSeconds" | "durationSeconds" | "seed"> {
  optimum: { score: number };
  workloads: number;
  against: FleetFigures[];
}

export function sharingJson(settings: SharingSettings, result: SharingResult): SharingJson {
  const { hosts, load, lifetimeSeconds, durationSeconds, options, seed } = settings;
  const [first, ...against] = figuresOf(result);
  const { workloads, optimumScore } = result;
  const run = { hosts, load, lifetimeSeconds, durationSeconds, ...options, seed, workloads };
  return { ...first!, optimum: { score: optimumScore }, ...run, against };
}

export function sharingText(settings: SharingSettings, result: SharingResult): string {
  const columns = inCapitals(COLUMNS);
  return [formatFields(settingFields(settings, result)), formatTable(columns, figuresOf(result)), MEASURED].join(
    "\n\n",
  );
}

export function sharingCsv({ policies }: SharingResult): string {
  return formatRecords(policies.flatMap(({ hosts }) => hosts));
}

function distributionOf(hosts: readonly HostFigures[]): Point[] {
  const fractions = hosts.map((host) => host.fractionOfOptimum);
  return Array.from({ length: PLOTTED_QUANTILES }, (_, step) => {
    const x = (step + 0.5) / PLOTTED_QUANTILES;
    return { x, y: quantile(fractions, x) };
  });
}

function meansByCrowding(hosts: readonly HostFigures[]): Point[] {
  return [...groupBy(hosts, (host) => host.workloads)]
    .filter(([, alike]) => alike.length >= LEAST_PLOTTED_SHARE * hosts.length)
    .sort(([a], [b]) => a - b)
    .map(([x, alike]) => ({ x, y: mean(alike.map((host) => host.fractionOfOptimum)) }));
}

export function sharingReport(settings: SharingSettings, result: SharingResult): Report {
  const figures = figuresOf(result);
  const y = { title: "Score, of the optimum", percent: true };
  const seriesOf = (pointsOf: (hosts: readonly HostFigures[]) => Point[]): { name: string; points: Point[] }[] =>
    result.policies.map(({ figures, hosts }) => ({ name: figures.policy, points: pointsOf(hosts) }));
  const use = barPlot({
    categories: ["CPU used", "GPU used", "Targets met"],
    y: { title: "Share", percent: true, max: 1 },
    series: figures.map(({ policy, utilization, targetsMet }) => ({
      name: policy,
      bars: [{ y: utilization.cpu }, { y: utilization.gpu }, { y: targetsMet }],
    })),
  });
  const hostFigures = [
    figure(
      linePlot({ x: { title: "Hosts, from worst to best", percent: true }, y, series: seriesOf(distributionOf) }),
      "Each host's score against the best that its true demands allow. A policy can pass 100% by missing targets.",
    ),
    figure(
      linePlot({ x: { title: "Workloads that the host ran" }, y, series: seriesOf(meansByCrowding) }),
      "The mean score of hosts that were equally crowded.",
    ),
  ];
  return {
    title: "Sharing on many hosts",
    notes: [MEASURED],
    settings: settingFields(settings, result),
    sections: [
      {
        title: "The fleet",
        blocks: [table(COLUMNS, figures), figure(use, "Use of the whole fleet, and targets met.")],
      },
      { title: "Host by host", blocks: hostFigures },
    ],
  };
}
