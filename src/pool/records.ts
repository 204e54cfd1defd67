// What etcd holds, and where. It outlives daemons, so changing a shape needs a new format.

import type { PoolEvent } from "../jobs/events.js";
import { isQueued, type JobRecord, type PoolPlace, type Submission } from "../jobs/record.js";
import { transition } from "../jobs/transition.js";
import type { JobSettings } from "../model/job.js";
import type { RecentUse, Reservation } from "../model/lab.js";
import { now } from "../queue/clock.js";
import type { Summary } from "../schedule/hierarchy/summary.js";
import type { Machine } from "../schedule/snapshot.js";

export const POOL_FORMAT: number = 2;

/** Every daemon watches what lies below "state/". Jobs, batches and launches are sealed, and the rest is JSON. */
export const PATHS = {
  charter: "charter",
  nextNumber: "next-number",
  /** The batch's launches, by submission id. Erased once its jobs have ended. */
  launches: (batch: string): string => `launches/${batch}`,
  learned: (group: number | ""): string => `learned/${group}`,
  state: "state/",
  machine: (name: string): string => `state/machines/${name}`,
  /** Held under the machine's lease. */
  alive: (name: string): string => `state/alive/${name}`,
  summary: (group: number): string => `state/summaries/${group}`,
  advice: (group: number): string => `state/advice/${group}`,
  user: (name: string): string => `state/users/${name}`,
  batch: (batch: string): string => `state/jobs/${batch}/`,
  job: (job: SharedJob): string => `state/jobs/${job.pool.batch}/${job.id}`,
} as const;

/** What all of a pool's daemons must agree on. The first to arrive writes it. */
export interface Charter {
  format: number;
  /** Whose pool it is, or null for a multi-user one. */
  uid: number | null;
  /** In base64. Null when the daemons have it from --pool-key. */
  key: string | null;
  keyFingerprint: string;
}

export interface MachineRecord {
  /** The id prefix of its home, which tells a restarted daemon from another of the same name. */
  home: string;
  group: number;
  peer: { host: string; port: number };
  url: string;
  machine: Machine;
  reservations: Reservation[];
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

/** A group's room: now, if lower priorities were preempted, and with nothing running. */
export interface GroupSummary {
  free: Summary;
  clearable: Summary;
  capacity: Summary;
}

/** What rebalancing says of each machine of a group, by name. */
export type Advice = Record<string, string>;

/** Whether any machine may claim it. */
export function isUnclaimed(job: SharedJob): boolean {
  return isQueued(job) && (job.pool.owner === null || job.pool.lapsed);
}

/** The job as it should stand in etcd after one of the pool's decisions, none of which has effects. */
export function afterEvent(job: JobRecord, event: PoolEvent): SharedJob {
  return transition(job, event, now()).job as SharedJob;
}
