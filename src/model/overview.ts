import type { Job, JobRun } from "./job.js";
import type { DaemonStatus, LabEvent, NodeStatus, Reservation, User } from "./lab.js";
import { CPU, type ResourceId } from "./resources.js";
import type { JobPortion, ResourceSample, Sample } from "./sample.js";

/** The part of a job that anyone may see and that seldom changes. */
export interface JobRow
  extends Pick<
    Job,
    | "id"
    | "number"
    | "kind"
    | "name"
    | "user"
    | "state"
    | "reason"
    | "exitCode"
    | "targetRate"
    | "timeLimitSeconds"
    | "submittedAt"
    | "startedAt"
    | "endedAt"
    | "expectedStartAt"
    | "expectedEndAt"
    | "project"
    | "idleSince"
  > {
  /** Oldest first. */
  runs: Array<Pick<JobRun, "node" | "startedAt" | "endedAt" | "pauses">>;
  /** When a running job will reach its time limit, which each pause puts off. */
  timeLimitAt: string | null;
}

/** The machine at one moment, as the monitor and `top` show it. */
export interface Overview {
  status: DaemonStatus;
  node: NodeStatus;
  users: Array<User & { colour: number }>;
  reservations: Reservation[];
  /** Those that have started, the front of each user's queue, and the last to end. */
  jobs: JobRow[];
  sample: Sample;
}

export interface Snapshot extends Overview {
  type: "snapshot";
}

/** A new sample, and only those other parts that have changed. `jobs` holds the new and changed rows. */
export interface Update extends Partial<Overview> {
  type: "update";
  /** When the sample was taken, to the millisecond. */
  takenAt: string;
  sample: Sample;
  removedJobs?: string[];
  events?: LabEvent[];
}

export type StreamMessage = Snapshot | Update;

/** A browser cannot set a header on a WebSocket, so it offers this protocol and `bearer.TOKEN`. */
export const STREAM_PROTOCOL: string = "fairwarp.v1";
/** The code with which the stream closes when its token is revoked or expires. */
export const TOKEN_LAPSED: number = 1008;

export function applyMessage(overview: Overview | null, message: StreamMessage): Overview {
  const { type: _type, takenAt: _takenAt, removedJobs = [], events: _events, jobs = [], ...parts } = message as Update;
  const before = message.type === "snapshot" ? [] : overview!.jobs;
  const rows = new Map([...before, ...jobs].map((job) => [job.id, job]));
  for (const id of removedJobs) rows.delete(id);
  return { ...overview!, ...parts, jobs: [...rows.values()] };
}

export function resourceLabel(resource: ResourceId): string {
  return resource === CPU ? "CPU" : `GPU ${resource.slice("gpu".length)}`;
}

export function idleOf({ used, outside }: ResourceSample): number {
  return Math.max(0, 1 - used - outside);
}

/** What a job keeps from others: the memory that was set aside for it, or what it uses if that is more. */
export function heldBytesOf(job: Job, kind: "memoryBytes" | "gpuMemoryBytes"): number {
  const setAsideBytes = (job[kind] ?? 0) * (kind === "gpuMemoryBytes" ? job.gpuUuids.length : 1);
  return Math.max(setAsideBytes, job.usage[kind]);
}

/** The score as a fraction of the best attainable. Null with no busy job. */
export function attainedOf({ score, bestScore }: Sample): number | null {
  return score === null || !bestScore ? null : Math.min(1, score / bestScore);
}

/** Why a job runs no faster, short enough for a table. */
export function limitLabel({ limit, limitedBy }: JobPortion): string {
  return {
    idle: "Idle",
    satisfied: "Gets all it asks for",
    contended: `Competes for ${limitedBy === CPU ? "the CPU" : resourceLabel(limitedBy ?? CPU)}`,
    "max-cpus": "At its own core limit",
    "max-rate": "At its own rate limit",
    paced: "Paced by the policy",
  }[limit];
}
