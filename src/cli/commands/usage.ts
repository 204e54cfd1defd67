import { type Command, Option } from "commander";
import { parseTime } from "../../input/time.js";
import { InputError } from "../../model/errors.js";
import {
  MAX_JOBS_IN_USAGE,
  type NodeStatus,
  USAGE_PERIODS,
  type UsageAmounts,
  type UsagePeriod,
  type UsageRow,
  type UsageSubject,
} from "../../model/lab.js";
import type { OutsideUsageRow } from "../../model/outside.js";
import { formatSize, GIB, HOUR_SECONDS } from "../../model/units.js";
import { formatCsv } from "../../report/csv.js";
import { writeOutput } from "../../report/files.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { flag } from "../flags.js";
import { printResult, printWarning } from "../output.js";

interface Options {
  since?: string;
  until?: string;
  by: UsagePeriod | "project" | "job";
  period?: UsagePeriod;
  project?: string;
  user?: string;
  outside?: boolean;
  csv?: string | true;
  json?: boolean;
}

const GIB_HOUR = GIB * HOUR_SECONDS;

const AMOUNTS: ReadonlyArray<[key: keyof UsageAmounts, title: string, csvTitle: string, unit: number]> = [
  ["cpuSeconds", "CPU HOURS", "cpu_hours", HOUR_SECONDS],
  ["reservedCpuSeconds", "CPU RESERVED", "reserved_cpu_hours", HOUR_SECONDS],
  ["gpuSeconds", "GPU HOURS", "gpu_hours", HOUR_SECONDS],
  ["reservedGpuSeconds", "GPU RESERVED", "reserved_gpu_hours", HOUR_SECONDS],
  ["memoryByteSeconds", "GIB HOURS", "memory_gib_hours", GIB_HOUR],
  ["heldMemoryByteSeconds", "GIB HELD", "held_memory_gib_hours", GIB_HOUR],
  ["gpuMemoryByteSeconds", "GPU GIB HOURS", "gpu_memory_gib_hours", GIB_HOUR],
  ["heldGpuMemoryByteSeconds", "GPU GIB HELD", "held_gpu_memory_gib_hours", GIB_HOUR],
];

const LABELS = { user: ["user"], project: ["project"], job: ["job", "name", "user", "project"] } as const;
const MOST_OUTSIDE_ROWS = 10;
/** Less would be shown as 0.000 hours. */
const NOTABLE_SECONDS = 2;

function titled(title: string, csv: boolean): string {
  return csv ? title : title.toUpperCase();
}

function figure(value: number, csv: boolean): number | string {
  return csv ? Number(value.toFixed(6)) : value.toFixed(3);
}

function columnsFor(period: UsagePeriod, subject: UsageSubject, rows: UsageRow[], csv: boolean): Column<UsageRow>[] {
  const hasGpuMemory = csv || rows.some((row) => row.heldGpuMemoryByteSeconds + row.gpuMemoryByteSeconds > 0);
  return [
    ...(period === "total" ? [] : [{ title: titled(period, csv), value: (row: UsageRow) => row.period }]),
    ...LABELS[subject].map(
      (key): Column<UsageRow> => ({ title: titled(key, csv), value: (row) => row[key] ?? null, align: "left" }),
    ),
    ...AMOUNTS.slice(0, hasGpuMemory ? undefined : -2).map(
      ([key, title, csvTitle, unit]): Column<UsageRow> => ({
        title: csv ? csvTitle : title,
        value: (row) => figure(row[key] / unit, csv),
      }),
    ),
  ];
}

function outsideColumnsFor(period: UsagePeriod, csv: boolean): Column<OutsideUsageRow>[] {
  return [
    ...(period === "total" ? [] : [{ title: titled(period, csv), value: (row: OutsideUsageRow) => row.period }]),
    { title: titled("user", csv), value: (row) => row.user, align: "left" },
    { title: csv ? "program" : "OUTSIDE JOBS", value: (row) => row.program, align: "left" },
    { title: csv ? "cpu_hours" : "CPU HOURS", value: (row) => figure(row.cpuSeconds / HOUR_SECONDS, csv) },
    { title: csv ? "gpu_hours" : "GPU HOURS", value: (row) => figure(row.gpuSeconds / HOUR_SECONDS, csv) },
    {
      title: csv ? "peak_memory_bytes" : "PEAK MEMORY",
      value: (row) => (csv ? row.peakMemoryBytes : formatSize(row.peakMemoryBytes)),
    },
  ];
}

