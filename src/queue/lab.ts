import type { IncomingMessage, ServerResponse } from "node:http";
import type { Caller } from "../accounts/identity.js";
import type { OwnSettings } from "../accounts/users.js";
import type { JobAction } from "../jobs/events.js";
import type { JobRecord } from "../jobs/record.js";
import type { AdoptionRequest, AttachNews, DryRun, Explanation, Job, JobRequest } from "../model/job.js";
import type { NodeStatus, Reservation, ReservationRequest, UsageRow } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import type { UsageQuery } from "../store/usage.js";
import type { JobQuery } from "./job-list.js";
import type { LogChunks, LogQuery } from "./log-chunks.js";
import type { LogChoice } from "./log-deletion.js";

/** One machine answers at once, and a pool may have to ask others. */
export type Answer<T> = T | Promise<T>;

export interface Drain {
  draining: boolean;
  reason: string | null;
}

export type Booked = Reservation & { warning: string | null };

/** A request for a job's raw streams, with its path below /api/v1. */
export interface StreamCall {
  caller: Caller;
  path: string;
  /** The run that it is about. Without one it concerns the job as it stands. */
  attempt?: number;
  request: IncomingMessage;
  response: ServerResponse;
}

/**
 * All that can be asked of the machines behind a daemon, be they one or a pool. The routes know nothing else, so the
 * compiler makes sure that a pool has an answer to whatever a machine has.
 */
export interface Lab {
  /** The full id of the job or array that a person has named. */
  resolve(reference: string, caller: Caller | null): Answer<string>;
  /** Queues all the jobs, or none. */
  submit(requests: readonly JobRequest[], caller: Caller): Answer<JobRecord[]>;
  /** The process is one of this machine's. */
  adopt(request: AdoptionRequest, caller: Caller): Promise<JobRecord>;
  dryRun(requests: readonly JobRequest[], caller: Caller): Answer<DryRun[]>;
  /** Oldest first. */
  list(query: JobQuery, caller: Caller | null): Answer<Iterable<Job>>;
  describe(jobs: readonly JobRecord[], caller: Caller | null): Answer<Iterable<Job>>;
  explain(job: JobRecord, caller: Caller | null): Answer<Explanation>;
  /** Acts on one submission's jobs, and describes them as they then stand. */
  act(jobs: readonly JobRecord[], caller: Caller, action: JobAction): Answer<Iterable<Job>>;
  readLog(job: JobRecord, query: LogQuery, caller: Caller, closed: AbortSignal): Answer<LogChunks>;
  /** Counts a client as present until the signal, and tells it of the job's runs and of its end. */
  attend(job: JobRecord, clientId: number, caller: Caller, closed: AbortSignal): AsyncIterable<AttachNews>;
  /** That client has gone for good. */
  dismiss(job: JobRecord, clientId: number, caller: Caller): Answer<void>;
  /** Passes the request on to the machine that has the job's streams. Returns false if that is this one. */
  relay(job: JobRecord, call: StreamCall): Answer<boolean>;
  nodes(): Answer<NodeStatus[]>;
  drain(node: string, drain: Drain, caller: Caller): Answer<NodeStatus>;
  forget(node: string): Answer<void>;
  /** With null, the user's or project's account loses all that was set for it. */
  changeAccount(account: string, changes: OwnSettings | null): Answer<void>;
  /** Returns the bytes that it freed. */
  deleteLogs(choice: LogChoice): Answer<number>;
  usage(query: UsageQuery): Answer<UsageRow[]>;
  outsideUsage(query: UsageQuery): Answer<OutsideUsageRow[]>;
  reserve(request: ReservationRequest & { user: string }, caller: Caller): Answer<Booked>;
  cancelReservation(reservation: Reservation, caller: Caller): Answer<void>;
}
