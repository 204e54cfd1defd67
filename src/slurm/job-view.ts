// A job in Slurm's terms: its number, state, reason, exit status and resources.
import { resolve } from "node:path";
import type { Job, JobRun } from "../model/job.js";
import type { JobStep } from "../model/steps.js";
import { MIB } from "../model/units.js";
import { formatMemory, type MemoryUnits } from "./format/values.js";
import { formatRanges } from "./hostlist.js";
import { DEFAULT_PARTITION, DEFAULT_QOS } from "./site.js";

/** Each of Slurm's states with its short form. Filters accept them all, though some never occur here. */
export const STATE_CODES = {
  PENDING: "PD",
  RUNNING: "R",
  SUSPENDED: "S",
  COMPLETED: "CD",
  CANCELLED: "CA",
  FAILED: "F",
  TIMEOUT: "TO",
  NODE_FAIL: "NF",
  PREEMPTED: "PR",
  BOOT_FAIL: "BF",
  DEADLINE: "DL",
  OUT_OF_MEMORY: "OOM",
  COMPLETING: "CG",
  CONFIGURING: "CF",
  RESIZING: "RS",
  RESV_DEL_HOLD: "RD",
  REQUEUED: "RQ",
  REQUEUE_FED: "RF",
  REQUEUE_HOLD: "RH",
  REVOKED: "RV",
  SIGNALING: "SI",
  SPECIAL_EXIT: "SE",
  STAGE_OUT: "SO",
  STOPPED: "ST",
} as const;
export type SlurmState = keyof typeof STATE_CODES;

export function readState(text: string): SlurmState | undefined {
  const typed = text.toUpperCase();
  return (Object.keys(STATE_CODES) as SlurmState[]).find((state) => typed === state || typed === STATE_CODES[state]);
}

const STATES: Record<Job["state"] | JobRun["state"], SlurmState> = {
  queued: "PENDING",
  running: "RUNNING",
  paused: "SUSPENDED",
  completed: "COMPLETED",
  failed: "FAILED",
  cancelled: "CANCELLED",
  timeout: "TIMEOUT",
  lost: "NODE_FAIL",
  requeued: "REQUEUED",
};

/** A job that has been told to go for one of these is still running until it has gone. */
const ENDING_CAUSES = [
  "cancelled",
  "interrupted",
  "client-gone",
  "time-limit",
  "requeued",
  "preempted",
  "moved",
  "idle",
];

export function stateOf({ state, cause }: Job | JobRun): SlurmState {
  if (state === "running" && cause !== null && ENDING_CAUSES.includes(cause)) return "COMPLETING";
  if (state === "failed" && cause === "out-of-memory") return "OUT_OF_MEMORY";
  if ((state === "cancelled" || state === "requeued") && cause === "preempted") return "PREEMPTED";
  return STATES[state];
}

const WAIT_REASONS: Record<string, string> = {
  held: "JobHeldUser",
  begin: "BeginTime",
  "cooling-down": "BeginTime",
  dependency: "Dependency",
  "array-limit": "JobArrayTaskLimit",
  "no-room": "Resources",
  "preemption-cannot-help": "Resources",
  clearing: "Resources",
  "held-for-job": "Priority",
  "held-for-reservation": "ReqNodeNotAvail",
  "reservation-not-started": "Reservation",
  "user-limit": "AssociationResourceLimit",
  draining: "ReqNodeNotAvail",
  "never-fits": "BadConstraints",
  "machine-fault": "SystemFailure",
};

const END_REASONS: Record<string, string> = {
  "exit-status": "NonZeroExitCode",
  killed: "JobLaunchFailure",
  "start-failed": "JobLaunchFailure",
  "out-of-memory": "OutOfMemory",
  "time-limit": "TimeLimit",
  "dependency-failed": "DependencyNeverSatisfied",
};

export function reasonOf({ state, cause }: Job): string {
  if (state === "lost") return "NodeDown";
  return (state === "queued" ? WAIT_REASONS : END_REASONS)[cause ?? ""] ?? "None";
}

export interface ExitStatus {
  code: number;
  signal: number;
}

export const NO_STATUS: ExitStatus = { code: 0, signal: 0 };
/** Slurm's own signal number for a kill for memory. */
const OUT_OF_MEMORY_SIGNAL = 125;

