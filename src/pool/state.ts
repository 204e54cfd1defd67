import { EventEmitter } from "node:events";
import type { OwnSettings } from "../accounts/users.js";
import { type JobInFormat1, jobFromFormat1, settingsFromFormat1, submissionFromFormat1 } from "../jobs/format-1.js";
import { newJobs } from "../jobs/record.js";
import type { Entry } from "./etcd.js";
import type { Advice, Batch, GroupSummary, MachineRecord, SharedJob } from "./records.js";
import type { Secret } from "./secret.js";

export interface StateChange {
  jobIds: string[];
  /** The kinds of key that changed, such as "machines". */
  kinds: Set<string>;
}

/** This daemon's copy of what etcd holds for the pool. */
export class PoolState extends EventEmitter<{ change: [StateChange]; unreadable: [path: string] }> {
  /** Everything up to here has been seen. */
  revision: number = 0;
  readonly machines: Map<string, MachineRecord> = new Map();
  /** The revision since which each has held a lease. */
  readonly alive: Map<string, number> = new Map();
  readonly summaries: Map<string, GroupSummary> = new Map();
  readonly advice: Map<string, Advice> = new Map();
  readonly users: Map<string, OwnSettings> = new Map();
  /** In order of submission. Replace a job by writing to etcd, and never change it in place. */
  readonly jobs: Map<string, SharedJob> = new Map();
  readonly jobIdsByBatch: Map<string, string[]> = new Map();
  private readonly revisions: Map<string, number> = new Map();

  constructor() {
    super();
    this.setMaxListeners(0);
  }

  get keyCount(): number {
    return this.revisions.size;
  }

  /** What a write to the key must be guarded by: 0 while it does not exist. */
  revisionOf(path: string): number {
    return this.revisions.get(path) ?? 0;
  }

  replace(entries: readonly Entry[], revision: number, secret: Secret): void {
    const { machines, alive, summaries, advice, users, jobs, jobIdsByBatch, revisions } = this;
    for (const map of [machines, alive, summaries, advice, users, jobs, jobIdsByBatch, revisions]) map.clear();
    this.revision = 0;
    this.apply(entries, secret, revision);
  }

  /** A daemon applies its own writes ahead of the watch, which then leaves out `seenUpTo`. */
  apply(entries: readonly Entry[], secret: Secret, seenUpTo: number = this.revision): void {
    const change: StateChange = { jobIds: [], kinds: new Set() };
    for (const entry of entries) {
      if (entry.revision <= Math.max(this.revision, this.revisionOf(entry.path))) continue;
      if (entry.value) this.revisions.set(entry.path, entry.revision);
      else this.revisions.delete(entry.path);
      try {
        this.take(entry, secret, change);
      } catch {
        this.emit("unreadable", entry.path);
      }
    }
    this.revision = Math.max(this.revision, seenUpTo);
    if (change.kinds.size > 0) this.emit("change", change);
  }

  /** The machines that hold a lease, longest-standing first. */
  liveMachines(group?: number): MachineRecord[] {
    return [...this.alive]
      .sort(([, a], [, b]) => a - b)
      .flatMap(([name]) => this.machines.get(name) ?? [])
      .filter((record) => group === undefined || record.group === group);
  }

  /** Elected as etcd's own recipe does it, by the oldest leased key. Without a group: the whole pool's steward. */
  leadOf(group?: number): MachineRecord | undefined {
    return this.liveMachines(group)[0];
  }

  machineOfHome(home: string | null): MachineRecord | undefined {
    return [...this.machines.values()].find((record) => record.home === home);
  }

  private take(entry: Entry, secret: Secret, change: StateChange): void {
    const { path, value } = entry;
    const [, kind = "", name = ""] = /^state\/([^/]+)\/(.*)$/s.exec(path) ?? [];
    change.kinds.add(kind);
    const keep = <T>(map: Map<string, T>, read: (bytes: Buffer) => T = (bytes): T => JSON.parse(String(bytes))): void =>
      void (value ? map.set(name, read(value)) : map.delete(name));
    if (kind === "alive") keep(this.alive, () => entry.createdRevision);
    else if (kind === "machines") keep(this.machines);
    else if (kind === "summaries") keep(this.summaries);
    else if (kind === "advice") keep(this.advice);
    else if (kind === "users") keep(this.users);
    else if (kind === "jobs") {
      const [batch, id] = name.split("/") as [string, string];
      if (!id) this.takeBatch(batch, value && secret.open<Batch>(path, value), change);
      else if (value) this.takeJob(secret.open(path, value), change);
    }
  }

  private takeBatch(id: string, batch: Batch | null, change: StateChange): void {
    if (!batch) {
      for (const jobId of this.jobIdsByBatch.get(id) ?? []) this.jobs.delete(jobId);
      this.jobIdsByBatch.delete(id);
      return;
    }
    const { group, owner, submissions } = batch;
    const unclaimed = { hops: 0, movedAtMs: 0, offeredTo: null, offeredGpuUuids: [], claims: 0, attemptsAtClaim: 0 };
    const pool = { batch: id, group, owner, lapsed: false, ...unclaimed };
    // Records of format 1 stay in etcd as they are after an upgrade, until their jobs change or expire.
    const jobs = submissions.flatMap(({ submission, indexes, settings }) =>
      newJobs(submissionFromFormat1(submission), indexes, settingsFromFormat1(settings)),
    );
    this.jobIdsByBatch.set(
      id,
      jobs.map((job) => job.id),
    );
    for (const job of jobs) {
      this.jobs.set(job.id, { ...job, pool });
      change.jobIds.push(job.id);
    }
  }

  private takeJob(stored: Omit<SharedJob, "submission"> | JobInFormat1, change: StateChange): void {
    const job = "phase" in stored ? stored : (jobFromFormat1(stored) as Omit<SharedJob, "submission">);
    this.jobs.set(job.id, { ...job, submission: this.jobs.get(job.id)!.submission });
    change.jobIds.push(job.id);
  }
}
