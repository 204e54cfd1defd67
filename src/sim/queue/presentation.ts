// A study of the queue as JSON, text, CSV and a report.
import { mean } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { formatDuration, formatPercent, formatSize, HOUR_SECONDS, MINUTE_SECONDS } from "../../model/units.js";
import { formatCsv } from "../../report/csv.js";
import { type Block, figure, type Report, table } from "../../report/html.js";
import { formatInterval } from "../../report/interval.js";
import { type Axis, barPlot, linePlot } from "../../report/plot.js";
import { type Column, type Field, formatFields, formatTable, inCapitals } from "../../report/table.js";
import type { UserResult } from "./ledger.js";
import type { QueueScenario } from "./scenario.js";
import { type QueueRun, type QueueSummary, type Summarised, summarizeSeeds } from "./study.js";
import type { JobLog } from "./workload.js";

export interface QueueStudy {
  seed: number;
  workload: JobLog;
  scenario: QueueScenario;
  /** Those of the first seed, and those of every seed if there are more. */
  runs: readonly QueueRun[];
  bySeed?: ReadonlyArray<readonly QueueRun[]>;
}

/** The first run's figures stand at the top level, so a script that asks for one method need not look in `runs`. */
export interface QueueJson extends QueueRun {
  seed: number;
  format: JobLog["format"];
  jobs: number;
  skippedJobs: number;
  unfitJobs: number;
  machines: { count: number; cores: number; memoryBytes: number; gpus: number };
  loggedMeanWaitSeconds: number | null;
  estimatedLimits: boolean;
  /** Of the first seed. */
  runs: readonly QueueRun[];
  repeats: number;
  /** Over all the seeds, where there are several. */
  summary?: QueueSummary[];
}

interface PlottedObjective extends Axis {
  of(run: QueueRun): number;
  caption: string;
}

const MOST_USERS_SHOWN = 20;
const MOST_USERS_PLOTTED = 8;
const MOST_RUNS_PLOTTED = 7;
const SOURCES: Record<JobLog["format"], string> = {
  swf: "an SWF log",
  sacct: "Slurm's accounting",
  table: "a table of jobs",
  philly: "Philly's job log",
  fairwarp: "Fairwarp's history",
  generated: "the generator",
};

const OBJECTIVES: PlottedObjective[] = [
  {
    title: "Utilisation",
    percent: true,
    of: (run) => run.utilization,
    caption: "Core time that did useful work, from the first submission to the last end. Higher is better.",
  },
  {
    title: "Reservation wait (s)",
    min: 0,
    of: (run) => run.reservationWaitSeconds,
    caption: "The mean time from a reservation's start until its room was free. Lower is better.",
  },
  {
    title: "Preemptions",
    min: 0,
    of: (run) => run.preemptions,
    caption: "How many times a job was preempted. Lower is better.",
  },
  {
    title: "Preemption time (h)",
    min: 0,
    of: (run) => run.preemptionSeconds / HOUR_SECONDS,
    caption: "Time spent suspending and resuming, or on work that was thrown away. Lower is better.",
  },
  { title: "Energy (kWh)", of: (run) => run.energyKwh, caption: "Energy at nominal power draws. Lower is better." },
];

function nameOf({ preemption, k }: Pick<QueueRun, "preemption" | "k">): string {
  return k === null ? preemption : `${preemption} k=${k}`;
}

function duration(seconds: number): string {
  return formatDuration(Math.round(seconds));
}

const RUN_COLUMNS: Column<QueueRun>[] = [
  { title: "Method", value: nameOf },
  { title: "Utilisation", value: (run) => formatPercent(run.utilization, 2) },
  { title: "Reservation wait", value: (run) => formatDuration(run.reservationWaitSeconds), align: "right" },
  { title: "Preemptions", value: (run) => run.preemptions },
  { title: "Preemption time", value: (run) => duration(run.preemptionSeconds), align: "right" },
  { title: "Energy (kWh)", value: (run) => run.energyKwh },
  { title: "Job wait", value: (run) => duration(run.meanWaitSeconds), align: "right" },
  { title: "Slowdown", value: (run) => run.meanSlowdown },
];

const SUMMARY_FIGURES: Array<[key: Summarised, title: string, format: (value: number) => string]> = [
  ["utilization", "Utilisation", (value) => formatPercent(value, 2)],
  ["reservationWaitSeconds", "Reservation wait", (value) => `${value.toFixed(1)}s`],
  ["preemptions", "Preemptions", (value) => value.toFixed(0)],
  ["preemptionSeconds", "Preemption time", (value) => `${(value / HOUR_SECONDS).toFixed(1)}h`],
  ["energyKwh", "Energy (kWh)", (value) => value.toFixed(0)],
  ["meanWaitSeconds", "Job wait", (value) => `${(value / HOUR_SECONDS).toFixed(2)}h`],
];

