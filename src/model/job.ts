import type { GpuNames, JobGpuDetail } from "./gpu.js";
import type { NoticeEvent } from "./notices.js";
import type { Inheritance } from "./resource-limits.js";
import type { PerResource, ResourceId } from "./resources.js";
import type { JobStep } from "./steps.js";
import { urlSegment } from "./text.js";
import { MIB } from "./units.js";
import type { WindowSize } from "./window.js";

export const MAX_REQUEST_BYTES: number = 16 * MIB;
export const MAX_NODES: number = 64;
export const MAX_JOBS_PER_REQUEST: number = 1000;

export const ACTIVE_STATES = ["queued", "running", "paused"] as const;
export const JOB_STATES = [...ACTIVE_STATES, "completed", "failed", "cancelled", "timeout", "lost"] as const;
export type JobState = (typeof JOB_STATES)[number];

/** A run that was ended so that its job could start again is "requeued". */
export type RunState = Exclude<JobState, "queued"> | "requeued";

export const JOB_KINDS = ["job", "adopted", "login"] as const;
export type JobKind = (typeof JOB_KINDS)[number];

/** The job's first process, its process group as a terminal would, every process, or every process but the first. */
export const FIXED_SCOPES = ["leader", "group", "tree", "descendants"] as const;
export type FixedScope = (typeof FIXED_SCOPES)[number];

/**
 * The host chooses these by what the job is running. "steps" is the tasks of its steps or, with none, the processes that
 * catch the signal, apart from a script's own shell. "program" includes that shell, and falls back to the first process.
 */
export const SIGNAL_SCOPES = ["program", "steps", ...FIXED_SCOPES] as const;
/** "checkpoint" spares what a handler may need, such as its workers. The object names the tasks of one step. */
export type SignalScope = (typeof SIGNAL_SCOPES)[number] | "checkpoint" | { launcherPid: number };
export type ChosenScope = Exclude<SignalScope, FixedScope>;

export const PREEMPT_MODES = ["suspend", "requeue", "cancel", "never"] as const;
export type PreemptMode = (typeof PREEMPT_MODES)[number];

export function isActive(job: { state: JobState }): boolean {
  return job.state === "queued" || job.state === "running" || job.state === "paused";
}

/** A signal that lets a job checkpoint: sent before its time limit, and when it is to be requeued. */
export interface WarningSignal {
  /** Without the SIG, as in USR1. */
  name: string;
  beforeSeconds: number;
  /** For a batch script: whether the shell gets it, or what the shell has started. */
  toShell: boolean;
}

/** What Slurm's options said of a job, beyond its settings. A key is missing where they said nothing. */
export interface SlurmDetails {
  /** The command that it came through. */
  origin: (typeof SLURM_ORIGINS)[number];
  partition?: string;
  account?: string;
  qos?: string;
  comment?: string;
  wckey?: string;
  constraint?: string;
  nice?: number;
  requeue?: boolean;
  /** The cores that its steps share out. */
  cpus?: number;
  cpusPerTask?: number;
  tasksPerNode?: number;
  gpusPerTask?: number;
  memoryPerCpuBytes?: number;
  arrayLimit?: number;
  /** The only machines that a job on several may use. */
  eligibleNodes?: string[];
}

export const SLURM_ORIGINS = ["sbatch", "srun", "salloc", "submit"] as const;

