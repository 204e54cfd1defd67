import { type Command, Option } from "commander";
import { JOB_STATES, type Job } from "../../model/job.js";
import { CPU } from "../../model/resources.js";
import { sumOf } from "../../model/statistics.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { type Column, formatTable } from "../../report/table.js";
import { Client } from "../client.js";
import { integerFlag } from "../flags.js";
import { formatState, optionalSize, withLocalTimes } from "../format.js";
import { printResult } from "../output.js";

const PAGE_SIZE = 1000;

interface Options {
  all?: boolean;
  user?: string;
  state?: string;
  limit?: number;
  json?: boolean;
}

function gpuShareOf({ share }: Job): string | null {
  const gpus = Object.entries(share?.measured ?? {}).filter(([resource]) => resource !== CPU);
  return gpus.length === 0 ? null : formatPercent(sumOf(gpus, ([, fraction]) => fraction));
}

function timeLeftOf({ expectedEndAt }: Job): string | null {
  return expectedEndAt && `~${formatDuration(Math.max(1, (Date.parse(expectedEndAt) - Date.now()) / 1000))}`;
}

const ALWAYS: Column<Job>[] = [
  { title: "ID", value: (job) => job.id, align: "left" },
  { title: "NAME", value: (job) => job.name, maxWidth: 24, align: "left" },
  { title: "USER", value: (job) => job.user, align: "left" },
  { title: "STATE", value: formatState },
];
const WHEN_KNOWN: Column<Job>[] = [
  { title: "TIME", value: (job) => job.startedAt && formatDuration(job.runSeconds), align: "right" },
  { title: "LEFT", value: timeLeftOf, align: "right" },
  { title: "CPU", value: ({ share }) => share && formatPercent(share.measured[CPU] ?? 0) },
  { title: "GPU", value: gpuShareOf },
  { title: "MEMORY", value: (job) => optionalSize(job.usage.memoryBytes) },
  { title: "RATE", value: (job) => (job.rate === null ? null : `${job.rate.toFixed(1)}/s`), align: "right" },
  { title: "REASON", value: (job) => job.reason && withLocalTimes(job.reason), maxWidth: 70 },
];

export function formatJobs(jobs: readonly Job[]): string {
  const manyNodes = new Set(jobs.flatMap((job) => job.node ?? [])).size > 1;
  const node: Column<Job>[] = manyNodes ? [{ title: "NODE", value: (job) => job.node }] : [];
  return formatTable(
    [...ALWAYS, ...node, ...WHEN_KNOWN.filter((column) => jobs.some((job) => column.value(job)))],
    jobs,
  );
}

export function define(command: Command): void {
  command
    .description("List the jobs that are queued, running or paused.")
    .option("-a, --all", "list ended jobs too")
    .option("-u, --user <name>", "only this user's")
    .addOption(new Option("--state <state>", "only those in this state").choices(JOB_STATES))
    .option("-n, --limit <n>", "only the newest so many", integerFlag(1))
    .option("--json", "print an array of job objects")
    .action(async (options: Options) => {
      const none =
        options.all || options.state ? "No jobs." : "No unfinished jobs. Add --all for those that have ended.";
      printResult(options, await listJobs(new Client(), options), (jobs) =>
        jobs.length > 0 ? formatJobs(jobs) : none,
      );
    });
}

/** A page at a time, so that a long history never holds the daemon up. */
async function listJobs(
  client: Client,
  { all, user, state, limit = Number.POSITIVE_INFINITY }: Options,
): Promise<Job[]> {
  const pages: Job[][] = [];
  for (let left = limit; left > 0; left -= PAGE_SIZE) {
    const before = pages[0]?.[0]?.id;
    pages.unshift(await client.get<Job[]>("/jobs", { all, user, state, before, limit: Math.min(left, PAGE_SIZE) }));
    if (pages[0]!.length < PAGE_SIZE) break;
  }
  return pages.flat();
}
