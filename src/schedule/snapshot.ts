// What the planner is told. Every time is in seconds on one clock, the same as the `nowSeconds` given with it.
import type { PreemptMode } from "../model/job.js";
import type { QueueSettings } from "./settings.js";

export interface Gpu {
  uuid: string;
  model: string;
  /** What jobs can be promised. */
  memoryBytes: number;
  /** Held by processes that are not jobs. */
  outsideMemoryBytes: number;
  /** The driver lets one process at a time use it, so any job takes the whole card. */
  exclusiveMode?: boolean;
  /** How busy it is, from 0 to 1. */
  load: number;
}

export interface Machine {
  name: string;
  /** Nothing new starts here. Suspended jobs still resume, or the machine would never empty. */
  draining: boolean;
  /** How many jobs may run at once. */
  slots: number;
  cores: number;
  memoryBytes: number;
  gpus: readonly Gpu[];
  /** How busy its cores are, from 0 to 1. */
  cpuLoad: number;
  /** The part of `memoryBytes` that processes outside the queue have taken. */
  outsideMemoryBytes?: number;
  /** What governed users hold there outside their jobs. It counts towards their limits. */
  logins?: ReadonlyArray<Pick<QueueJob, "user" | "projectAccount"> & { gpus: number; memoryBytes: number }>;
}

/** What a job holds besides its one slot. Declared amounts count, and for a running job that declared no memory, what it uses. */
export interface Needs {
  /** Cores held outright, as in a batch log. Live jobs share CPU time, so theirs is 0. */
  cores: number;
  memoryBytes: number;
  gpus: number;
  /** On each of its GPUs. An exclusive job that leaves this at 0 is taken to want the whole card. */
  gpuMemoryBytes: number;
  /** Its GPUs are its alone. With `gpus` at 0, the whole machine is. */
  exclusive: boolean;
  /**
   * With `gpus` at 0: it is shown one shared GPU if there is one to give, but neither waits for it nor blocks it.
   * Clear this alone, leaving `gpus` at 0, once the job uses that GPU: it then counts as a sharer there.
   */
  gpuOptional: boolean;
  /** The only machine that it may run on. */
  machine: string | null;
  /** How many machines it needs at once, with all of the above on each. Absent means one. */
  nodes?: number;
  /** The machines that it may run on. Absent means any. */
  among?: readonly string[];
  /** The GPU models that it accepts. Absent or empty means any. */
  gpuModels?: readonly string[];
}

/** A job that may start as soon as there is room. Leave out those held by a start time, dependency or array limit. */
export interface QueueJob {
  id: string;
  user: string;
  /** The account of its project, which is listed among the users. */
  projectAccount?: string;
  /** Higher goes first, and may preempt lower. */
  priority: number;
  /** A requeued job keeps its first submit time. Ties keep the order of the list. */
  submittedAtSeconds: number;
  needs: Needs;
  timeLimitSeconds: number | null;
  preempt: PreemptMode;
  /** From being told to go (the warning signal, or TERM) until it is killed. */
  graceSeconds: number;
  preemptions: number;
  lastPreemptedAtSeconds: number | null;
  /** The id of the reservation that it runs in. */
  reservation: string | null;
}

/**
 * - `running`
 * - `suspended`: frozen by the planner. It gives up its slot, cores and turn on its GPUs, and keeps its memory.
 * - `paused`: frozen by its user. It keeps everything and can be a victim. A job that is both is `suspended`.
 * - `ending`: told to go, for whatever cause, and not yet gone. Its room is counted on, but not yet handed out.
 */
export type PlacedState = "running" | "suspended" | "paused" | "ending";

export interface PlacedJob extends QueueJob {
  state: PlacedState;
  /** A job on several machines is listed for each, under one id. All but the first are its parts. */
  gangSize?: number;
  isPart?: boolean;
  machine: string;
  gpuUuids: readonly string[];
  /** When it last started or resumed. */
  startedAtSeconds: number;
  /** Time already counted against its limit: before `startedAtSeconds` while it runs, and all of it while frozen. */
  ranSeconds: number;
  /** Where its user has paused it: when it would have reached its time limit otherwise. Its claim on room ends then. */
  promisedEndSeconds?: number;
  /** The cores and GPUs that it has used, on average. */
  busyness?: number;
  /** Present where its GPU memory can be moved to the host, or has been. */
  gpuSwap?: {
    /**
     * - `busy`: on the card, and may move only while the job is suspended.
     * - `idle`: on the card, and may move whenever another job needs the room.
     * - `leaving`, `away`
     * - `wanted`: away, and the job is waiting for it.
     */
    state: "busy" | "idle" | "leaving" | "away" | "wanted";
    /** On all its GPUs together. */
    bytes: number;
    /** The memory that a copy takes on the host, beyond what `needs` covers. */
    hostBytes: number;
  };
}

/** Null is no limit. They count across all machines. */
export interface UserLimits {
  runningJobs: number | null;
  gpus: number | null;
  memoryBytes: number | null;
}

export type HeldAmounts = Record<keyof UserLimits, number>;

export interface QueueUser {
  name: string;
  weight: number;
  /** Resource-seconds, decayed to now with `decayedUse`. */
  recentUse: number;
  limits: UserLimits;
  /** On machines that the snapshot leaves out. */
  heldElsewhere?: HeldAmounts;
}

/** Made by `bookReservation`. Its jobs use its room first, and may add any room that is free beside it. */
export interface BookedRoom {
  id: string;
  machine: string;
  startSeconds: number;
  endSeconds: number;
  /** These take the same fraction of the machine's slots, and at least one. */
  cores: number;
  memoryBytes: number;
  /** Whole devices. */
  gpuUuids: readonly string[];
}

export interface QueueSnapshot {
  machines: readonly Machine[];
  waiting: readonly QueueJob[];
  placed: readonly PlacedJob[];
  /** A user who is not listed has weight 1, no recent use and no limits. */
  users: readonly QueueUser[];
  /** Those that have ended are ignored. */
  reservations: readonly BookedRoom[];
  /** Start from `DEFAULT_QUEUE_SETTINGS`. */
  settings: QueueSettings;
}

export const NO_NEEDS: Needs = {
  cores: 0,
  memoryBytes: 0,
  gpus: 0,
  gpuMemoryBytes: 0,
  exclusive: false,
  gpuOptional: false,
  machine: null,
};

export const NO_LIMITS: UserLimits = { runningJobs: null, gpus: null, memoryBytes: null };