/** For several seeds: each method's means, and its paired changes from the last method. */
function summariesOf({ bySeed = [] }: QueueStudy): Array<[caption: string, Column<QueueSummary>[], QueueSummary[]]> {
  if (bySeed.length < 2) return [];
  const rows = summarizeSeeds(bySeed);
  const columnsOf = (
    cellOf: (row: QueueSummary, figure: (typeof SUMMARY_FIGURES)[number]) => string | null,
  ): Column<QueueSummary>[] => [
    { title: "Method", value: nameOf },
    ...SUMMARY_FIGURES.map(
      (shown): Column<QueueSummary> => ({ title: shown[1], align: "right", value: (row) => cellOf(row, shown) }),
    ),
  ];
  const percent = (value: number): string => formatPercent(value, 1);
  const signed = (value: number): string => `${value < 0 ? "-" : "+"}${percent(Math.abs(value))}`;
  const means = columnsOf((row, [key, , format]) => formatInterval(row.intervals[key], format, { min: 0 }));
  const changes = columnsOf((row, [key]) =>
    formatInterval(row.changes[key], percent, { min: -1, formatValue: signed }),
  );
  const all: ReturnType<typeof summariesOf> = [
    [`Means of ${bySeed.length} seeds, with 95% intervals`, means, rows],
    [`Change from ${nameOf(rows.at(-1)!)}, paired by seed`, changes, rows.slice(0, -1)],
  ];
  return all.filter(([, , shown]) => shown.length > 0);
}

/** How long the jobs waited in reality, where the log says. */
function loggedWaitSeconds({ jobs }: QueueScenario): number | null {
  const waits = jobs.flatMap((entry) => entry.loggedWaitSeconds ?? []);
  return waits.length === 0 ? null : mean(waits);
}

function settingsOf({ seed, workload, scenario, runs, bySeed = [runs] }: QueueStudy): Field[] {
  const { cores, memoryBytes, gpus } = scenario.machines[0]!;
  const size = [plural(cores, "core"), formatSize(memoryBytes), ...(gpus.length ? [plural(gpus.length, "GPU")] : [])];
  const loggedSeconds = loggedWaitSeconds(scenario);
  const { reservations, refusedReservations } = runs[0]!;
  const refused = refusedReservations > 0 ? `; ${refusedReservations} more were refused for conflicts` : "";
  return [
    ["Jobs", `${scenario.jobs.length} from ${SOURCES[workload.format]}`],
    ["Skipped", workload.skippedJobs > 0 ? `${plural(workload.skippedJobs, "record")} that never ran` : undefined],
    ["Too large", scenario.unfit.length > 0 ? plural(scenario.unfit.length, "job") : undefined],
    ["Machines", `${scenario.machines.length} with ${size.join(", ")}`],
    ["Reservations", reservations + refusedReservations > 0 ? `${reservations}${refused}` : "none"],
    ["Suspension", scenario.settings.swap ? "writes memory out" : "stops the job, which keeps its memory"],
    ["Job wait in the log", loggedSeconds === null ? undefined : duration(loggedSeconds)],
    ["Time limits", scenario.hasEstimatedLimits ? "estimated from each user's earlier jobs" : undefined],
    bySeed.length > 1 ? ["Seeds", `${seed} to ${seed + bySeed.length - 1}`] : ["Seed", seed],
  ];
}

export function queueJson({ seed, workload, scenario, runs, bySeed = [runs] }: QueueStudy): QueueJson {
  const { cores, memoryBytes, gpus } = scenario.machines[0]!;
  return {
    seed,
    format: workload.format,
    jobs: scenario.jobs.length,
    skippedJobs: workload.skippedJobs,
    unfitJobs: scenario.unfit.length,
    machines: { count: scenario.machines.length, cores, memoryBytes, gpus: gpus.length },
    loggedMeanWaitSeconds: loggedWaitSeconds(scenario),
    estimatedLimits: scenario.hasEstimatedLimits,
    ...runs[0]!,
    runs,
    repeats: bySeed.length,
    ...(bySeed.length > 1 && { summary: summarizeSeeds(bySeed) }),
  };
}

export function queueText(study: QueueStudy): string {
  const summaries = summariesOf(study).map(
    ([caption, columns, rows]) => `${caption}:\n${formatTable(inCapitals(columns), rows)}`,
  );
  const tables = summaries.length > 0 ? summaries : [formatTable(inCapitals(RUN_COLUMNS), study.runs)];
  return [formatFields(settingsOf(study)), ...tables].join("\n\n");
}

