// A job as the daemon keeps it. These shapes are stored as JSON, in the database and in etcd, so changing one needs a
// migration. A record is never changed in place: `transition` makes the next one.

import type { JobGpuDetail } from "../model/gpu.js";
import type { AdoptedProcess, JobKind, JobSettings, JobState, JobUsage, OpenMode } from "../model/job.js";
import type { Inheritance } from "../model/resource-limits.js";
import type { JobStep } from "../model/steps.js";
import type { WindowSize } from "../model/window.js";
import type { Reason } from "./reasons.js";

/** What the tasks of an array share. A single job has one to itself, under its own id. */
export interface Submission {
  id: string;
  /** The first task's number. */
  number: number;
  kind: JobKind;
  user: string;
  uid: number;
  gid: number;
  command: string[];
  cwd: string;
  /** With every id in full. */
  dependency: string | null;
  array: { count: number; min: number; max: number; limit: number | null } | null;
  batchScript: boolean;
  attached: boolean;
  /** Its jobs begin held, until their owner releases them. */
  held: boolean;
  submittedAtMs: number;
  /** Its user's Unix groups at the time, by which a pool's other machines know their limits. */
  groups?: string[];
  /** The limits that it was given by the site's rules, having asked for none. */
  siteLimits?: Partial<Pick<JobSettings, "timeLimitSeconds" | "memoryBytes">>;
}

/** What only starting a job needs. Each string holds one byte a character, as values need not be UTF-8. */
export interface Launch extends Inheritance {
  command: string[];
  environment: string[];
  cwd: string;
  umask: number;
  script: string | null;
  openMode?: OpenMode;
  windowSize?: WindowSize;
  adopted?: AdoptedProcess;
}

/** One execution of a job, from its start to its exit. */
export interface Run {
  /** Which attempt to start the job this was. It names the run's folder. */
  readonly attempt: number;
  readonly node: string;
  /** For a run on several machines: all of them, with `node` first. */
  readonly nodeList?: string[];
  /** Null until the program has been executed. */
  readonly pid: number | null;
  readonly gpuUuids: string[];
  /** It has no GPU flags, and none of its machine's GPUs could be shown to it. */
  readonly gpuWithheld?: true;
  /** It has had to wait at a GPU that it tried to use, and so counts as using it. */
  readonly waitedForGpu?: true;
  readonly startedAtMs: number;
  /** Pauses do not count. */
  readonly runSeconds: number;
  /** The latest ones, oldest first. */
  readonly pauses: ReadonlyArray<{ fromMs: number; untilMs: number | null }>;
  /** What has been charged so far, so that a run that is taken over is not charged twice. Memory figures are peaks. */
  readonly usage: JobUsage;
  readonly steps?: readonly JobStep[];
}

export interface LiveRun extends Run {
  /** It is paused only because a part of it is suspended on another machine. */
  readonly isStalled?: boolean;
  /** How many of the steps that it reported while no daemon was there are in `steps` by now. */
  readonly missedStepCount?: number;
  /** The moment up to which `runSeconds` counts. */
  readonly accountedAtMs: number;
  /** The same moment on its machine's monotonic clock, which a jump of the wall clock leaves alone. */
  readonly accountedAtUptimeMs: number;
  /** The site's prolog has yet to finish, so the run has no processes and its time does not count. */
  readonly inProlog?: boolean;
  /** How long its user has kept it paused since the planner last gave it room. */
  readonly userPausedSeconds?: number;
  /** Roughly what it holds now, if it has no `--mem`. */
  readonly undeclaredMemoryBytes?: number;
  /** The same for all its GPUs together, if it has no `--gpu-memory`. */
  readonly undeclaredGpuMemoryBytes?: number;
  /** When it last did any work, once that is longer ago than the site's `--idle-after`. */
  readonly idleSinceMs?: number;
  /** It has had the warning signal that comes before its time limit. */
  readonly warned: boolean;
  /** The last signal passed on from the terminal of `run`. */
  readonly interruption: { signal: NodeJS.Signals; atMs: number } | null;
}

export interface PastRun extends Run {
  readonly endedAtMs: number;
  readonly state: EndState | "requeued";
  readonly exitCode: number | null;
  readonly reason: Reason | null;
}

export type EndState = Exclude<JobState, "queued" | "running" | "paused">;
/** What a run that has been told to go will count as, whatever its exit status. */
export type Fate = "cancelled" | "timeout" | "failed" | "requeued";

export type PlacedPhase =
  | { readonly kind: "running"; readonly run: LiveRun }
  /** The planner suspends a job to make room. It goes on only when neither its user nor the planner holds it. */
  | { readonly kind: "paused"; readonly run: LiveRun; readonly by: "user" | "planner" | "both" }
  /** With `thenHeld`, a job that is requeued waits until it is resumed. */
  | { readonly kind: "ending"; readonly run: LiveRun; readonly fate: Fate; readonly thenHeld?: boolean };

export type Phase =
  | { readonly kind: "queued"; readonly held: boolean }
  | PlacedPhase
  | { readonly kind: "ended"; readonly state: EndState; readonly atMs: number; readonly exitCode: number | null };

/** The machines that are to run a job together, from their being asked until the run is over. */
export interface Gang {
  /** Tells one attempt to gather machines from another, and is the secret by which the job's tasks know each other. */
  readonly key: string;
  /** The first runs the job's command. Once it has claimed the job, each has an address and a free port. */
  readonly machines: ReadonlyArray<{ name: string; gpuUuids: string[]; address?: string; port?: number }>;
}

/** What the job is to count as because of it. "lost" stands for a failure of the part's machine. */
export interface PartEnd {
  readonly fate: Fate | "lost";
  readonly reason: Reason | null;
}

