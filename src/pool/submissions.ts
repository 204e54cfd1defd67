import type { Caller } from "../accounts/identity.js";
import { queueJobOf } from "../jobs/for-planner.js";
import type { Filing, JobRecord, Launch } from "../jobs/record.js";
import { InputError, RefusedError } from "../model/errors.js";
import type { JobRequest } from "../model/job.js";
import { groupBy, sumOf } from "../model/statistics.js";
import { quoted } from "../model/text.js";
import { formatSize, MIB } from "../model/units.js";
import { prepareSubmissions } from "../queue/intake.js";
import { neverFits } from "../schedule/admission.js";
import type { NewSubmission } from "../store/jobs.js";
import { type EtcdStep, putIfAbsent } from "./etcd.js";
import type { Following } from "./following.js";
import { explained, type Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { type Batch, isSettled, type MachineRecord, PATHS } from "./records.js";
import { poolSnapshotOf } from "./snapshot.js";

/** etcd refuses a request of more than 1.5 MiB. */
const MAX_BATCH_BYTES = MIB;
/** Job numbers are drawn from etcd in blocks, so that machines seldom compete for them. */
const NUMBERS_PER_BLOCK = 100;

type Filed = Omit<NewSubmission, "launch"> & { launch: Launch | null };

/** Puts jobs into the pool's queue. */
export class Submissions {
  private block: { next: number; end: number } = { next: 0, end: 0 };
  /** By submission, for the requests that etcd has yet to confirm. The store cannot keep these until it has the jobs. */
  private readonly unconfirmedLaunches: Map<string, Launch> = new Map();
  private lastDraw: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parts: Pick<PoolParts, "config" | "store" | "jobs" | "users" | "reservations" | "log">,
    private readonly membership: Membership,
    private readonly following: Following,
  ) {}

  async submit(requests: readonly JobRequest[], caller: Caller): Promise<JobRecord[]> {
    const { membership } = this;
    // A read that fails changes nothing, whereas a write that fails may yet have happened.
    const filedUnder = await membership
      .patiently(({ etcd, group }) => etcd.read(PATHS.nextNumber).then(() => group))
      .catch(explained("Nothing was submitted. Running jobs carry on."));
    const count = this.prepare(requests, caller).flatMap(({ jobs }) => jobs).length;
    const firstNumber = await this.takeNumbers(count).catch(explained("Nothing was submitted."));
    const prepared = this.prepare(requests, caller, firstNumber);
    const { id } = prepared[0]!.submission;

    // The id is this request's alone, so a refused write means that an earlier try got through.
    const filing = { batch: id, filedUnder };
    const isFiled = (): boolean => membership.state.batches.has(PATHS.batch(filing));
    const { epoch } = membership.state;
    for (const { submission, launch } of prepared) this.unconfirmedLaunches.set(submission.id, launch);
    await membership
      .patiently(async () => {
        if (!isFiled()) await membership.commit([this.stepFor(prepared, filing, null)]);
        if (!isFiled()) await membership.catchUp();
        if (!isFiled()) throw new Error("the write was not confirmed");
        // Another machine may have filed the jobs again after etcd lost them, and it had no command to file.
        if (membership.state.epoch !== epoch) await this.restoreLaunches(prepared.flatMap(({ jobs }) => jobs));
      })
      .catch(explained(`The request may or may not have been queued: once etcd is back, see \`fairwarp show ${id}\`.`))
      .finally(() => {
        for (const { submission } of prepared) this.unconfirmedLaunches.delete(submission.id);
      });
    for (const submitted of prepared) this.keepLaunch(submitted);
    return prepared.flatMap(({ submission }) => this.parts.jobs.named(submission.id));
  }

  /** The jobs that the requests would make. */
  candidatesFor(requests: readonly JobRequest[], caller: Caller): JobRecord[] {
    return this.prepare(requests, caller).flatMap(({ jobs }) => jobs);
  }

  /**
   * Puts the submissions of these jobs into etcd, which lacks them, each as a batch of its own and as it was submitted.
   * What has become of the jobs since is then published as usual. With `asOwn`, no other machine can take them first.
   */
  async file(missing: readonly JobRecord[], asOwn: boolean): Promise<void> {
    const { jobs, store, log } = this.parts;
    const { session } = this.membership;
    if (!session || missing.length === 0) return;
    const filings: Filing[] = [];
    const steps: EtcdStep[] = [];
    for (const [id, [job]] of groupBy(missing, ({ submission }) => submission.id)) {
      const [{ submission, pool }, tasks] = [job!, jobs.named(id)];
      const launch = store.launchOf(submission);
      if (asOwn && !launch) continue;
      // The jobs that a machine had before it joined are its own without a claim.
      const owner = asOwn
        ? store.idPrefix
        : tasks.find((task) => task.pool?.claims === 0 && task.pool.owner)?.pool?.owner;
      const filing = { batch: id, filedUnder: pool?.filedUnder ?? session.group };
      try {
        steps.push(this.stepFor([{ submission, launch, jobs: tasks }], filing, owner ?? null));
        filings.push(filing);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        log.warn(`${id} stays on this machine alone. ${error.message}`);
      }
    }
    await this.membership.commit(steps);
    await Promise.all([this.membership.catchUp(), this.following.include(filings)]);
  }

  /** A job may have been filed again by a machine that never had its command and environment. */
  async restoreLaunches(jobs: readonly JobRecord[]): Promise<void> {
    const { state, secret } = this.membership;
    const shared = jobs.flatMap(({ id }) => state.jobs.get(id) ?? []);
    const filedAlone = shared.filter((job) => !isSettled(job) && job.pool.batch === job.submission.id);
    const steps = [...groupBy(filedAlone, ({ pool }) => pool.batch)].flatMap(([id, [job]]) => {
      const launch = this.parts.store.launchOf(job!.submission) ?? this.unconfirmedLaunches.get(id);
      const path = PATHS.launches(id);
      return launch ? putIfAbsent(path, secret!.seal(path, { [id]: launch })) : [];
    });
    await this.membership.commit(steps);
  }

  /** Keeps a restored etcd from handing out again the numbers that this machine has drawn. */
  async restoreNumbers(): Promise<void> {
    this.block = { next: 0, end: 0 };
    await this.takeNumbers(1);
  }

  /** Keeps the pool from handing out the numbers that this machine used before it joined. */
  async passOwnNumbers(): Promise<void> {
    const { entry } = await (await this.membership.connected()).etcd.read(PATHS.nextNumber);
    if (Number(String(entry?.value ?? 1)) < this.parts.store.nextNumber) await this.restoreNumbers();
  }

  /** The job can then be queued again should etcd lose it. */
  private keepLaunch({ submission, launch }: NewSubmission): void {
    const { jobs, store, log } = this.parts;
    try {
      if (jobs.hasActive(submission.id)) store.keepLaunch(submission, launch);
    } catch (error) {
      log.warn({ err: error }, "cannot keep a copy of a job's command and environment");
    }
  }

  private prepare(requests: readonly JobRequest[], caller: Caller, firstNumber?: number): NewSubmission[] {
    const { state } = this.membership;
    const snapshot = poolSnapshotOf(this.parts, state, state.machines.values(), []);
    const prepared = prepareSubmissions(requests, caller, snapshot, this.parts, firstNumber);
    for (const [job] of prepared.map(({ jobs }) => jobs)) if (job!.settings.nodes > 1) this.checkFitsOneGroup(job!);
    return prepared;
  }

  private checkFitsOneGroup(job: JobRecord): void {
    const { state } = this.membership;
    const fitsOn = (machines: MachineRecord[]): boolean =>
      !neverFits(queueJobOf(job), poolSnapshotOf(this.parts, state, machines, []), Date.now() / 1000);
    if ([...groupBy([...state.machines.values()], ({ group }) => group).values()].some(fitsOn)) return;
    throw new RefusedError(
      `${quoted(job.settings.name)} was not submitted: a job's machines must be in one group, and no group has ` +
        `${job.settings.nodes} that could take it. \`fairwarp nodes\` lists the groups.`,
    );
  }

  private stepFor(prepared: readonly Filed[], filing: Filing, owner: string | null): EtcdStep {
    const { secret } = this.membership;
    const batch: Batch = {
      group: filing.filedUnder!,
      owner,
      submissions: prepared.map(({ submission, jobs }) => ({
        submission,
        indexes: jobs.map(({ arrayIndex }) => arrayIndex),
        settings: (jobs.find(({ pool }) => !pool?.version) ?? jobs[0]!).settings,
      })),
    };
    const launches = prepared.flatMap(({ submission, launch }) => (launch ? [[submission.id, launch]] : []));
    const sealed = (path: string, value: unknown): { path: string; value: Buffer } => ({
      path,
      value: secret!.seal(path, value),
    });
    const writes = [sealed(PATHS.batch(filing), batch)];
    if (launches.length > 0) writes.push(sealed(PATHS.launches(filing.batch), Object.fromEntries(launches)));
    if (sumOf(writes, ({ value }) => value.length) > MAX_BATCH_BYTES) {
      throw new InputError(
        `A pool takes requests of up to ${formatSize(MAX_BATCH_BYTES)} when compressed. Use a smaller script or environment.`,
      );
    }
    return { guards: [{ path: PATHS.batch(filing), revision: 0 }], writes };
  }

  /** The first of so many numbers that no other job of the pool has. */
  private takeNumbers(count: number): Promise<number> {
    const draw = async (): Promise<number> => {
      while (this.block.next + count > this.block.end) await this.drawBlock(Math.max(count, NUMBERS_PER_BLOCK));
      this.block.next += count;
      return this.block.next - count;
    };
    const drawn = this.lastDraw.then(draw, draw);
    this.lastDraw = drawn;
    return drawn;
  }

  private drawBlock(size: number): Promise<void> {
    const { store } = this.parts;
    const path = PATHS.nextNumber;
    return this.membership.patiently(async ({ etcd }) => {
      const { entry } = await etcd.read(path);
      const next = Math.max(Number(String(entry?.value ?? 1)), store.nextNumber);
      const step = {
        guards: [{ path, revision: entry?.revision ?? 0 }],
        writes: [{ path, value: String(next + size) }],
      };
      if (!(await etcd.commit([step]))[0]) return;
      // A login or an adopted process has taken one of these numbers meanwhile.
      if (store.nextNumber > next) return;
      store.nextNumber = next + size;
      this.block = { next, end: next + size };
    });
  }
}
