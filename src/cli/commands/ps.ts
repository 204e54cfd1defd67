import type { Command } from "commander";
import { parseTime } from "../../input/time.js";
import { isActive, type Job, nodeListOf } from "../../model/job.js";
import { CPU } from "../../model/resources.js";
import { mostBy, sum, sumOf } from "../../model/statistics.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { formatLineId, formatLineState, type JobLine, linesOf } from "../arrays.js";
import { Client } from "../client.js";
import { flag, integerFlag } from "../flags.js";
import { optionalSize, withLocalTimes } from "../format.js";
import { addJobFilters, type JobListing, listJobs } from "../job-filters.js";
import { printResult } from "../output.js";

interface Options extends JobListing {
  tasks?: boolean;
  json?: boolean;
}

/** What a line's jobs have together, or null if none has any. */
function totalOf(line: JobLine, amountOf: (job: Job) => number | null): number | null {
  const amounts = line.flatMap((job) => amountOf(job) ?? []);
  return amounts.length === 0 ? null : sum(amounts);
}

function shareOf(line: JobLine, counts: (resource: string) => boolean): string | null {
  const fractions = line
    .flatMap(({ share }) => Object.entries(share?.measured ?? {}))
    .filter(([resource]) => counts(resource));
  return fractions.length === 0 ? null : formatPercent(sumOf(fractions, ([, fraction]) => fraction));
}

function longestRunOf(line: JobLine): string | null {
  const started = line.filter((job) => job.startedAt);
  return started.length === 0 ? null : formatDuration(mostBy(started, (job) => job.runSeconds).runSeconds);
}

/** Unknown while any of the line's unfinished jobs has no expected end. */
function timeLeftOf(line: JobLine): string | null {
  const endsAtMs = line.filter(isActive).map(({ expectedEndAt }) => Date.parse(expectedEndAt ?? ""));
  const seconds = (Math.max(...endsAtMs) - Date.now()) / 1000;
  return Number.isFinite(seconds) ? `~${formatDuration(Math.max(1, seconds))}` : null;
}

function rateOf(line: JobLine): string | null {
  const rate = totalOf(line, (job) => job.rate);
  return rate === null ? null : `${rate.toFixed(1)}/s`;
}

/** What the running jobs hold now or, with none, the most that one held. */
function memoryOf(line: JobLine): string | undefined {
  const heldBytes = totalOf(line, (job) =>
    job.state === "running" || job.state === "paused" ? job.usage.memoryBytes : null,
  );
  return optionalSize(heldBytes ?? mostBy(line, (job) => job.usage.memoryBytes).usage.memoryBytes);
}

function reasonOf(line: JobLine): string | undefined {
  const reason = (line.find((job) => isActive(job) && job.reason) ?? line.find((job) => job.reason))?.reason;
  return reason ? withLocalTimes(reason) : undefined;
}

const ALWAYS: Column<JobLine>[] = [
  { title: "ID", value: formatLineId, align: "left" },
  { title: "NAME", value: ([job]) => job.name, maxWidth: 24, align: "left" },
  { title: "USER", value: ([job]) => job.user, align: "left" },
  { title: "STATE", value: formatLineState, align: "left" },
];
const NODE: Column<JobLine> = {
  title: "NODE",
  value: (line) => [...new Set(line.flatMap(nodeListOf))].join() || null,
};
const WHEN_KNOWN: Column<JobLine>[] = [
  { title: "TIME", value: longestRunOf, align: "right" },
  { title: "LEFT", value: timeLeftOf, align: "right" },
  { title: "CPU", value: (line) => shareOf(line, (resource) => resource === CPU) },
  { title: "GPU", value: (line) => shareOf(line, (resource) => resource !== CPU) },
  { title: "MEMORY", value: memoryOf },
  { title: "RATE", value: rateOf, align: "right" },
  { title: "REASON", value: reasonOf, maxWidth: 70 },
];

export function formatJobs(jobs: readonly Job[], foldsArrays: boolean = false): string {
  const lines = linesOf(jobs, foldsArrays);
  const manyNodes = new Set(jobs.flatMap(nodeListOf)).size > 1;
  const known = WHEN_KNOWN.filter((column) => lines.some((line) => column.value(line)));
  return formatTable([...ALWAYS, ...(manyNodes ? [NODE] : []), ...known], lines);
}

function pastTime(text: string): string {
  return new Date(parseTime(text, Date.now(), { prefer: "past" })).toISOString();
}

export function define(command: Command): void {
  addJobFilters(command)
    .description("List the jobs that are queued, running or paused.")
    .option("-a, --all", "list ended jobs too")
    .option("--since <time>", "also those that have ended since then", flag(pastTime))
    .option("-n, --limit <n>", "only the newest so many", integerFlag(1))
    .option("--tasks", "give each task of an array its own line, also on a terminal")
    .option("--json", "print an array of job objects")
    .action(async (options: Options) => {
      const none =
        options.all || options.state || options.since
          ? "No jobs."
          : "No unfinished jobs. Add --all for those that have ended.";
      printResult(options, await listJobs(new Client(), options), (jobs) =>
        jobs.length > 0 ? formatJobs(jobs, process.stdout.isTTY === true && !options.tasks) : none,
      );
    });
}