/** What one of a gang's other machines keeps of the job. */
export interface Part {
  readonly key: string;
  /** This machine's place in the gang. */
  readonly rank: number;
  /** Where its agent listens. */
  readonly address: string;
  readonly port: number;
  readonly end: PartEnd | null;
  /** Its gang is gone, so its processes have been told to go. */
  readonly isReleased: boolean;
  /** It has no processes and no room any more. */
  readonly isOver: boolean;
}

/** Where etcd keeps a job. */
export interface Filing {
  /** The request that it came with. */
  readonly batch: string;
  /** The group in which it was submitted. Null in a copy that format 1 stored. */
  readonly filedUnder: number | null;
}

/** Where a job stands in a pool of machines. */
export interface PoolPlace extends Filing {
  /** Counts the writes to etcd, so that a copy can be seen to be newer than a restored one. */
  readonly version: number;
  /** The group whose lead is to place it. */
  readonly group: number;
  /** How often it has been passed on to another group since it last ran, and when last. */
  readonly hops: number;
  readonly movedAtMs: number;
  /** The machine that has been asked to claim it. */
  readonly offeredTo: string | null;
  /** The GPUs that the lead counts as taken there, until the job starts. */
  readonly offeredGpuUuids: string[];
  readonly gang?: Gang;
  /** The home that has claimed it, by its id prefix. */
  readonly owner: string | null;
  /** Counts the claims, so that an owner who returns can tell whether its own still stands. */
  readonly claims: number;
  /** Later attempts to start the job are its present owner's. */
  readonly attemptsAtClaim: number;
  /** Its owner stopped answering, so its state is only presumed. */
  readonly lapsed: boolean;
}

export interface JobRecord {
  readonly id: string;
  readonly number: number;
  readonly submission: Submission;
  readonly arrayIndex: number | null;
  readonly settings: JobSettings;
  readonly phase: Phase;
  /** Why it entered its phase, where that needs saying. Why a queued job still waits is not stored. */
  readonly reason: Reason | null;
  /** Oldest first. The run in progress belongs to the phase. */
  readonly pastRuns: readonly PastRun[];
  /** Stays true even if the jobs that it waited for expire from the history. */
  readonly dependencyMet: boolean;
  /** Counts attempts to start, those that never began included. */
  readonly attempts: number;
  readonly restarts: number;
  readonly retriesUsed: number;
  readonly preemptions: number;
  readonly lastPreemptedAtMs: number | null;
  /** Over all its runs. Memory figures are peaks. */
  readonly usage: JobUsage;
  /** Of its last run to end. */
  readonly gpu: JobGpuDetail | null;
  /** Null for a job that only this machine knows. */
  readonly pool: PoolPlace | null;
  /** With this, the phase and the run are those of this machine's part, and not the job's. */
  readonly part?: Part;
}

/** A job that has processes, or is about to. */
export type PlacedRecord = JobRecord & { readonly phase: PlacedPhase };

/** `before` is missing for a job that was not known, and `after` for one that is withdrawn, as after a dry run. */
export interface JobChange {
  before?: JobRecord;
  after?: JobRecord;
}

export const NO_USAGE: JobUsage = { cpuSeconds: 0, gpuSeconds: 0, memoryBytes: 0, gpuMemoryBytes: 0 };

/** A submission's jobs as they are before anything has happened to them. A single job has the one index null. */
export function newJobs(
  submission: Submission,
  indexes: ReadonlyArray<number | null>,
  settings: JobSettings,
): JobRecord[] {
  return indexes.map((arrayIndex, offset) => ({
    id: arrayIndex === null ? submission.id : `${submission.id}_${arrayIndex}`,
    number: submission.number + offset,
    submission,
    arrayIndex,
    settings,
    phase: { kind: "queued", held: submission.held },
    reason: null,
    pastRuns: [],
    dependencyMet: false,
    attempts: 0,
    restarts: 0,
    retriesUsed: 0,
    preemptions: 0,
    lastPreemptedAtMs: null,
    usage: NO_USAGE,
    gpu: null,
    pool: null,
  }));
}

/** The state that users see, in which a job that has been told to go is still running. */
export function stateOf({ phase }: JobRecord): JobState {
  if (phase.kind === "ended") return phase.state;
  return phase.kind === "ending" ? "running" : phase.kind;
}

export function isQueued({ phase }: JobRecord): boolean {
  return phase.kind === "queued";
}

export function isPlaced(job: JobRecord): job is PlacedRecord {
  return "run" in job.phase;
}

export function isSuspended({ phase }: JobRecord): boolean {
  return phase.kind === "paused" && phase.by !== "user";
}

/** A login takes no slot, and nothing is ever done to its processes but to weight them. */
export function isLogin({ submission }: JobRecord): boolean {
  return submission.kind === "login";
}

/** Whether it may be run again when nobody knows what became of its run. */
export function isRestartable({ settings, submission }: JobRecord): boolean {
  return settings.preempt === "requeue" && !submission.attached;
}

export function hasEnded({ phase }: JobRecord): boolean {
  return phase.kind === "ended";
}

export function endedAtMsOf({ phase }: JobRecord): number | null {
  return phase.kind === "ended" ? phase.atMs : null;
}

export function latestRunOf(job: JobRecord): Run | undefined {
  return isPlaced(job) ? job.phase.run : job.pastRuns.at(-1);
}

/** Sorts jobs into their order of submission. */
export function bySubmission(first: JobRecord, second: JobRecord): number {
  const earlierMs = first.submission.submittedAtMs - second.submission.submittedAtMs;
  return earlierMs || first.number - second.number || Number(first.id > second.id) - Number(first.id < second.id);
}