/** How a run's first process ended. */
export function statusOfRun({ exitCode, cause }: JobRun): ExitStatus {
  if (exitCode === null) return NO_STATUS;
  if (cause === "out-of-memory") return { code: 0, signal: OUT_OF_MEMORY_SIGNAL };
  const signalled = exitCode > 128 && cause !== "exit-status";
  return signalled ? { code: 0, signal: exitCode - 128 } : { code: exitCode, signal: 0 };
}

export function statusOfStep({ exitCode, signal }: Pick<JobStep, "exitCode" | "signal">): ExitStatus {
  return signal === null ? { code: exitCode ?? 0, signal: 0 } : { code: 0, signal };
}

/** Slurm gives no status to a job that it ended itself. */
export function statusOfJob(job: Job, run: JobRun | undefined): ExitStatus {
  if (run?.state !== "failed") return NO_STATUS;
  const step = job.slurm?.origin === "srun" && run.cause === "exit-status" ? run.steps[0] : undefined;
  return step ? statusOfStep(step) : statusOfRun(run);
}

export function formatStatus({ code, signal }: ExitStatus): string {
  return `${code}:${signal}`;
}

/** The run that the job's state describes. A job that waits to run again has none. */
export function currentRunOf(job: Job): JobRun | undefined {
  const run = job.runs.at(-1);
  return job.state === "queued" || run?.state === "requeued" ? undefined : run;
}

export function arrayNumberOf({ arrayId, number }: Job): number {
  return arrayId === null ? number : Number(arrayId.slice(arrayId.lastIndexOf("-") + 1));
}

/** A job, or the waiting tasks of an array, which Slurm lists as one. */
export interface ListedJob {
  job: Job;
  indexes: number[];
}

export function listed(jobs: readonly Job[], joinsTasks: boolean): ListedJob[] {
  const entries = new Map<string, ListedJob>();
  for (const job of jobs) {
    const waits = joinsTasks && job.state === "queued" && job.arrayId !== null && job.restarts === 0;
    const key = waits ? `${job.arrayId} ${job.cause === "held"}` : job.id;
    if (!entries.has(key)) entries.set(key, { job, indexes: [] });
    if (job.arrayIndex !== null) entries.get(key)!.indexes.push(job.arrayIndex);
  }
  return [...entries.values()];
}

export function formatIndexes({ job, indexes }: ListedJob): string {
  const limit = indexes.length > 1 && job.slurm?.arrayLimit;
  return formatRanges(indexes) + (limit ? `%${limit}` : "");
}

/** `12`, `12_3` or `12_[4-9%2]`. */
export function formatJobId(entry: ListedJob): string {
  const { job, indexes } = entry;
  if (indexes.length === 0) return String(job.number);
  return `${arrayNumberOf(job)}_${indexes.length > 1 ? `[${formatIndexes(entry)}]` : indexes[0]}`;
}

export function isBatch({ slurm }: Job): boolean {
  return slurm?.origin !== "srun" && slurm?.origin !== "salloc";
}

export function partitionOf({ slurm }: Job): string {
  return slurm?.partition ?? DEFAULT_PARTITION;
}

/** A user who is in no project has an account of their own name. */
export function accountOf({ slurm, project, user }: Job): string {
  return slurm?.account ?? project ?? user;
}

export function qosOf({ slurm }: Job): string {
  return slurm?.qos ?? DEFAULT_QOS;
}

export function cpusOf({ nodes, slurm, maxCpus, ntasks }: Job): number {
  return nodes * (slurm?.cpus ?? Math.ceil(maxCpus ?? (ntasks ?? 1) / nodes));
}

/** Slurm's priorities are positive, and 0 means held. */
export function priorityOf(job: Job): number {
  return job.cause === "held" ? 0 : 1_000_001 + job.priority;
}

export function formatDependency({ dependency, state, cause }: Job): string {
  if (dependency === null || state !== "queued" || (cause !== "dependency" && cause !== "held")) return "(null)";
  const separator = dependency.includes("?") ? "?" : ",";
  const conditions = dependency.split(separator).flatMap((clause) => {
    const [kind, ...ids] = clause.split(":");
    return ids.length === 0 ? [kind] : ids.map((id) => `${kind}:${id.slice(id.lastIndexOf("-") + 1)}`);
  });
  return conditions.map((condition) => `${condition}(unfulfilled)`).join(separator);
}

