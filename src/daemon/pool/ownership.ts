import type { Step } from "../../cluster/etcd.js";
import type { Membership } from "../../cluster/membership.js";
import { isUnclaimed, PATHS, type SharedJob } from "../../cluster/records.js";
import { isActive } from "../../model/job.js";
import { isStorageError } from "../../store/database.js";
import type { JobRecord, Launch } from "../../store/records.js";
import { awaitClient } from "../actions.js";
import { START_FAILURE } from "../outcome.js";
import type { Proposal } from "../proposal.js";
import type { Services } from "../services.js";
import { Chore } from "./chore.js";

/** After losing a race for a job, the watch needs a moment to show who won. */
const AFTER_CONFLICT_MS = 50;

/** What the rest of the pool needs to know of a job. Its usage changes all the time, and is sent along with these. */
function gistOf({ state, reason, pid, settings, held, attempts, preemptions, run, pool }: JobRecord): string {
  return JSON.stringify([state, reason, pid, settings, held, attempts, preemptions, run?.suspended, run?.ending, pool]);
}

/**
 * Keeps this machine's table and etcd in step. For a job that this machine has claimed, the table is the truth and is
 * published. For any other, etcd is the truth and is copied. Each decision compares the two, so none depends on an event.
 */
export class Ownership {
  private readonly home: string;
  private readonly chore: Chore;
  private readonly unsettled: Set<string> = new Set();
  /** Where each job that rebalancing has told to leave should go. */
  private readonly destinations: Map<string, string> = new Map();

  constructor(
    private readonly services: Services,
    private readonly membership: Membership,
  ) {
    this.home = services.store.idPrefix;
    this.chore = new Chore(() => this.write(), services.log);
    services.jobs.on("changed", (job) => this.onLocalChange(job));
    services.dispatcher.on("applied", (proposal) => this.handBackBlocked(proposal));
  }

  /** Call it for the jobs that have changed in etcd. */
  absorb(ids: Iterable<string>): void {
    const { jobs, runner } = this.services;
    const copies: JobRecord[] = [];
    for (const id of new Set(ids)) {
      const [shared, local] = [this.membership.state.jobs.get(id), jobs.named(id)[0]];
      if (!shared) continue;
      const running = runner.placed.get(id);
      if (shared.pool.owner === this.home && local && this.stillHolds(local, shared)) {
        local.pool ??= { ...shared.pool, lapsed: false, offeredTo: null };
      } else if (running) {
        const reason = "The pool gave this run up while its machine was away.";
        if (!running.run.ending) runner.end(running, { outcome: "requeue", reason });
      } else {
        const copy = shared.pool.owner === this.home ? this.asClaimed(shared) : shared;
        if (!local || gistOf(local) !== gistOf(copy)) copies.push(copy);
      }
      if (shared.pool.owner === this.home || shared.pool.offeredTo === this.services.machine.name)
        this.markUnsettled(id);
    }
    jobs.overwrite(copies);
    for (const { id, submission } of copies) {
      const job = jobs.active.get(id);
      if (job && submission.attached && jobs.isHere(job) && !runner.attachments.has(id))
        awaitClient(this.services, job);
    }
  }

  /** Warns a restartable job, and offers it to another machine once it has left. */
  move(id: string, machine: string): void {
    const { runner, events } = this.services;
    const job = runner.placed.get(id);
    if (!job || job.run.ending || job.settings.preempt !== "requeue") return;
    const reason = `Requeued to move it to ${machine}, as this machine was under stress.`;
    this.destinations.set(id, machine);
    runner.end(job, { outcome: "requeue", reason });
    events.record("preemption", reason, id);
  }

  /** Publishes what is still unpublished, as far as etcd lets it at once. */
  async close(): Promise<void> {
    this.chore.close();
    await this.write().catch(() => {});
  }

  private stillHolds(local: JobRecord, shared: SharedJob): boolean {
    return local.pool === null || (local.pool.claims === shared.pool.claims && local.attempts >= shared.attempts);
  }

  /** A job that etcd gives to this home, and the table does not: just claimed, or forgotten in a crash. */
  private asClaimed(shared: SharedJob): JobRecord {
    if (!isActive(shared) && !shared.pool.lapsed) return shared;
    const pool = { ...shared.pool, lapsed: false, offeredTo: null };
    if (shared.startedAtMs !== null && shared.settings.preempt !== "requeue") {
      const reason = "Its machine came back with no record of its run.";
      return { ...shared, state: "lost", reason, run: null, endedAtMs: Date.now(), pool };
    }
    const canStart = this.services.store.launchOf(shared.submission) !== null;
    const reason = shared.state === "queued" ? shared.reason : null;
    return {
      ...shared,
      state: "queued",
      reason,
      run: null,
      endedAtMs: null,
      pool: { ...pool, owner: canStart ? this.home : null },
    };
  }

