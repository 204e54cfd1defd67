import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { Ledger } from "../accounts/ledger.js";
import { Dependencies } from "../jobs/dependencies.js";
import {
  hasEnded,
  isLogin,
  isPlaced,
  isQueued,
  type JobChange,
  type JobRecord,
  type PlacedRecord,
} from "../jobs/record.js";
import { InputError, NotFoundError } from "../model/errors.js";
import { groupBy } from "../model/statistics.js";
import { quoted } from "../model/text.js";
import type { JobFilter, JobStore, NewSubmission } from "../store/jobs.js";

export type TableChange = JobChange & { after: JobRecord };

interface TableEvents {
  /** Jobs were added or changed. `released` are the ids of others, whose dependencies this may have settled. */
  changed: [changes: readonly TableChange[], released: ReadonlySet<string>];
  ended: [JobRecord];
}

const NO_JOBS: ReadonlyMap<string, JobRecord> = new Map();

/** Every job, in a pool those of the other machines too: the unfinished ones in memory, and all of them in the store. */
export class JobTable extends EventEmitter<TableEvents> {
  /** In order of submission. */
  readonly active: Map<string, JobRecord> = new Map();
  /** The jobs that have processes on this machine, paused ones included. */
  readonly placed: Map<string, PlacedRecord> = new Map();
  readonly dependencies: Dependencies;
  private readonly byUser: Map<string, Map<string, JobRecord>> = new Map();
  private readonly bySubmission: Map<string, Map<string, JobRecord>> = new Map();
  private readonly queuedCounts: Map<string, number> = new Map();
  /** Its events are named by the ids of jobs and of arrays, so that a change wakes only those who wait for it. */
  private readonly watchers: EventEmitter = new EventEmitter().setMaxListeners(0);
  /** Changes that a full disk has kept out of the store so far. */
  private readonly unsaved: Map<string, JobRecord> = new Map();
  /** The jobs whose latest change can wait for the next write. */
  private readonly deferredIds: Set<string> = new Set();
  /** By submission, the jobs of a dry run that is being answered. */
  private supposed: ReadonlyMap<string, JobRecord[]> = new Map();
  private lastWriteFailed: boolean = false;

  constructor(
    private readonly store: JobStore,
    private readonly ledger: Ledger,
    private readonly log: Logger,
    isInPool: boolean,
  ) {
    super();
    // A pool adds a listener for each of its roles.
    this.setMaxListeners(0);
    this.dependencies = new Dependencies((id) => this.supposed.get(id) ?? this.named(id), isInPool);
    this.adopt(store.active().map((after) => ({ after })));
  }

  /** All or nothing, and on disk when it returns. */
  add(submissions: readonly NewSubmission[]): void {
    this.store.insert(submissions);
    this.adopt(submissions.flatMap(({ jobs }) => jobs.map((after) => ({ after }))));
  }

  /** Records what has already happened. If the store refuses it, it is tried again later. */
  save(changes: readonly TableChange[]): void {
    if (changes.length === 0) return;
    for (const { after } of changes) this.unsaved.set(after.id, after);
    this.flush();
    this.adopt(changes);
  }

  /** For a change to a placed job that the next daemon could learn from its run. It goes along with the next write. */
  saveLater(changes: readonly TableChange[]): void {
    if (changes.length === 0) return;
    for (const { after } of changes) this.deferredIds.add(after.id);
    this.adopt(changes);
  }

  /** Makes the changes only if they can be stored, and says whether they were. */
  saveOrRefuse(changes: readonly TableChange[]): boolean {
    if (!this.write(changes.map(({ after }) => after))) return false;
    this.adopt(changes);
    return true;
  }

  /** Takes a running job's growing accounts, which nobody need hear of. They are stored by the next `flushAll`. */
  tally(job: PlacedRecord): void {
    this.index({ before: this.active.get(job.id), after: job });
  }

  /** Takes a pool's word for how these jobs stand. */
  overwrite(records: readonly JobRecord[]): void {
    this.save(records.map((after) => ({ before: this.get(after.id), after })));
  }

  /** Answers a question with `dependencies` believing that these jobs have been submitted too. */
  supposing<T>(candidates: readonly JobRecord[], ask: () => T): T {
    this.supposed = groupBy(candidates, ({ submission }) => submission.id);
    try {
      this.dependencies.update(candidates.map((after) => ({ after })));
      return ask();
    } finally {
      this.dependencies.update(candidates.map((before) => ({ before })));
      this.supposed = new Map();
    }
  }

  /** Whether this daemon is the one to start and change the job, or its own part of it. */
  isHere({ pool, part }: JobRecord): boolean {
    if (part) return !part.isOver;
    return pool === null || pool.owner === this.store.idPrefix;
  }

  /** The placed jobs that take a slot, which is all but the logins. */
  get admitted(): PlacedRecord[] {
    return [...this.placed.values()].filter((job) => !isLogin(job));
  }

  get isWritable(): boolean {
    return this.unsaved.size === 0;
  }

  /** Writes what is unsaved, and says whether it could. */
  flush(): boolean {
    return this.write([]);
  }

  /** As `flush`, but with no transaction where no job has changed. */
  flushChanges(): boolean {
    return this.unsaved.size + this.deferredIds.size === 0 || this.flush();
  }

  /** Writes the running jobs' accounts too. */
  flushAll(): boolean {
    return this.write([...this.placed.values()]);
  }

  /** Whether a job, or any task of an array, has yet to end. */
  hasActive(id: string): boolean {
    return this.active.has(id) || this.bySubmission.has(id);
  }

  get(id: string): JobRecord | undefined {
    return this.named(id)[0];
  }