/** Slurm's trackable resources, by name. */
export function resourcesOf(job: Job, units?: MemoryUnits): Array<[string, string | number]> {
  const amounts: Array<[string, string | number | null]> = [
    ["cpu", cpusOf(job)],
    ["mem", job.memoryBytes && formatMemory(job.nodes * Math.ceil(job.memoryBytes / MIB) * MIB, units)],
    ["node", job.nodes],
    ["billing", cpusOf(job)],
    ["gres/gpu", job.gpus && job.nodes * job.gpus],
  ];
  return amounts.filter((amount): amount is [string, string | number] => Boolean(amount[1]));
}

export function formatResources(resources: ReadonlyArray<[string, string | number]>): string {
  return resources.map(([name, amount]) => `${name}=${amount}`).join(",");
}

/** Where a stream goes. Empty where it goes to the job's log, or the caller may not know. */
export function outputFileOf(job: Job, stream: "output" | "error"): string {
  return job[stream] ?? job.output ?? "";
}

/** When it started or is expected to, and when it ended or will reach its limit. */
export function timesOf(job: Job): { start: string | null; end: string | null; runSeconds: number } {
  const run = currentRunOf(job);
  if (!run) {
    const begin = job.cause === "begin" ? job.beginAt : null;
    return { start: job.endedAt ?? job.expectedStartAt ?? begin, end: job.endedAt, runSeconds: 0 };
  }
  const leftSeconds = job.timeLimitSeconds && job.timeLimitSeconds - job.runSeconds;
  const limitAt = leftSeconds === null ? null : new Date(Date.now() + leftSeconds * 1000).toISOString();
  return { start: run.startedAt, end: job.endedAt ?? limitAt, runSeconds: job.runSeconds };
}

/** Null while it waits for something other than a time. */
export function eligibleAtOf({ state, cause, beginAt, submittedAt }: Job): string | null {
  return state === "queued" && (cause === "held" || cause === "dependency") ? null : (beginAt ?? submittedAt);
}

export function mayRequeue(job: Job): boolean {
  return isBatch(job) && job.slurm?.requeue !== false;
}

export function minCpusOf({ slurm }: Job): number {
  return (slurm?.tasksPerNode ?? 1) * (slurm?.cpusPerTask ?? 1);
}

/** A script goes by its whole path, and one from `--wrap` or standard input has none. */
export function commandOf({ command, cwd, slurm }: Job): string {
  if (command === null || cwd === null) return "(null)";
  const [program = "", ...words] = command;
  if (slurm?.origin !== "sbatch" && slurm?.origin !== "submit") return command.join(" ");
  return program === "wrap" || program === "sbatch" ? "(null)" : [resolve(cwd, program), ...words].join(" ");
}

/** A step under the name that follows its job's number and a dot. */
export type NamedStep = Omit<JobStep, "number" | "pid"> & { id: string };

/** The steps that run now, with the script's own last. */
export function liveStepsOf(job: Job): NamedStep[] {
  const run = currentRunOf(job);
  if (!run || run.endedAt !== null) return [];
  const steps = run.steps.filter(({ endedAt }) => endedAt === null);
  return [...steps.map(namedStepOf), ...(isBatch(job) ? [batchStepOf(job, run)] : [])];
}

/** As Slurm shows it, with the cores of all its machines. */
export function namedStepOf(step: JobStep): NamedStep {
  return { ...step, id: String(step.number), cpus: step.cpus * (step.nodeList?.length ?? 1) };
}

/** The script itself as a step, with what the run's other steps did not use. */
export function batchStepOf(job: Job, run: JobRun): NamedStep {
  const { code, signal } = statusOfRun(run);
  const stepSeconds = run.steps.reduce((sum, step) => sum + step.cpuSeconds, 0);
  return {
    id: "batch",
    name: "batch",
    tasks: 1,
    cpus: cpusOf(job) / job.nodes,
    nodeList: run.nodeList.slice(0, 1),
    overlaps: true,
    startedAt: run.startedAt,
    endedAt: run.endedAt,
    exitCode: code,
    signal: signal || null,
    cpuSeconds: Math.max(0, run.usage.cpuSeconds - stepSeconds),
    memoryBytes: run.usage.memoryBytes,
  };
}