  private onLocalChange(job: JobRecord): void {
    const shared = this.membership.state.jobs.get(job.id);
    if (!shared || !this.services.jobs.isHere(job) || job.run?.ending) {
      if (shared?.pool.owner === this.home) this.markUnsettled(job.id);
      return;
    }
    const destination = this.destinations.get(job.id);
    if (!job.run) this.destinations.delete(job.id);
    if (shared.pool.owner !== this.home) this.absorb([job.id]);
    else if (job.state === "queued" && destination) this.handBack(job, destination);
    else this.markUnsettled(job.id);
  }

  /** A job that cannot start here goes back to the pool. Without etcd it waits here instead, and so it still runs. */
  private handBackBlocked(proposal: Proposal): void {
    const { session, state } = this.membership;
    if (!session) return;
    for (const id of [...proposal.holds.keys(), ...proposal.plan.waits.keys()]) {
      const job = this.services.jobs.active.get(id);
      // A foreground job's client is connected to this machine.
      const stays =
        job?.state !== "queued" || job.submission.attached || proposal.plan.waits.get(id)?.kind === "clearing";
      if (!stays && job.pool && state.jobs.has(id)) this.handBack(job, null);
    }
  }

  private handBack(job: JobRecord, offeredTo: string | null): void {
    // The pool may have forgotten this machine while it was cut off.
    const { group } = this.membership.state.machineOfHome(this.home) ?? job.pool!;
    Object.assign(job, { gpuUuids: [], pool: { ...job.pool, owner: null, group, offeredTo } });
    this.services.jobs.save(job);
  }

  private markUnsettled(id: string, afterMs: number = 0): void {
    this.unsettled.add(id);
    this.chore.request(afterMs);
  }

  private async write(): Promise<void> {
    if (!this.membership.session) return;
    const ids = [...this.unsettled];
    this.unsettled.clear();
    try {
      const unstartable = await this.fetchLaunches(ids);
      const steps = ids.flatMap((id): Array<[string, Step]> => {
        const next = this.nextVersionOf(id, unstartable);
        return next ? [[id, this.membership.jobStep(next)]] : [];
      });
      const written = await this.membership.commit(steps.map(([, step]) => step));
      for (const [at, [id]] of steps.entries()) if (!written[at]) this.markUnsettled(id, AFTER_CONFLICT_MS);
    } catch (error) {
      for (const id of ids) this.unsettled.add(id);
      throw error;
    }
  }

  /** What etcd should say of the job instead of what it does, if this machine has anything to say. */
  private nextVersionOf(id: string, unstartable: ReadonlySet<string>): SharedJob | null {
    const { jobs, runner, store, stopping } = this.services;
    const [shared, local] = [this.membership.state.jobs.get(id), jobs.named(id)[0]];
    if (!shared || !local) return null;
    if (shared.pool.owner === this.home) return gistOf(local) === gistOf(shared) ? null : (local as SharedJob);
    if (!this.isOffered(shared)) return null;
    if (unstartable.has(shared.submission.id)) {
      const reason = `${START_FAILURE}: its command and environment are missing from etcd, or damaged.`;
      const pool = { ...shared.pool, owner: null, offeredTo: null, lapsed: false };
      return { ...shared, state: "failed", reason, gpuUuids: [], endedAtMs: Date.now(), pool };
    }

    const isAble =
      !runner.placed.has(id) && !stopping.signal.aborted && jobs.isWritable && store.launchOf(shared.submission);
    if (!isAble) return { ...shared, gpuUuids: [], pool: { ...shared.pool, offeredTo: null } };
    const claim = { owner: this.home, claims: shared.pool.claims + 1, offeredTo: null, lapsed: false, hops: 0 };
    return { ...shared, startedAtMs: null, pool: { ...shared.pool, ...claim } };
  }

  private isOffered(job: SharedJob | undefined): job is SharedJob {
    return job !== undefined && isUnclaimed(job) && job.pool.offeredTo === this.services.machine.name;
  }

  /** Environments reach only the machines that run their jobs. Returns the submissions that no machine can start. */
  private async fetchLaunches(ids: readonly string[]): Promise<Set<string>> {
    const { store, log } = this.services;
    const unstartable = new Set<string>();
    const offered = ids.map((id) => this.membership.state.jobs.get(id)).filter((job) => this.isOffered(job));
    for (const { submission, pool } of offered) {
      if (unstartable.has(submission.id) || store.launchOf(submission)) continue;
      const { etcd, secret } = await this.membership.connected();
      const { entry } = await etcd.read(PATHS.launches(pool.batch));
      // One job's trouble must not keep the others from being claimed and published.
      try {
        store.keepLaunch(submission, secret.open<Record<string, Launch>>(entry!.path, entry!.value!)[submission.id]!);
      } catch (error) {
        if (isStorageError(error)) log.warn({ err: error }, "cannot store an offered job, so it is turned down");
        else unstartable.add(submission.id);
      }
    }
    return unstartable;
  }
}
