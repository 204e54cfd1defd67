// srun inside a job. Its tasks are its own children, so they are inside the job's share with nothing more to do. The
// daemon only keeps the step's record. While it is away a step still runs, and leaves its report in a file.
import { spawnSync } from "node:child_process";
import { appendFileSync, existsSync } from "node:fs";
import { basename } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { NoDaemonError } from "../../model/errors.js";
import { type Job, jobPath } from "../../model/job.js";
import { sum } from "../../model/statistics.js";
import { ABANDONED, type JobStep, type MissedStep, type StepOutcome, type StepRequest } from "../../model/steps.js";
import type { Api, Backend } from "../backend.js";
import { SlurmError } from "../failure.js";
import { stateOf } from "../job-view.js";
import { printDiagnostic } from "../output.js";
import type { Asked } from "../submission/options.js";
import { MISSED_STEPS_VARIABLE, OPEN_FILES_VARIABLE } from "../variables.js";
import { askedOfOne, layoutsOf } from "./layout.js";
import { StepPlan } from "./plan.js";
import { runShare } from "./share.js";

const FIRST_RETRY_MS = 100;
const LAST_RETRY_MS = 2000;
/** Steps that the daemon did not number are numbered from here by their pid, so that their files differ. */
const UNRECORDED_STEPS_FROM = 1_000_000;
const OWN_DESCRIPTORS = 64;
const DESCRIPTORS_PER_TASK = 9;

function unlessDaemonIsAway(error: unknown): null {
  if (error instanceof NoDaemonError) return null;
  throw error;
}

class StepRecord {
  constructor(
    private readonly api: Api,
    private readonly jobId: string,
  ) {}

  /** Waits until the job's other steps leave enough of its cores for one of the requests. */
  async open(requests: readonly StepRequest[], { quiet, immediateSeconds = Infinity }: Asked): Promise<JobStep> {
    const giveUpAtMs = performance.now() + immediateSeconds * 1000;
    const job = process.env.SLURM_JOB_ID;
    for (let waitMs = FIRST_RETRY_MS; ; waitMs = Math.min(LAST_RETRY_MS, waitMs * 1.5)) {
      const waited = waitMs > FIRST_RETRY_MS;
      let open: JobStep[] = [];
      for (const request of requests) {
        const [{ runs }] = await this.api.call<[Job]>("POST", jobPath(this.jobId, "steps"), request);
        open = runs.at(-1)!.steps.filter(({ endedAt }) => endedAt === null);
        if (open.some(({ pid }) => pid === request.pid)) break;
      }
      const step = open.find(({ pid }) => pid === process.pid);
      if (step && waited && !quiet) printDiagnostic(`srun: Step created for job ${job}`);
      if (step) return step;
      if (performance.now() > giveUpAtMs) {
        throw new SlurmError(`srun: error: Unable to create step for job ${job}: Requested nodes are busy`);
      }
      if (!waited && !quiet) {
        printDiagnostic(`srun: Job ${job} step creation temporarily disabled, retrying (Requested nodes are busy)`);
      }
      // An srun that was killed left its step open.
      for (const { number, pid } of open)
        if (!existsSync(`/proc/${pid}`)) await this.close(number, ABANDONED).catch(() => {});
      await sleep(waitMs);
    }
  }

  close(number: number, outcome: StepOutcome): Promise<Job[]> {
    return this.api.call("POST", jobPath(this.jobId, "steps/end"), { number, ...outcome });
  }

  /** A daemon whose disk was full may have died without storing the step's start, and the next then knows of no such step. */
  async report(number: number | undefined, step: MissedStep): Promise<void> {
    const { exitCode, signal, cpuSeconds, memoryBytes } = step;
    const outcome = { exitCode, signal, cpuSeconds, memoryBytes };
    const [job] = number === undefined ? [] : await this.close(number, outcome).catch(() => []);
    if (job?.runs.at(-1)?.steps.some(({ startedAt }) => startedAt === step.startedAt)) return;
    appendFileSync(process.env[MISSED_STEPS_VARIABLE]!, `${JSON.stringify(step)}\n`);
  }

  async jobIsEnding(): Promise<boolean> {
    const job = await this.api.get<Job>(jobPath(this.jobId)).catch(() => null);
    return job !== null && stateOf(job) === "COMPLETING";
  }
}

/** Returns the highest exit status of the tasks. */
export async function runStep(backend: Backend, jobId: string, words: string[], asked: Asked): Promise<number> {
  const openFilesLimit = Number(process.env[OPEN_FILES_VARIABLE]) || backend.openFilesLimit();
  delete process.env[OPEN_FILES_VARIABLE];
  // The host finds a job's steps by this name.
  process.title = "srun";
  const layouts = layoutsOf(asked, process.env);
  const [best] = layouts;
  const plan = new StepPlan(best ? askedOfOne(asked, best.nodes[0]!, best) : asked, process.env);
  const tasks = best ? sum(best.tasks) : plan.tasks;
  // A faulty --multi-prog file is refused before there is a step.
  plan.commands(words, tasks);
  if (asked.chdir && !existsSync(asked.chdir)) throw new SlurmError(`srun: error: couldn't chdir to \`${asked.chdir}'`);

  const record = new StepRecord(backend.runningDaemon, jobId);
  const request: StepRequest = {
    name: (asked.name || basename(words[0]!) || "srun").slice(0, 200),
    tasks,
    cpus: plan.cpus,
    gpus: plan.gpus,
    pid: process.pid,
    // A step inside another would wait for ever for the cores that its parent holds.
    overlaps: Boolean(asked.overlap) || process.env.SLURM_STEP_ID !== undefined,
  };
  // Until there are tasks to pass it to, Node would take USR1 as the order to open its debugger.
  process.on("SIGUSR1", () => {});
  const requests = best ? layouts.map(({ nodes }) => ({ ...request, nodeList: nodes })) : [request];
  const recorded = await record.open(requests, asked).catch(unlessDaemonIsAway);
  const step = recorded?.number ?? UNRECORDED_STEPS_FROM + process.pid;
  const startedAt = recorded?.startedAt ?? new Date().toISOString();
  const layout = layouts.find(({ nodes }) => nodes[0] === recorded?.nodeList?.[0]) ?? best;

  let outcome: StepOutcome = { ...ABANDONED, exitCode: 1, signal: null };
  try {
    outcome = await runShare(
      { words, asked, step, layout, gpuPositions: recorded?.gpuPositions },
      {
        jobIsEnding: () => record.jobIsEnding(),
        beforeStart: (ownTasks) => openFilesLimit !== null && restoreOpenFilesLimit(openFilesLimit, ownTasks),
      },
    );
  } finally {
    const whole = { ...request, nodeList: layout?.nodes, ...outcome, startedAt, endedAt: new Date().toISOString() };
    // The tasks' status matters more to the script than the record of it does.
    await record.report(recorded?.number, whole).catch(() => {});
  }
  return outcome.exitCode;
}

/** Node raised its limit as it started, and the tasks would inherit that. It stays if we need it for their streams. */
function restoreOpenFilesLimit(limit: number, tasks: number): void {
  if (limit < OWN_DESCRIPTORS + DESCRIPTORS_PER_TASK * tasks) return;
  spawnSync("/usr/bin/prlimit", [`--pid=${process.pid}`, `--nofile=${limit}:`], { stdio: "ignore" });
}