/** What the job flags set. */
export interface JobSettings {
  name: string;
  weight: number;
  priority: number;
  preempt: PreemptMode;
  /** Null asks for nothing: the job shares one GPU if there is one to share. */
  gpus: number | null;
  gpuMemoryBytes: number | null;
  memoryBytes: number | null;
  maxCpus: number | null;
  /** A command is started this many times, each with its rank. A batch script runs once, and its steps get the count. */
  ntasks: number | null;
  /** How many machines it needs at once. What it asks of memory, GPUs and cores is for each of them. */
  nodes: number;
  slurm: SlurmDetails | null;
  exclusive: boolean;
  frames: boolean;
  profiling: boolean;
  /** Null follows the `--gpu-names` of the machine that runs it. */
  gpuNames: GpuNames | null;
  /** It has a terminal, which its owner can attach to. */
  pty: boolean;
  targetRate: number | null;
  maxRate: number | null;
  timeLimitSeconds: number | null;
  /** From TERM or the warning signal to KILL. */
  graceSeconds: number;
  signal: WarningSignal | null;
  retries: number;
  beginAt: string | null;
  reservation: string | null;
  project: string | null;
  /** The events that its owner is to be told of, and where, if the operator's command is not to choose. */
  notify: NoticeEvent[];
  notifyAddress: string | null;
  /** The machine that `--node` asked for. */
  requestedNode: string | null;
  /** The container image that the command runs in. */
  image: string | null;
  /** File name patterns. Null keeps the stream in the job's log. */
  output: string | null;
  error: string | null;
}

export const DEFAULT_SETTINGS: Omit<JobSettings, "name"> = {
  weight: 1,
  priority: 0,
  preempt: "suspend",
  gpus: null,
  gpuMemoryBytes: null,
  memoryBytes: null,
  maxCpus: null,
  ntasks: null,
  nodes: 1,
  slurm: null,
  exclusive: false,
  frames: false,
  profiling: false,
  gpuNames: null,
  pty: false,
  targetRate: null,
  maxRate: null,
  timeLimitSeconds: null,
  graceSeconds: 10,
  signal: null,
  retries: 0,
  beginAt: null,
  reservation: null,
  project: null,
  notify: [],
  notifyAddress: null,
  requestedNode: null,
  image: null,
  output: null,
  error: null,
};

/** The settings that can change only while a job is queued, since its place was chosen by them. */
export const QUEUED_CHANGES = ["memoryBytes", "gpus", "gpuMemoryBytes", "beginAt"] as const;

/** The settings that can change after submission. */
export type JobChanges = Partial<
  Pick<
    JobSettings,
    | "name"
    | "weight"
    | "priority"
    | "preempt"
    | "maxCpus"
    | "targetRate"
    | "maxRate"
    | "timeLimitSeconds"
    | "slurm"
    | (typeof QUEUED_CHANGES)[number]
  >
>;

export const OPEN_MODES = ["append", "truncate"] as const;
export type OpenMode = (typeof OPEN_MODES)[number];

/** One job, or one array of jobs, as a client asks for it. */
export interface JobRequest extends Partial<JobSettings>, Inheritance {
  command: string[];
  cwd: string;
  environment?: Record<string, string>;
  umask?: number;
  /** Exact bytes in base64, each item ending in NUL, for values that need not be UTF-8. They take precedence. */
  bytes?: { command?: string; environment?: string; cwd?: string };
  /** A batch script in base64. It runs in place of the command's first word, with Slurm's variables set. */
  script?: string;
  /** By default the first run empties the files of `output` and `error`, and later runs add to them. */
  openMode?: OpenMode;
  /** As in Slurm: `0-15:4`, `0,6,16-32`, `1-100%4`. */
  array?: string;
  /** As in Slurm: `afterok:ID:ID,afterany:ID`. An earlier job of the same request can be given as `#0`, `#1`… */
  dependency?: string;
  /** The job waits for a client, and is cancelled when that client goes, unless it is by then running on a terminal. */
  attached?: boolean;
  /** With `pty`, the terminal's size until a client gives it another. */
  windowSize?: WindowSize;
  /** The job waits until it is resumed. */
  hold?: boolean;
}

/** One process, which no later one with its number can be taken for. */
export interface AdoptedProcess {
  pid: number;
  startTicks: number;
  bootId: string;
  uid: number;
}

export interface AdoptionRequest
  extends Partial<
    Pick<
      JobSettings,
      "name" | "weight" | "maxCpus" | "timeLimitSeconds" | "graceSeconds" | "signal" | "priority" | "project"
    >
  > {
  pid: number;
}

export interface JobUsage {
  cpuSeconds: number;
  gpuSeconds: number;
  /** Now for a running job, and the peak for one that has ended. */
  memoryBytes: number;
  gpuMemoryBytes: number;
}

