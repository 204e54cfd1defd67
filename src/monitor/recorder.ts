import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { ControlReport, JobReport } from "../control/report.js";
import type { Executor } from "../executor/executor.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import type { PerResource } from "../model/resources.js";
import {
  combineShares,
  type History,
  type JobPortion,
  type Portion,
  rounded,
  type Sample,
  withBusiestJobs,
} from "../model/sample.js";
import { groupBy, sumOf } from "../model/statistics.js";
import type { EventLog } from "../queue/event-log.js";
import type { JobTable } from "../queue/job-table.js";
import type { Database } from "../store/database.js";
import { Documents } from "../store/documents.js";
import { SampleStore, TIERS } from "../store/samples.js";
import { Colours } from "./colours.js";
import { markPolicyAtStart } from "./policy-marks.js";

/** One transaction for this many samples keeps the disk quiet. A crash loses no more. */
const SAMPLES_PER_WRITE = 5;
const RECENTLY_ENDED = 50;
const MAX_EVENTS = 200;
const MAX_WAITING_READS = 64;
const USER_COLOURS_KEY = "userColours";

interface RecorderParts {
  config: { keepJobsSeconds: number };
  log: Logger;
  database: Database;
  events: EventLog;
  jobs: JobTable;
  executor: Executor;
}

/** Turns the control loop's reports into a sample a second, announces it and stores it. */
export class Recorder extends EventEmitter<{ sample: [takenAtMs: number] }> {
  /** Null until the loop's first step. */
  latest: Sample | null = null;
  /** By id, oldest first. */
  readonly recentlyEnded: Map<string, JobRecord>;
  private readonly store: SampleStore;
  private readonly properties: Documents<Array<[string, number]>>;
  private readonly userColours: Colours;
  private readonly jobColours: Colours;
  private hasNewUsers: boolean = false;
  private unwritten: Sample[] = [];
  private sampledAtMs: number = 0;
  private lastRead: Promise<unknown> = Promise.resolve();
  private waitingReads: number = 0;

  constructor(private readonly parts: RecorderParts) {
    super();
    const { config, database, jobs, executor } = parts;
    this.store = new SampleStore(database, config.keepJobsSeconds);
    this.properties = new Documents(database, "properties");
    this.userColours = new Colours(this.properties.get(USER_COLOURS_KEY));
    const adopted = this.store.last(Date.now())?.jobs.filter(({ id }) => jobs.active.has(id));
    this.jobColours = new Colours(adopted?.map(({ id, colour }) => [id, colour] as const));
    const ended = jobs.history({ limit: RECENTLY_ENDED }).filter(hasEnded);
    this.recentlyEnded = new Map(ended.map((job) => [job.id, job]));

    markPolicyAtStart(parts);
    this.onStep(executor.latest!.control);
    executor.on("report", ({ control }) => this.onStep(control));
    jobs.on("ended", (job) => {
      this.jobColours.release(job.id);
      const [oldestId] = this.recentlyEnded.set(job.id, job).keys();
      if (this.recentlyEnded.size > RECENTLY_ENDED) this.recentlyEnded.delete(oldestId!);
    });
    // A job that was presumed lost with its machine may turn out to be running, or to have ended in another way.
    jobs.on("changed", (changes) => {
      for (const { after } of changes) {
        if (!after || !this.recentlyEnded.has(after.id)) continue;
        if (hasEnded(after)) this.recentlyEnded.set(after.id, after);
        else this.recentlyEnded.delete(after.id);
      }
    });
  }

  colourOfUser(name: string): number {
    this.hasNewUsers ||= !this.userColours.has(name);
    return this.userColours.of(name);
  }

  /** Reads run one at a time, so that many viewers cannot multiply the memory that one takes. */
  async history(sinceMs: number, untilMs: number, narrow: (sample: Sample) => Sample): Promise<History> {
    if (this.waitingReads >= MAX_WAITING_READS) throw new RefusedError("Too many are reading the history. Try again.");
    this.waitingReads++;
    const read = this.lastRead.then(() => {
      this.flush();
      return this.store.read({ sinceMs, untilMs, nowMs: Date.now() }, narrow);
    });
    this.lastRead = read.catch(() => {}).then(() => void this.waitingReads--);
    const { store } = this.parts.events;
    const samples = await read;
    const events = store.between(sinceMs, untilMs, MAX_EVENTS);
    return { ...samples, events, omittedEvents: store.countBetween(sinceMs, untilMs) - events.length };
  }

  /** Samples that cannot be written are dropped: a full disk must not fill the memory too. */
  flush(): void {
    const samples = this.unwritten.splice(0);
    if (samples.length === 0) return;
    try {
      this.store.add(samples, this.sampledAtMs);
      if (this.hasNewUsers) this.properties.set(USER_COLOURS_KEY, this.userColours.entries());
      this.hasNewUsers = false;
    } catch (error) {
      this.parts.log.error({ err: error }, "cannot store samples");
    }
  }

  private onStep(report: ControlReport): void {
    const nowMs = Date.now();
    const atMs = nowMs - (nowMs % 1000);
    if (atMs === this.sampledAtMs) return;
    this.sampledAtMs = atMs;
    this.latest = this.sampleOf(report, atMs);
    // Viewers are served first.
    if (this.unwritten.length >= SAMPLES_PER_WRITE) setTimeout(() => this.flush(), 100).unref();
    this.unwritten.push(this.latest);
    this.emit("sample", nowMs);
  }

  private sampleOf(report: ControlReport, atMs: number): Sample {
    const orNull = (value: number | null): number | null => (value === null ? null : rounded(value));
    const resources = Object.entries(report.resources).map(([id, { used, outside, price }]) => [
      id,
      { used: rounded(used), outside: rounded(outside), price: rounded(price) },
    ]);
    const jobs = report.jobs.flatMap((job) => this.portionOf(job) ?? []);
    const sample = {
      at: new Date(atMs).toISOString(),
      seconds: 1,
      policy: report.policy,
      score: orNull(report.score),
      bestScore: orNull(report.bestScore),
      fairness: orNull(report.fairness),
      gap: rounded(report.gap),
      iterations: report.iterations,
      resources: Object.fromEntries(resources),
      users: [...groupBy(jobs, ({ user }) => user)].map(([name, own]) => this.totalOf(name, own)),
      jobs,
    };
    return withBusiestJobs(sample, TIERS[0]!.maxJobs);
  }

  /** Null for a job that ended during the step. */
  private portionOf({ id, wanted, allocated, measured, rate, limit }: JobReport): JobPortion | null {
    const job = this.parts.jobs.active.get(id);
    if (!job) return null;
    const tidy = (shares: PerResource): PerResource => combineShares([shares], (same) => same);
    return {
      id,
      name: job.settings.name,
      user: job.submission.user,
      colour: this.jobColours.of(id),
      wanted: tidy(wanted),
      allocated: tidy(allocated),
      measured: tidy(measured),
      memoryBytes: this.parts.executor.latest!.usage.get(id)?.memoryBytes ?? 0,
      rate: rate === null ? null : rounded(rate),
      limit: limit.kind,
      limitedBy: limit.kind === "contended" ? limit.resource : null,
    };
  }

  private totalOf(name: string, jobs: readonly JobPortion[]): Portion {
    return {
      name,
      colour: this.colourOfUser(name),
      wanted: combineShares(jobs, ({ wanted }) => wanted),
      allocated: combineShares(jobs, ({ allocated }) => allocated),
      measured: combineShares(jobs, ({ measured }) => measured),
      memoryBytes: sumOf(jobs, ({ memoryBytes }) => memoryBytes),
    };
  }
}
