import { userInfo } from "node:os";
import { labRecordOf, runsOf } from "../../../advise/from-lab.js";
import { type Here, hereOf } from "../../../advise/here.js";
import type { LabRecord } from "../../../advise/lab-record.js";
import type { DeadlineAndBudget } from "../../../advise/options.js";
import { RefusedError } from "../../../model/errors.js";
import type { DryRun, Job, JobRequest } from "../../../model/job.js";
import { quoted } from "../../../model/text.js";
import { Client } from "../../client.js";

const PAGE_SIZE = 1000;
const MAX_PAGES = 10;

/** Oldest first. */
async function recentJobs(client: Client): Promise<Job[]> {
  const pages: Job[][] = [];
  do {
    const query = { all: true, user: userInfo().username, before: pages[0]?.[0]?.id, limit: PAGE_SIZE };
    pages.unshift(await client.get<Job[]>("/jobs", query));
  } while (pages[0]!.length === PAGE_SIZE && pages.length < MAX_PAGES);
  return pages.flat();
}

/** Reads the daemon's history of a command, and asks when it would start with what it asked for last time. */
export async function askLab(command: string[], limits: DeadlineAndBudget): Promise<{ record: LabRecord; here: Here }> {
  const client = new Client();
  const jobs = await recentJobs(client);
  const cwd = process.cwd();
  const runs = runsOf(command, cwd, jobs);
  const record = labRecordOf(runs);
  if (!record) {
    throw new RefusedError(
      `You have no completed run of ${quoted(command.join(" "))} here to learn from. Run it once with \`fairwarp run\`, ` +
        "or leave the command out and describe the job with --history and --job.",
    );
  }
  const { gpus, gpuMemoryBytes, memoryBytes, maxCpus, exclusive, priority, timeLimitSeconds } = runs.at(-1)!;
  const request: JobRequest = {
    command,
    cwd,
    gpus,
    gpuMemoryBytes,
    memoryBytes,
    maxCpus,
    exclusive,
    priority,
    timeLimitSeconds,
  };
  const [[dryRun], active] = await Promise.all([
    client.call<DryRun[]>("POST", "/jobs/dry-run", { jobs: [request] }),
    client.get<Job[]>("/jobs"),
  ]);
  return {
    record,
    here: hereOf(record, { dryRun: dryRun!, priority, active, ended: jobs, nowMs: Date.now() }, limits),
  };
}
