// What etcd holds, and where. It outlives daemons, so changing a shape needs a new format.
import type { PoolEvent } from "../jobs/events.js";
import {
  type Filing,
  hasEnded,
  isQueued,
  type JobRecord,
  type PartEnd,
  type PoolPlace,
  type Submission,
} from "../jobs/record.js";
import { transition } from "../jobs/transition.js";
import type { JobSettings } from "../model/job.js";
import type { RecentUse, Reservation } from "../model/lab.js";
import { now } from "../queue/clock.js";
import type { Summary } from "../schedule/hierarchy/summary.js";
import type { Gpu, HeldAmounts, Machine } from "../schedule/snapshot.js";

export const POOL_FORMAT: number = 2;

/**
 * Every daemon watches the roster, which seldom changes, and its own group. Of other groups it watches only the batches
 * that concern it. Jobs, batches and launches are sealed, and the rest is JSON.
 */
export const PATHS = {
  charter: "charter",
  nextNumber: "next-number",
  /** The batch's launches, by submission id. Erased once its jobs have ended. */
  launches: (batch: string): string => `launches/${batch}`,
  learned: (group: number | ""): string => `learned/${group}`,
  digest: (group: number | ""): string => `digests/${group}`,
  /** Each daemon rewrites its own now and then, and so can tell when etcd has gone back in time. */
  mark: (home: string): string => `marks/${home}`,

  roster: "state/",
  machine: (name: string): string => `state/machines/${name}`,
  /** Held under the machine's lease. */
  alive: (name: string): string => `state/alive/${name}`,
  user: (name: string): string => `state/users/${name}`,
  /** It outlasts the group's last machine, as jobs may still be filed under the group. */
  knownGroup: (group: number): string => `state/groups/${group}`,
  /** When etcd was last found to have been restored or wiped. */
  epoch: "state/epoch/",

  group: (group: number): string => `groups/${group}/`,
  load: (group: number, name: string): string => `groups/${group}/loads/${name}`,
  advice: (group: number): string => `groups/${group}/advice/`,
  /** Says that a batch of another group's has jobs for this one. */
  guest: (group: number, { filedUnder, batch }: Filing): string => `groups/${group}/guests/${filedUnder}/${batch}`,
  batch: ({ filedUnder, batch }: Filing): string => `groups/${filedUnder}/jobs/${batch}/`,
  job: (filing: Filing, id: string): string => PATHS.batch(filing) + id,
  /** Written by the machine of that rank in the job's gang. */
  part: (filing: Filing, id: string, rank: number): string => `${PATHS.job(filing, id)}/${rank}`,
} as const;

/** What all of a pool's daemons must agree on. The first to arrive writes it. */
export interface Charter {
  format: number;
  /** Whose pool it is, or null for a multi-user one. */
  uid: number | null;
  /** In base64. Null when the daemons have it from --pool-key. */
  key: string | null;
  keyFingerprint: string;
  /** Format 1 did not record it. */
  foundedAtMs?: number;
}

export interface MachineRecord {
  /** The id prefix of its home, which tells a restarted daemon from another of the same name. */
  home: string;
  group: number;
  peer: { host: string; port: number };
  url: string;
  /** As it is when idle. */
  machine: Machine;
  reservations: Reservation[];
  /** The latest epoch in which it has written back what it knows. */
  epoch?: number;
}

/** What drifts all the time, and so is told only to the machine's own group. */
export interface MachineLoad {
  cpuLoad: number;
  gpus: Array<Pick<Gpu, "load" | "outsideMemoryBytes">>;
  recentUse: RecentUse[];
}

/** One request's jobs. A job has no key of its own until something happens to it, so any request is one write. */
export interface Batch {
  group: number;
  /** Set for the jobs that a machine already had when it joined. */
  owner: string | null;
  submissions: Array<{ submission: Submission; indexes: Array<number | null>; settings: JobSettings }>;
}

export type SharedJob = JobRecord & { pool: PoolPlace };

/** What one of a gang's other machines says of its part. It is either ready or has ended. */
export interface PartStatus {
  key: string;
  ready: { address: string; port: number; gpuUuids: string[]; isSuspended: boolean } | null;
  end: PartEnd | null;
}

/** What one task gets on a machine where the job wants more than it can have. */
export interface Bottleneck {
  machine: string;
  /** Only where it is the CPU that is short. */
  cores: number | null;
  /** Kernel launches a second, which compare even between GPUs of different speeds. */
  launches: number | null;
}

/** A group's room: now, if lower priorities were preempted, and with nothing running. */
export interface GroupSummary {
  free: Summary;
  clearable: Summary;
  capacity: Summary;
}

/** All that a group tells the others. */
export interface GroupDigest {
  room: GroupSummary;
  /** What each account that has a limit holds on the group's machines. */
  holdings: Array<[account: string, holding: HeldAmounts]>;
  recentUse: RecentUse[];
}

/** What rebalancing says of each machine of a group, by name. */
export type GroupAdvice = Record<string, string>;

/** Whether any machine may claim it. */
export function isUnclaimed(job: SharedJob): boolean {
  return isQueued(job) && (job.pool.owner === null || job.pool.lapsed);
}

/** Whether it is known to have ended, and is not only presumed lost. */
export function isSettled(job: JobRecord): boolean {
  return hasEnded(job) && !job.pool?.lapsed;
}

/** The job as it should stand in etcd after one of the pool's decisions, none of which has effects. */
export function afterEvent(job: JobRecord, event: PoolEvent): SharedJob {
  return transition(job, event, now()).job as SharedJob;
}
