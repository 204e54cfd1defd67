import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import { isActive } from "../model/job.js";
import { quoted } from "../model/text.js";
import type { JobFilter, JobStore, NewSubmission } from "../store/jobs.js";
import type { JobRecord } from "../store/records.js";
import { NotFoundError } from "./identity.js";
import type { Ledger } from "./ledger.js";

interface JobEvents {
  /** A job was added, or its state or settings changed. */
  changed: [JobRecord];
  ended: [JobRecord];
}

/** Every job, in a pool those of the other machines too: the active ones in memory, and all of them in the store. */
export class JobTable extends EventEmitter<JobEvents> {
  /** In order of submission. */
  readonly active: Map<string, JobRecord> = new Map();
  private readonly activeCounts: Map<string, number> = new Map();
  /** Changes that a full disk has kept out of the store so far. */
  private readonly unsaved: Map<string, JobRecord> = new Map();
  private lastFlushFailed: boolean = false;

  constructor(
    private readonly store: JobStore,
    private readonly ledger: Ledger,
    private readonly log: Logger,
  ) {
    super();
    // Every `wait` listens.
    this.setMaxListeners(0);
    for (const job of store.active()) this.track(job);
  }

  add(submissions: readonly NewSubmission[]): JobRecord[] {
    this.store.insert(submissions);
    const jobs = submissions.flatMap((submission) => submission.jobs);
    for (const job of jobs) this.track(job);
    for (const job of jobs) this.emit("changed", job);
    return jobs;
  }

  /** Records what has already happened. Returns false if the store refused it: it is then tried again later. */
  save(changed: JobRecord | readonly JobRecord[]): boolean {
    const jobs = [changed].flat();
    for (const job of jobs) this.unsaved.set(job.id, job);
    const stored = this.flush();
    for (const job of jobs) {
      const ended = !isActive(job) && this.untrack(job);
      this.emit("changed", job);
      if (ended) this.emit("ended", job);
    }
    return stored;
  }

  /** Takes a pool's word for how these jobs stand. An active job keeps its identity, as others hold on to it. */
  overwrite(records: readonly JobRecord[]): void {
    const jobs = records.map((record) => {
      const job = Object.assign(this.active.get(record.id) ?? {}, record, { usage: { ...record.usage } });
      if (isActive(job) && !this.active.has(job.id)) this.track(job);
      return job;
    });
    if (jobs.length > 0) this.save(jobs);
  }

  /** Whether this daemon is the one to start and change the job. */
  isHere({ pool }: JobRecord): boolean {
    return pool === null || pool.owner === this.store.idPrefix;
  }

  get isWritable(): boolean {
    return this.unsaved.size === 0;
  }

  /** Writes what is unsaved, together with the usage that those jobs have been charged. */
  flush(alsoJobs: Iterable<JobRecord> = []): boolean {
    try {
      this.ledger.commitWith(() => this.store.write([...this.unsaved.values(), ...alsoJobs]));
      this.unsaved.clear();
      this.lastFlushFailed = false;
    } catch (error) {
      if (!this.lastFlushFailed) this.log.error({ err: error }, "cannot write to the database, so no job starts");
      this.lastFlushFailed = true;
    }
    return !this.lastFlushFailed;
  }

  /** Whether a job, or any task of an array, has yet to end. */
  hasActive(id: string): boolean {
    return this.active.has(id) || this.activeCounts.has(id);
  }

  /** The job with this full id, or the tasks of the array with it. */
  named(id: string): JobRecord[] {
    const job = this.active.get(id) ?? this.unsaved.get(id);
    return job ? [job] : this.freshest(this.store.named(id));
  }

  /** Completes what a person may type: a full id, the part after the dash, or `last` for their newest submission. */
  resolve(reference: string, user: string | null): string {
    const typed = reference.trim().toLowerCase();
    const candidates =
      typed === "last" && user !== null
        ? this.store.list({ user, limit: 1 }).map((job) => job.submission.id)
        : [typed, `${this.store.idPrefix}-${typed}`, /^\d+$/.test(typed) && this.store.idOfNumber(Number(typed))];
    const id = candidates.find((candidate) => candidate && (this.hasActive(candidate) || this.store.has(candidate)));
    if (candidates.length === 0) throw new NotFoundError("`last` is your newest job, and you have none. Give an id.");
    if (!id) throw new NotFoundError(`There is no job ${quoted(reference)}. \`fairwarp ps --all\` lists the jobs.`);
    return id;
  }

  /** The unfinished jobs, oldest first: all of them, or those that came before the one with this id. */
  unfinished(before?: string): JobRecord[] {
    if (before === undefined) return [...this.active.values()];
    return this.store.activeIdsBefore(before).flatMap((id) => this.active.get(id) ?? []);
  }

  history(filter: JobFilter): JobRecord[] {
    return this.freshest(this.store.list(filter));
  }

  private freshest(stored: JobRecord[]): JobRecord[] {
    return stored.map((job) => this.active.get(job.id) ?? this.unsaved.get(job.id) ?? job);
  }

  private track(job: JobRecord): void {
    this.active.set(job.id, job);
    this.activeCounts.set(job.submission.id, (this.activeCounts.get(job.submission.id) ?? 0) + 1);
  }

  private untrack(job: JobRecord): boolean {
    if (!this.active.delete(job.id)) return false;
    const left = this.activeCounts.get(job.submission.id)! - 1;
    if (left > 0) this.activeCounts.set(job.submission.id, left);
    else this.activeCounts.delete(job.submission.id);
    return true;
  }
}