export function queueCsv({ seed, runs, bySeed = [runs] }: QueueStudy): string {
  const rows = bySeed.flatMap((own, at) => own.map(({ users: _, ...figures }) => ({ ...figures, seed: seed + at })));
  const keys = Object.keys(rows[0]!) as Array<keyof (typeof rows)[number]>;
  return formatCsv(
    keys.map((key) => ({ title: key, value: (row: (typeof rows)[number]) => row[key] })),
    rows,
  );
}

/** Against k where there are several, with each other run as a level line, and otherwise as bars. */
function objectivePlot({ of, caption, ...y }: PlottedObjective, runs: readonly QueueRun[]): Block {
  const swept = runs.flatMap((run) => (typeof run.k === "number" ? [{ x: run.k, y: of(run) }] : []));
  if (swept.length < 2) {
    const bars = runs.map((run) => ({ y: of(run) }));
    return figure(
      barPlot({ y: { ...y, min: 0 }, categories: runs.map(nameOf), series: [{ name: "", bars }] }),
      caption,
    );
  }
  swept.sort((first, second) => first.x - second.x);
  const levels = runs
    .filter((run) => typeof run.k !== "number")
    .map((run) => ({ name: nameOf(run), step: true, points: swept.map(({ x }) => ({ x, y: of(run) })) }));
  const series = [{ name: "best-kff", points: swept }, ...levels];
  return figure(linePlot({ x: { title: "k", log: true }, y, series }), caption);
}

function waitOf(run: QueueRun, name: string): number {
  return run.users.find(({ user }) => user === name)!.meanWaitSeconds;
}

function usersPlot(runs: readonly QueueRun[]): Block {
  const categories = runs[0]!.users.slice(0, MOST_USERS_PLOTTED).map(({ user }) => user);
  const series = runs.slice(0, MOST_RUNS_PLOTTED).map((run) => ({
    name: nameOf(run),
    bars: categories.map((user) => ({ y: waitOf(run, user) / MINUTE_SECONDS })),
  }));
  const plot = barPlot({ y: { title: "Mean wait (min)", min: 0 }, categories, series });
  const leftOut = runs.slice(MOST_RUNS_PLOTTED).map(nameOf);
  const note = leftOut.length > 0 ? ` Left out for want of room, and in the table: ${leftOut.join(", ")}.` : "";
  const who = `the ${categories.length} heaviest of ${plural(runs[0]!.users.length, "user")}`;
  return figure(plot, `How long the jobs of ${who} waited for a first start.${note}`);
}

function usersTable(runs: readonly QueueRun[]): Block {
  const { users } = runs[0]!;
  const columns: Column<UserResult>[] = [
    { title: "User", value: (row) => row.user, align: "left" },
    { title: "Jobs", value: (row) => row.jobs },
    { title: "Core-hours", value: (row) => row.coreSeconds / HOUR_SECONDS },
    ...runs.map(
      (run): Column<UserResult> => ({
        title: nameOf(run),
        value: (row) => duration(waitOf(run, row.user)),
        align: "right",
      }),
    ),
  ];
  const who =
    users.length > MOST_USERS_SHOWN ? `the ${MOST_USERS_SHOWN} heaviest of ${users.length} users` : "each user";
  return table(columns, users.slice(0, MOST_USERS_SHOWN), `The mean wait for a first start, for ${who}.`);
}

export function queueReport(study: QueueStudy): Report {
  const { runs } = study;
  const summaries = summariesOf(study).map(([caption, columns, rows]) => table(columns, rows, `${caption}.`));
  const compares = runs.length > 1;
  const hint = compares ? undefined : "Give --preemption or --k a list to plot the five objectives side by side.";
  const objectives = compares ? OBJECTIVES.map((objective) => objectivePlot(objective, runs)) : [];
  return {
    title: "Queue replay",
    notes: ["Simulated. Jobs run as long as the log says, whatever else is running, and energy is nominal."],
    settings: settingsOf(study),
    sections: [
      ...(summaries.length > 0 ? [{ title: "Over all seeds", blocks: summaries }] : []),
      {
        title: summaries.length > 0 ? `Results with seed ${study.seed}` : "Results",
        blocks: [table(RUN_COLUMNS, runs, hint)],
      },
      ...(compares ? [{ title: "The five objectives", blocks: objectives }] : []),
      { title: "Users", blocks: [usersPlot(runs), usersTable(runs)] },
    ],
  };
}
