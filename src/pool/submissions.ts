import type { Caller } from "../accounts/identity.js";
import { Proposal } from "../jobs/proposal.js";
import type { JobRecord } from "../jobs/record.js";
import { InputError, RefusedError } from "../model/errors.js";
import type { DryRun, JobRequest } from "../model/job.js";
import { groupBy } from "../model/statistics.js";
import { formatSize, MIB } from "../model/units.js";
import { prepareSubmissions } from "../queue/intake.js";
import type { NewSubmission } from "../store/jobs.js";
import type { Step } from "./etcd.js";
import { EtcdUnreachableError, type Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { type Batch, PATHS } from "./records.js";
import { lineOf, poolSnapshotOf, queueOf } from "./snapshot.js";

/** etcd refuses a request of more than 1.5 MiB. */
const MAX_BATCH_BYTES = MIB;
/** Job numbers are drawn from etcd in blocks, so that machines seldom compete for them. */
const NUMBERS_PER_BLOCK = 100;

/** Puts jobs into the pool's queue. */
export class Submissions {
  private block: { next: number; end: number } = { next: 0, end: 0 };
  private lastDraw: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly parts: Pick<PoolParts, "config" | "store" | "jobs" | "users" | "reservations" | "log">,
    private readonly membership: Membership,
  ) {}

  async submit(requests: readonly JobRequest[], caller: Caller): Promise<JobRecord[]> {
    const { membership } = this;
    // A read that fails changes nothing, whereas a write that fails may yet have happened.
    await membership
      .patiently(({ etcd }) => etcd.read(PATHS.nextNumber))
      .catch(explained("Nothing was submitted. Running jobs carry on."));
    const count = this.prepare(requests, caller).flatMap(({ jobs }) => jobs).length;
    const firstNumber = await this.takeNumbers(count).catch(explained("Nothing was submitted."));
    const prepared = this.prepare(requests, caller, firstNumber);
    const { id } = prepared[0]!.submission;

    // The id is this request's alone, so a refused write means that an earlier try got through.
    const step = this.stepFor(prepared, null);
    await membership
      .patiently(async () => {
        await membership.commit([step]);
        if (!membership.state.jobIdsByBatch.has(id)) await membership.catchUp();
        if (!membership.state.jobIdsByBatch.has(id)) throw new Error("the write was not confirmed");
      })
      .catch(explained(`The request may or may not have been queued: once etcd is back, see \`fairwarp show ${id}\`.`));
    return prepared.flatMap(({ submission }) => this.parts.jobs.named(submission.id));
  }

  dryRun(requests: readonly JobRequest[], caller: Caller): DryRun[] {
    const { state } = this.membership;
    const candidates = this.prepare(requests, caller).flatMap(({ jobs }) => jobs);
    const { jobs } = this.parts;
    const { waiting, taken } = queueOf(state);
    const snapshot = poolSnapshotOf(this.parts, state, state.machines.values(), taken);
    return jobs.supposing(candidates, () => {
      const line = lineOf(jobs, { waiting: [...waiting, ...candidates], taken });
      return new Proposal(line, snapshot, Date.now()).dryRunsOf(candidates);
    });
  }

  /** Shows the pool the unfinished jobs that this machine had before it joined. They stay its own until it hands them back. */
  async shareEarlierJobs(): Promise<void> {
    const { jobs, store, log } = this.parts;
    const earlier = [...jobs.active.values()].filter(
      ({ id, pool, submission }) => pool === null && submission.kind === "job" && !this.membership.state.jobs.has(id),
    );
    for (const [id, [job]] of groupBy(earlier, ({ submission }) => submission.id)) {
      const { submission } = job!;
      const launch = store.launchOf(submission);
      if (!launch) continue;
      try {
        await this.membership.commit([this.stepFor([{ submission, launch, jobs: jobs.named(id) }], store.idPrefix)]);
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        log.warn(`${id} stays on this machine alone. ${error.message}`);
      }
    }
  }

  private prepare(requests: readonly JobRequest[], caller: Caller, firstNumber?: number): NewSubmission[] {
    const { state } = this.membership;
    const snapshot = poolSnapshotOf(this.parts, state, state.machines.values(), []);
    return prepareSubmissions(requests, caller, snapshot, this.parts, firstNumber);
  }

  private stepFor(prepared: readonly NewSubmission[], owner: string | null): Step {
    const { secret, state } = this.membership;
    const { id } = prepared[0]!.submission;
    const batch: Batch = {
      group: state.machineOfHome(this.parts.store.idPrefix)!.group,
      owner,
      submissions: prepared.map(({ submission, jobs }) => ({
        submission,
        indexes: jobs.map(({ arrayIndex }) => arrayIndex),
        settings: jobs[0]!.settings,
      })),
    };
    const launches = Object.fromEntries(prepared.map(({ submission, launch }) => [submission.id, launch]));
    const sealed = (path: string, value: unknown): { path: string; value: Buffer } => ({
      path,
      value: secret!.seal(path, value),
    });
    const writes = [sealed(PATHS.batch(id), batch), sealed(PATHS.launches(id), launches)];
    if (writes[0]!.value.length + writes[1]!.value.length > MAX_BATCH_BYTES) {
      throw new InputError(
        `A pool takes requests of up to ${formatSize(MAX_BATCH_BYTES)} when compressed. Use a smaller script or environment.`,
      );
    }
    return { guards: [{ path: PATHS.batch(id), revision: 0 }], writes };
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

/** Adds what an unreachable etcd means for the request. */
export function explained(consequence: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof EtcdUnreachableError ? new RefusedError(`${error.message} ${consequence}`) : error;
  };
}