/** Fractions of each resource's capacity. */
export interface JobShare {
  wanted: PerResource;
  allocated: PerResource;
  measured: PerResource;
  limitedBy: ResourceId | null;
  /** Why the job runs no faster, in plain words. */
  explanation: string;
}

/** One execution of a job. Retries and requeues make several. */
export interface JobRun {
  node: string;
  /** All its machines, of which `node` is the first. */
  nodeList: string[];
  state: RunState;
  /** Why it ended, as a short code. */
  cause: string | null;
  exitCode: number | null;
  startedAt: string;
  endedAt: string | null;
  /** Not counting pauses. */
  runSeconds: number;
  /** The latest hundred, oldest first. */
  pauses: Array<{ from: string; until: string | null }>;
  /** The memory figures are peaks. */
  usage: JobUsage;
  /** The latest thousand, oldest first. */
  steps: readonly JobStep[];
}

/** A job as commands and the API show it. What only an owner or administrator may see is null for others. */
export interface Job extends JobSettings {
  id: string;
  /** SLURM_JOB_ID. */
  number: number;
  kind: JobKind;
  arrayId: string | null;
  arrayIndex: number | null;
  user: string;
  node: string | null;
  command: string[] | null;
  cwd: string | null;
  dependency: string | null;
  pid: number | null;
  state: JobState;
  reason: string | null;
  /** A short code beside the sentence in `reason`, such as "out-of-memory". For a queued job, what it waits for. */
  cause: string | null;
  exitCode: number | null;
  /** The user who cancelled it, if one did. */
  cancelledBy: string | null;
  restarts: number;
  preemptions: number;
  submittedAt: string;
  startedAt: string | null;
  endedAt: string | null;
  /** Of the latest run, not counting pauses. */
  runSeconds: number;
  /** Oldest first. */
  runs: JobRun[];
  expectedStartAt: string | null;
  expectedEndAt: string | null;
  /** Since when it has done no work, once that is longer than the site's `--idle-after`. */
  idleSince: string | null;
  gpuUuids: string[];
  rate: number | null;
  rateUnit: "frames" | "progress" | "launches" | null;
  usage: JobUsage;
  share: JobShare | null;
  gpu: JobGpuDetail | null;
}

/** One line of what a job's client is told. */
export interface AttachNews {
  /** Names the job's latest run that can be joined, and is 0 before the first. It only grows. */
  run: number;
  /** In the last line, once the job has ended. */
  ended?: Job;
}

/** What `submit --dry-run` says of each job. */
export interface DryRun {
  name: string;
  arrayIndex: number | null;
  startsNow: boolean;
  node: string | null;
  gpuUuids: string[];
  /** Ids of the jobs that it would displace. */
  preempts: string[];
  reason: string | null;
  expectedStartAt: string | null;
}

/** The answer to `why`. */
export interface Explanation {
  id: string;
  state: JobState;
  /** A stable word for scripts, such as "dependency" or "contended". */
  kind: string;
  reason: string;
  details: string[];
}

/** The machines of its latest run, or none while it is queued. */
export function nodeListOf({ node, runs }: Pick<Job, "node" | "runs">): string[] {
  return node === null ? [] : (runs?.at(-1)?.nodeList ?? [node]);
}

/** A job's place in the API. */
export function jobPath(id: string, action?: string): string {
  return `/jobs/${urlSegment(id)}${action ? `/${action}` : ""}`;
}

/** The fewest ids that name the chosen jobs: an array's own, where every task of it in `among` is chosen. */
export function idsCovering(chosen: readonly Job[], among: readonly Job[]): string[] {
  const chosenIds = new Set(chosen.map(({ id }) => id));
  const whole = new Set(among.map(({ arrayId }) => arrayId));
  for (const job of among) if (isActive(job) && !chosenIds.has(job.id)) whole.delete(job.arrayId);
  // Those that wait come first, or ending a running job would let them start.
  const ordered = chosen.toSorted(
    (first, second) => Number(second.state === "queued") - Number(first.state === "queued"),
  );
  return [...new Set(ordered.map(({ id, arrayId }) => (whole.has(arrayId) && arrayId) || id))];
}
