import type { JobGpuDetail } from "../model/gpu.js";
import type { JobSettings, JobState, JobUsage, OpenMode } from "../model/job.js";

// These shapes are stored as JSON, so changing one needs a migration.

/** What the tasks of an array share. A single job has one to itself, under its own id. */
export interface Submission {
  id: string;
  /** The first task's number. */
  number: number;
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
  submittedAtMs: number;
}

/** What only starting a job needs. Each string holds one byte a character, as values need not be UTF-8. */
export interface Launch {
  command: string[];
  environment: string[];
  cwd: string;
  umask: number;
  script: string | null;
  openMode?: OpenMode;
}

/** Why a running job has been told to go, which decides its state once it has gone. */
export interface Ending {
  outcome: "cancelled" | "timeout" | "failed" | "requeue";
  reason: string;
}

/** One execution of a job, from its start to its exit. */
export interface Run {
  /** What has been charged so far, so that an adopted run is not charged twice. */
  cpuSeconds: number;
  gpuSeconds: number;
  accountedAtMs: number;
  /** The same moment on the machine's monotonic clock, which a jump of the wall clock leaves alone. */
  accountedAtUptimeMs: number;
  warned: boolean;
  /** The last signal passed on from the terminal of `run`. */
  interruptedBy: string | null;
  pausedByUser: boolean;
  /** Frozen to make room for another job or a reservation. */
  suspended: boolean;
  /** When it started, or last went on after a pause. */
  resumedAtMs: number;
  ending: Ending | null;
}

/** Where a job stands in a pool of machines. */
export interface PoolPlace {
  /** The request that it came with. */
  batch: string;
  /** The group whose lead is to place it. */
  group: number;
  /** How often it has been passed on to another group since it last ran, and when last. */
  hops: number;
  movedAtMs: number;
  /** The machine that has been asked to claim it. */
  offeredTo: string | null;
  /** The home that has claimed it, by its id prefix. */
  owner: string | null;
  /** Counts the claims, so that an owner who returns can tell whether its own still stands. */
  claims: number;
  /** Its owner stopped answering, so its state is only presumed. */
  lapsed: boolean;
}

export interface JobRecord {
  id: string;
  number: number;
  submission: Submission;
  arrayIndex: number | null;
  settings: JobSettings;
  state: JobState;
  reason: string | null;
  exitCode: number | null;
  /** The machine of its latest run. */
  node: string | null;
  pid: number | null;
  /** Stays true even if the jobs that it waited for expire from the history. */
  dependencyMet: boolean;
  /** Paused by its user before it started. */
  held: boolean;
  /** Counts attempts to start, so that each has a folder of its own. */
  attempts: number;
  restarts: number;
  retriesUsed: number;
  preemptions: number;
  lastPreemptedAtMs: number | null;
  startedAtMs: number | null;
  endedAtMs: number | null;
  runSeconds: number;
  gpuUuids: string[];
  /** The memory figures are peaks. */
  usage: JobUsage;
  gpu: JobGpuDetail | null;
  run: Run | null;
  /** Null for a job that only this machine knows. */
  pool: PoolPlace | null;
}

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
    state: "queued",
    reason: null,
    exitCode: null,
    node: null,
    pid: null,
    dependencyMet: false,
    held: false,
    attempts: 0,
    restarts: 0,
    retriesUsed: 0,
    preemptions: 0,
    lastPreemptedAtMs: null,
    startedAtMs: null,
    endedAtMs: null,
    runSeconds: 0,
    gpuUuids: [],
    usage: { cpuSeconds: 0, gpuSeconds: 0, memoryBytes: 0, gpuMemoryBytes: 0 },
    gpu: null,
    run: null,
    pool: null,
  }));
}
