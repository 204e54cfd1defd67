import type { GpuStatus } from "./gpu.js";
import type { OutsideProgram } from "./outside.js";

export interface PolicySettings {
  name: string;
  beta: number;
  efficiency: number;
}

/** What the operator has laid down for every job. Null is no rule. */
export interface SiteRules {
  defaultTimeSeconds: number | null;
  maxTimeSeconds: number | null;
  defaultMemoryBytes: number | null;
}

export interface DaemonStatus {
  version: string;
  node: string;
  pid: number;
  url: string;
  startedAt: string;
  multiUser: boolean;
  /** The machine and its jobs are a model, as in `demo --simulated`. */
  simulated: boolean;
  policy: PolicySettings;
  /** The names that the policy can be switched to. */
  policies: string[];
  cpuControl: string;
  cpuControlReason: string;
  /** Why there is no GPU sharing, or null. */
  gpuProblem: string | null;
  /** The fault of the machine that keeps jobs from starting, or null. */
  problem: string | null;
  rules: SiteRules;
}

export interface NodeStatus {
  name: string;
  state: "up" | "draining" | "drained" | "down";
  reason: string | null;
  cores: number;
  memoryBytes: number;
  /** Promised to running and paused jobs through `--mem`. */
  committedMemoryBytes: number;
  usedMemoryBytes: number;
  /** Held by logins and by all else that is no job. */
  outsideMemoryBytes: number;
  /** The largest of the programs that are neither jobs nor logins. */
  outside: OutsideProgram[];
  /** The largest of the programs in logins. */
  inLogins: OutsideProgram[];
  maxRunning: number;
  running: number;
  /** In a pool, the length of the queue that all its machines share. */
  queued: number;
  cpuUtilization: number;
  gpus: GpuStatus[];
  /** Its monitor. */
  url: string;
  /** Null for a machine on its own. */
  group: number | null;
  /** Whether it places its group's jobs. */
  lead: boolean;
  /** What rebalancing would do about it, where that is turned on. */
  advice: string | null;
}

/** What an administrator sets for a user. A null limit is no limit. */
export interface UserSettings {
  weight: number;
  maxRunning: number | null;
  /** Cores in use at once, on each machine. */
  maxCpus: number | null;
  maxGpus: number | null;
  maxMemoryBytes: number | null;
  /** The highest `--priority` that the user may ask for. */
  maxPriority: number;
  /** Whether the user may take what others cannot take back: reservations, `--target-rate` and `--preempt never`. */
  guarantees: boolean;
}

export const DEFAULT_USER_SETTINGS: UserSettings = {
  weight: 1,
  maxRunning: null,
  maxCpus: null,
  maxGpus: null,
  maxMemoryBytes: null,
  maxPriority: 0,
  guarantees: false,
};

/** A user's use of one machine, as it stood at a moment. */
export interface RecentUse {
  user: string;
  recentUseSeconds: number;
  recentUseAtMs: number;
}

export interface User extends UserSettings {
  name: string;
  /** Dominant share times seconds, decaying by the half-life. */
  recentUseSeconds: number;
  running: number;
  queued: number;
}

export interface ReservationRequest {
  /** Books the same room on this many machines of a pool, under one id. */
  nodes?: number;
  name?: string;
  /** Whose jobs may run in it. By default the caller's. */
  user?: string;
  node?: string;
  startAt: string;
  endAt: string;
  cores?: number;
  memoryBytes?: number;
  gpus?: number;
}

export interface Reservation {
  id: string;
  name: string | null;
  user: string;
  node: string;
  startAt: string;
  endAt: string;
  cores: number;
  memoryBytes: number;
  gpuUuids: string[];
}

export const USAGE_PERIODS = ["total", "day", "week", "month"] as const;
export type UsagePeriod = (typeof USAGE_PERIODS)[number];

export const MAX_JOBS_IN_USAGE: number = 10_000;
export const USAGE_SUBJECTS = ["user", "project", "job"] as const;
export type UsageSubject = (typeof USAGE_SUBJECTS)[number];

export interface UsageAmounts {
  cpuSeconds: number;
  gpuSeconds: number;
  /** Booked by reservations or asked for by jobs, whether used or not. */
  reservedCpuSeconds: number;
  reservedGpuSeconds: number;
  /** Memory in use, times the seconds for which it was. Pauses count. */
  memoryByteSeconds: number;
  /** The same for what was kept from others: the amount set aside, or in use if that is more. */
  heldMemoryByteSeconds: number;
  gpuMemoryByteSeconds: number;
  heldGpuMemoryByteSeconds: number;
}

export const NO_AMOUNTS: UsageAmounts = {
  cpuSeconds: 0,
  gpuSeconds: 0,
  reservedCpuSeconds: 0,
  reservedGpuSeconds: 0,
  memoryByteSeconds: 0,
  heldMemoryByteSeconds: 0,
  gpuMemoryByteSeconds: 0,
  heldGpuMemoryByteSeconds: 0,
};

export interface UsageRow extends UsageAmounts {
  /** Null in a report by project. */
  user: string | null;
  /** In a report by project or by job. Null is what was run outside any project. */
  project?: string | null;
  /** In a report by job: its id and name. */
  job?: string;
  name?: string | null;
  /** The period's first day in the daemon's time zone, or null for the total. */
  period: string | null;
}

/** A change that somebody asked for. */
export interface AuditEntry {
  at: string;
  user: string;
  /** The route's name in the OpenAPI document. */
  action: string;
  /** The job, user, project, machine or reservation. */
  target: string | null;
  /** The request's body. */
  details: Record<string, unknown>;
}

/** The keys of the configuration that a reload found changed. */
export interface Reloaded {
  changed: string[];
  needRestart: string[];
  /** Sentences about settings that were taken but look mistaken. It is left out when there are none. */
  warnings?: string[];
}

/** Something worth marking on a time axis. */
export interface LabEvent {
  at: string;
  kind: "policy" | "preemption" | "reservation" | "drain" | "daemon";
  jobId: string | null;
  text: string;
}