/** The programs that used the most outside jobs, to go below the table of what was charged. */
async function outsideFooter(client: Client, query: Pick<Options, "since" | "until" | "user">): Promise<string> {
  const usedSeconds = (row: OutsideUsageRow): number => row.cpuSeconds + row.gpuSeconds;
  const rows = await client.get<OutsideUsageRow[]>("/usage/outside", { ...query, by: "total" });
  const largest = rows
    .filter((row) => usedSeconds(row) >= NOTABLE_SECONDS)
    .sort((a, b) => usedSeconds(b) - usedSeconds(a));
  if (largest.length === 0) return "";
  const table = formatTable(outsideColumnsFor("total", false), largest.slice(0, MOST_OUTSIDE_ROWS));
  return `\n\n${table}\nThese are not charged. --outside lists them all.`;
}

async function warnOfAbsentMachines(client: Client): Promise<void> {
  for (const { name, state } of await client.get<NodeStatus[]>("/nodes")) {
    if (state === "down") printWarning(`${name} is down, so what was used there is left out.`);
  }
}

function printRows<Row>({ csv, json }: Options, columns: Column<Row>[], rows: Row[], footer: string = ""): void {
  const table = (): string => (rows.length > 0 ? formatTable(columns, rows) : "Nothing was used in that period.");
  if (csv === true || csv === "-") process.stdout.write(formatCsv(columns, rows));
  else if (csv) writeOutput(csv, formatCsv(columns, rows));
  else printResult({ json }, rows, () => table() + footer);
}

export function define(command: Command): void {
  const time = flag((text) => new Date(parseTime(text, Date.now(), { prefer: "past" })).toISOString());
  command
    .description("Report the CPU, GPU and memory hours that were used and held, to the quarter of an hour.")
    .option("--since <time>", "as 2026-03-01 or '7d ago' (default: all that is kept)", time)
    .option("--until <time>", "up to this time (default: now)", time)
    .addOption(
      new Option("--by <what>", "a row for each user in each period, or for each project or job")
        .choices([...USAGE_PERIODS, "project", "job"])
        .default("total"),
    )
    .addOption(new Option("--period <period>", "with --by project: a row for each period too").choices(USAGE_PERIODS))
    .option("--project <name>", "only this project")
    .option("-u, --user <name>", "only this user")
    .addOption(
      new Option("--outside", "instead, what ran outside jobs and logins, by user and program").conflicts("project"),
    )
    .addOption(new Option("--csv [file]", "write CSV to the file, or to standard output").conflicts("json"))
    .option("--json", "print the rows as JSON, in seconds")
    .action(async (options: Options) => {
      const { csv, json, outside, by, period: ofProjects = "total", ...query } = options;
      const isSubject = by === "project" || by === "job";
      if (outside && isSubject) throw new InputError(`What runs outside jobs belongs to no ${by}.`);
      const [per, period] = isSubject ? ([by, by === "job" ? "total" : ofProjects] as const) : (["user", by] as const);
      const client = new Client();
      const isCsv = csv !== undefined;
      if (outside) {
        printRows(options, outsideColumnsFor(period, isCsv), await client.get("/usage/outside", { ...query, by }));
        return warnOfAbsentMachines(client);
      }
      const rows = await client.get<UsageRow[]>("/usage", { ...query, by: period, per });
      if (per === "job" && rows.length >= MAX_JOBS_IN_USAGE)
        printWarning("only the newest 10,000 jobs are listed. Give --until for older ones.");
      const footer = isCsv || json || isSubject || query.project ? "" : await outsideFooter(client, query);
      printRows(options, columnsFor(period, per, rows, isCsv), rows, footer);
      await warnOfAbsentMachines(client);
    });
}