  /** The job with this full id, or the tasks of the array with it. */
  named(id: string): JobRecord[] {
    const job = this.active.get(id) ?? this.unsaved.get(id);
    if (job) return [job];
    const tasks = [...(this.bySubmission.get(id)?.values() ?? [])];
    const isWhole = tasks.length > 0 && tasks.length === tasks[0]!.submission.array?.count;
    return isWhole ? tasks.sort((a, b) => a.number - b.number) : this.freshest(this.store.named(id));
  }

  /** Completes what a person may type: a full id, the part after the dash, or `last` for their newest submission. */
  resolve(reference: string, user: string | null): string {
    const typed = reference.trim().toLowerCase();
    const candidates =
      typed === "last" && user !== null
        ? this.store.list({ user, exceptKind: "login", limit: 1 }).map((job) => job.submission.id)
        : [typed, this.idOfNumbered(typed), `${this.store.idPrefix}-${typed}`];
    const id = candidates.find((candidate) => candidate && (this.hasActive(candidate) || this.store.has(candidate)));
    if (candidates.length === 0) throw new NotFoundError("`last` is your newest job, and you have none. Give an id.");
    if (!id) throw new NotFoundError(`There is no job ${quoted(reference)}. \`fairwarp ps --all\` lists the jobs.`);
    return id;
  }

  /** The users who have unfinished jobs. */
  get users(): string[] {
    return [...this.byUser.keys()];
  }

  /** By id, in order of submission. */
  unfinishedOf(user: string): ReadonlyMap<string, JobRecord> {
    return this.byUser.get(user) ?? NO_JOBS;
  }

  queuedCountOf(user: string): number {
    return this.queuedCounts.get(user) ?? 0;
  }

  history(filter: JobFilter): JobRecord[] {
    return this.freshest(this.store.list(filter));
  }

  /** Resolves when the condition holds after a change to this job or array, when it has ended, or on the signal. */
  until(id: string, signal: AbortSignal, condition: (job: JobRecord) => boolean = () => false): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        const job = this.active.get(id);
        if (!signal.aborted && this.hasActive(id) && !(job && condition(job))) return;
        this.watchers.off(id, check);
        signal.removeEventListener("abort", check);
        resolve();
      };
      this.watchers.on(id, check);
      signal.addEventListener("abort", check);
      check();
    });
  }

  /** An array has the number of its first task, and names them all by it. `7_2` is the task of index 2. */
  private idOfNumbered(typed: string): string | undefined {
    const [, number, index = ""] = /^(\d+)(_\d+)?$/.exec(typed) ?? [];
    const id = number === undefined ? undefined : this.likeliestOf(this.store.idsOfNumber(Number(number)));
    const submissionId = id?.split("_")[0];
    if (submissionId?.endsWith(`-${Number(number)}`)) return submissionId + index;
    return index ? undefined : id;
  }

  /** Among jobs that share a number: one that was submitted and is unfinished, else any unfinished one, else the newest. */
  private likeliestOf(ids: readonly string[]): string | undefined {
    const unfinished = ids.filter((id) => this.hasActive(id.split("_")[0]!));
    const submitted = unfinished.filter((id) => this.get(id)!.submission.kind === "job");
    if (submitted.length < 2) return submitted[0] ?? unfinished[0] ?? ids[0];
    throw new InputError(`Several unfinished jobs have that number. Give one of ${submitted.join(", ")}.`);
  }

  private write(more: readonly JobRecord[]): boolean {
    try {
      const deferred = [...this.deferredIds].flatMap((id) => this.placed.get(id) ?? []);
      const newest = new Map([...deferred, ...this.unsaved.values(), ...more].map((job) => [job.id, job]));
      const jobs = [...newest.values()];
      this.ledger.commitWith(jobs, () => this.store.write(jobs));
      this.unsaved.clear();
      this.deferredIds.clear();
      this.lastWriteFailed = false;
    } catch (error) {
      if (!this.lastWriteFailed) this.log.error({ err: error }, "cannot write to the database, so no job starts");
      this.lastWriteFailed = true;
    }
    return !this.lastWriteFailed;
  }

  private freshest(stored: JobRecord[]): JobRecord[] {
    return stored.map((job) => this.active.get(job.id) ?? this.unsaved.get(job.id) ?? job);
  }

  private adopt(changes: readonly TableChange[]): void {
    for (const change of changes) this.index(change);
    this.emit("changed", changes, this.dependencies.update(changes));
    for (const { before, after } of changes) {
      if (before && !hasEnded(before) && hasEnded(after)) this.emit("ended", after);
      for (const id of new Set([after.id, after.submission.id])) this.watchers.emit(id);
    }
  }

  private index({ before, after }: TableChange): void {
    const { id, submission } = after;
    const newlyQueued = Number(isQueued(after)) - Number(before !== undefined && isQueued(before));
    if (newlyQueued !== 0) this.queuedCounts.set(submission.user, this.queuedCountOf(submission.user) + newlyQueued);
    if (isPlaced(after) && this.isHere(after)) this.placed.set(id, after);
    else this.placed.delete(id);
    if (hasEnded(after)) this.active.delete(id);
    else this.active.set(id, after);
    fileUnder(this.byUser, submission.user, after);
    fileUnder(this.bySubmission, submission.id, after);
  }
}

/** Keeps a job in its group until it has ended, and a group while it has a job. */
function fileUnder(groups: Map<string, Map<string, JobRecord>>, key: string, job: JobRecord): void {
  const group = groups.get(key) ?? new Map<string, JobRecord>();
  if (hasEnded(job)) group.delete(job.id);
  else group.set(job.id, job);
  if (group.size > 0) groups.set(key, group);
  else groups.delete(key);
}
