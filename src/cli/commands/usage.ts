import { type Command, Option } from "commander";
import { parseTime } from "../../input/time.js";
import { type NodeStatus, USAGE_PERIODS, type UsageAmounts, type UsagePeriod, type UsageRow } from "../../model/lab.js";
import { HOUR_SECONDS } from "../../model/units.js";
import { formatCsv } from "../../report/csv.js";
import { writeOutput } from "../../report/files.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { flag } from "../flags.js";
import { printResult, printWarning } from "../output.js";

interface Options {
  since?: string;
  until?: string;
  by: UsagePeriod;
  user?: string;
  csv?: string | true;
  json?: boolean;
}

const AMOUNTS: ReadonlyArray<[key: keyof UsageAmounts, title: string, csvTitle: string]> = [
  ["cpuSeconds", "CPU HOURS", "cpu_hours"],
  ["reservedCpuSeconds", "CPU RESERVED", "reserved_cpu_hours"],
  ["gpuSeconds", "GPU HOURS", "gpu_hours"],
  ["reservedGpuSeconds", "GPU RESERVED", "reserved_gpu_hours"],
];

function columnsFor(period: UsagePeriod, csv: boolean): Column<UsageRow>[] {
  const titled = (title: string): string => (csv ? title : title.toUpperCase());
  const hours = (seconds: number): number | string =>
    csv ? Number((seconds / HOUR_SECONDS).toFixed(6)) : (seconds / HOUR_SECONDS).toFixed(3);
  return [
    ...(period === "total" ? [] : [{ title: titled(period), value: (row: UsageRow) => row.period }]),
    { title: titled("user"), value: (row) => row.user, align: "left" },
    ...AMOUNTS.map(
      ([key, title, csvTitle]): Column<UsageRow> => ({
        title: csv ? csvTitle : title,
        value: (row) => hours(row[key]),
      }),
    ),
  ];
}

export function define(command: Command): void {
  const time = flag((text) => new Date(parseTime(text, Date.now(), { prefer: "past" })).toISOString());
  command
    .description("Report the CPU and GPU hours that each user used and reserved, to the quarter of an hour.")
    .option("--since <time>", "as 2026-03-01 or '7d ago' (default: all that is kept)", time)
    .option("--until <time>", "up to this time (default: now)", time)
    .addOption(new Option("--by <period>", "a row for each user and period").choices(USAGE_PERIODS).default("total"))
    .option("-u, --user <name>", "only this user")
    .addOption(new Option("--csv [file]", "write CSV to the file, or to standard output").conflicts("json"))
    .option("--json", "print the rows as JSON, in seconds")
    .action(async ({ csv, json, ...query }: Options) => {
      const client = new Client();
      const rows = await client.get<UsageRow[]>("/usage", query);
      for (const { name, state } of await client.get<NodeStatus[]>("/nodes")) {
        if (state === "down") printWarning(`${name} is down, so what was used there is left out.`);
      }
      const columns = columnsFor(query.by, csv !== undefined);
      if (csv === true || csv === "-") process.stdout.write(formatCsv(columns, rows));
      else if (csv) writeOutput(csv, formatCsv(columns, rows));
      else
        printResult({ json }, rows, () =>
          rows.length > 0 ? formatTable(columns, rows) : "Nothing was used in that period.",
        );
    });
}
