import { SortedList } from "../model/sorted-list.js";
import type { QueueJob } from "../schedule/snapshot.js";
import { queueJobOf } from "./for-planner.js";
import type { Hold } from "./reasons.js";
import { bySubmission, type JobRecord } from "./record.js";

export interface Waiter {
  readonly job: JobRecord;
  readonly forPlanner: QueueJob;
}

/** Ready jobs that differ only in age, oldest first. Whatever keeps one waiting keeps the younger ones too. */
export type Cohort = SortedList<Waiter>;

interface Entry extends Waiter {
  hold: Hold | null;
  cohortKey: string | null;
}

/** The tasks of an array with a limit that nothing else holds. */
interface Turnstile {
  limit: number;
  taken: Set<string>;
  through: SortedList<Entry>;
  behind: SortedList<Entry>;
}

function byAge(first: Waiter, second: Waiter): number {
  return bySubmission(first.job, second.job);
}

function beginMsOf({ job }: Entry): number {
  return Date.parse(job.settings.beginAt!);
}

/** The queued jobs, sorted into those that are held and cohorts of those that are ready. It is told of each change. */
export class WaitingLine {
  readonly cohorts: Map<string, Cohort> = new Map();
  /** The ids of the jobs whose dependency has failed. */
  readonly hopeless: Set<string> = new Set();
  private readonly entries: Map<string, Entry> = new Map();
  private readonly turnstiles: Map<string, Turnstile> = new Map();
  private readonly early: SortedList<Entry> = new SortedList((a, b) => beginMsOf(a) - beginMsOf(b) || byAge(a, b));

  /** Jobs that are not ours to plan for only take their turn in their array's limit. */
  constructor(
    private readonly holdOn: (job: JobRecord) => Hold | null,
    private readonly isOurs: (job: JobRecord) => boolean = () => true,
  ) {}

  get ids(): Iterable<string> {
    return this.entries.keys();
  }

  /** When the next job's start time comes, or Infinity. */
  get nextBeginMs(): number {
    const [first] = this.early.items;
    return first ? beginMsOf(first) : Number.POSITIVE_INFINITY;
  }

  /** A job that is "taken" has room or is about to, and one that is "absent" no longer concerns this line. */
  update(job: JobRecord, standing: "waiting" | "taken" | "absent"): void {
    const turnstile = this.turnstileOf(job);
    this.remove(job.id, turnstile);
    if (standing === "waiting") this.add(job, turnstile);
    else if (standing === "taken") turnstile?.taken.add(job.id);
    if (turnstile) this.turn(job.submission.id, turnstile);
  }

  /** Looks again at a waiting job whose hold may have changed. */
  reconsider(id: string): void {
    const entry = this.entries.get(id);
    if (entry) this.update(entry.job, "waiting");
  }

  /** Releases the jobs whose start time has come. */
  advanceTo(nowMs: number): void {
    const dueCount = this.early.items.findIndex((entry) => beginMsOf(entry) > nowMs);
    for (const { job } of this.early.items.slice(0, dueCount < 0 ? undefined : dueCount)) this.reconsider(job.id);
  }

  holdOf(id: string): Hold | null {
    const entry = this.entries.get(id);
    if (!entry?.hold || !this.isOurs(entry.job)) return null;
    // A dependency's details change without the job being released.
    return this.holdOn(entry.job) ?? entry.hold;
  }

  cohortOf(id: string): Cohort | undefined {
    return this.cohorts.get(this.entries.get(id)?.cohortKey ?? "");
  }

  private turnstileOf({ submission }: JobRecord): Turnstile | undefined {
    const limit = submission.array?.limit ?? null;
    if (limit === null) return undefined;
    const turnstile = this.turnstiles.get(submission.id) ?? {
      limit,
      taken: new Set(),
      through: new SortedList<Entry>(byAge),
      behind: new SortedList<Entry>(byAge),
    };
    this.turnstiles.set(submission.id, turnstile);
    return turnstile;
  }

  private add(job: JobRecord, turnstile: Turnstile | undefined): void {
    const entry: Entry = { job, forPlanner: queueJobOf(job), hold: this.holdOn(job), cohortKey: null };
    this.entries.set(job.id, entry);
    if (entry.hold?.kind === "begin") this.early.add(entry);
    if (entry.hold?.kind === "dependency-failed" && this.isOurs(job)) this.hopeless.add(job.id);
    if (entry.hold) return;
    if (turnstile) this.keepBehind(entry, turnstile);
    else this.join(entry);
  }

  private remove(id: string, turnstile: Turnstile | undefined): void {
    turnstile?.taken.delete(id);
    const entry = this.entries.get(id);
    if (!entry) return;
    this.entries.delete(id);
    this.hopeless.delete(id);
    if (entry.hold?.kind === "begin") this.early.delete(entry);
    for (const list of [turnstile?.through, turnstile?.behind]) list?.delete(entry);
    this.leave(entry);
  }

  /** Lets through the oldest tasks, as many as the limit leaves room for. */
  private turn(submissionId: string, turnstile: Turnstile): void {
    const { limit, taken, through, behind } = turnstile;
    const room = Math.max(0, limit - taken.size);
    for (;;) {
      const [last, next] = [through.items.at(-1), behind.items[0]];
      if (last && (through.items.length > room || (next && byAge(next, last) < 0))) {
        through.delete(last);
        this.leave(last);
        this.keepBehind(last, turnstile);
      } else if (next && through.items.length < room) {
        behind.delete(next);
        through.add(next);
        this.join(next);
      } else break;
    }
    if (taken.size + through.items.length + behind.items.length === 0) this.turnstiles.delete(submissionId);
  }

  private keepBehind(entry: Entry, { limit, behind }: Turnstile): void {
    entry.hold = { kind: "array-limit", limit };
    behind.add(entry);
  }

  private join(entry: Entry): void {
    entry.hold = null;
    if (!this.isOurs(entry.job)) return;
    entry.cohortKey = JSON.stringify({ ...entry.forPlanner, id: undefined, submittedAtSeconds: undefined });
    const cohort = this.cohorts.get(entry.cohortKey) ?? new SortedList(byAge);
    this.cohorts.set(entry.cohortKey, cohort);
    cohort.add(entry);
  }

  private leave(entry: Entry): void {
    if (entry.cohortKey === null) return;
    const cohort = this.cohorts.get(entry.cohortKey)!;
    cohort.delete(entry);
    if (cohort.items.length === 0) this.cohorts.delete(entry.cohortKey);
    entry.cohortKey = null;
  }
}
