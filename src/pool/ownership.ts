import type { PoolEvent } from "../jobs/events.js";
import { describeReason, type Reason } from "../jobs/reasons.js";
import { bySubmission, type Gang, isPlaced, isQueued, type JobRecord, latestRunOf } from "../jobs/record.js";
import { Chore } from "./chore.js";
import type { Guard } from "./etcd.js";
import { holdAfterRestore } from "./group-queue.js";
import { commitJobs } from "./job-writes.js";
import { fetchLaunch } from "./launches.js";
import type { Membership } from "./membership.js";
import { isAhead, unconfirmedCancellerOf } from "./newer-copies.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { afterEvent, isSettled, isUnclaimed, PATHS, type SharedJob } from "./records.js";

/** After losing a race for a job, the watch needs a moment to show who won. */
const AFTER_CONFLICT_MS = 50;
const RETELL_OWNER_MS = 1000;
const LAUNCH_MISSING: Reason = {
  kind: "start-failed",
  failure: "its command and environment are missing from etcd, or damaged.",
};

type Parts = Pick<
  RoleParts,
  "jobs" | "store" | "runner" | "dispatcher" | "machine" | "events" | "clock" | "log" | "stopping"
>;

/** What the rest of the pool needs to know of a job. Its usage changes all the time, and is sent along with these. */
function gistOf(job: JobRecord): string {
  const { phase, reason, settings, attempts, preemptions, pool } = job;
  const { undeclaredMemoryBytes, undeclaredGpuMemoryBytes, idleSinceMs } = isPlaced(job) ? job.phase.run : {};
  return JSON.stringify([
    { ...phase, run: { undeclaredMemoryBytes, undeclaredGpuMemoryBytes, idleSinceMs } },
    reason,
    latestRunOf(job)?.pid,
    settings,
    attempts,
    preemptions,
    { ...pool, batch: undefined, filedUnder: undefined, version: undefined },
  ]);
}

/**
 * Keeps this machine's table and etcd in step. For a job that this machine has claimed, the table is the truth and is
 * published. For any other, etcd is the truth and is copied, unless it has gone back in time. Each decision
 * compares the two, so none depends on an event.
 */
export class Ownership {
  private readonly home: string;
  private readonly chore: Chore;
  private readonly unsettled: Set<string> = new Set();

  constructor(
    private readonly parts: Parts,
    private readonly membership: Membership,
    private readonly peers: Peers,
  ) {
    this.home = parts.store.idPrefix;
    this.chore = new Chore(() => this.write(), parts);
    membership.state.on("change", ({ jobIds }) => this.absorb(jobIds));
    parts.jobs.on("changed", (changes) => {
      for (const { after } of changes) if (unconfirmedCancellerOf(after) !== null) this.markUnsettled(after.id);
      const own = changes.filter(({ before, after }) => parts.jobs.isHere(before ?? after) || parts.jobs.isHere(after));
      // The runner has yet to carry out the effects of these changes, which must come before those of any reply.
      if (own.length > 0) queueMicrotask(() => this.onLocalChanges(own.map(({ after }) => after.id)));
    });
    parts.dispatcher.on("applied", (blockedIds) => this.handBackBlocked([...blockedIds]));
  }

  /** Whether this machine knows something of the job that it has yet to write to etcd. */
  isUnpublished(id: string): boolean {
    const [shared, local] = [this.membership.state.jobs.get(id), this.parts.jobs.get(id)];
    return shared !== undefined && local !== undefined && this.publicationOf(local, shared) !== null;
  }

  /** Warns a restartable job, and offers it to another machine once it has left. */
  move(id: string, machine: string): void {
    const { jobs, runner, events } = this.parts;
    const job = jobs.placed.get(id);
    if (!job || job.phase.kind === "ending" || job.settings.nodes > 1 || job.settings.preempt !== "requeue") return;
    const reason: Reason = { kind: "moved", machine };
    runner.apply([id], { kind: "end", fate: "requeued", reason });
    events.record("preemption", describeReason(reason, false)!, id);
  }

  /** Publishes what is still unpublished, as far as etcd lets it at once. */
  async close(): Promise<void> {
    this.chore.close();
    await this.write().catch(() => {});
  }

  absorb(ids: Iterable<string>): void {
    const { jobs, runner, store, machine } = this.parts;
    const copies: JobRecord[] = [];
    for (const id of new Set(ids)) {
      const shared = this.membership.state.jobs.get(id);
      if (!shared) continue;
      const local = jobs.get(id);
      if (local?.part) continue;
      const { batch, filedUnder, version, owner } = shared.pool;
      const isOurs = owner === this.home;
      const isRefiled = local?.pool?.batch !== batch || local.pool.filedUnder !== filedUnder;
      if (isAhead(local, shared, this.home)) {
        this.markUnsettled(id);
      } else if (isOurs && local && this.stillHolds(local, shared)) {
        if (!local.pool) copies.push(afterEvent(local, { kind: "shared", place: shared.pool }));
        else if (isRefiled) copies.push(afterEvent(local, { kind: "filed", batch, filedUnder, version }));
      } else if (local && jobs.placed.has(id)) {
        // Should this daemon restart without etcd, it would run a requeued job again by itself.
        const fate = local.settings.preempt === "requeue" && !isSettled(shared) ? "requeued" : "cancelled";
        if (local.phase.kind !== "ending") runner.apply([id], { kind: "end", fate, reason: { kind: "given-up" } });
      } else {
        // Where etcd gives the job to this home and the table does not, it was just claimed, or forgotten in a crash.
        const canStart = isOurs && store.launchOf(shared.submission) !== null;
        const copy = isOurs ? afterEvent(shared, { kind: "reclaimed", canStart }) : shared;
        if (isRefiled || local.pool!.version !== version || gistOf(local) !== gistOf(copy)) copies.push(copy);
      }
      if (isOurs || shared.pool.offeredTo === machine.name) this.markUnsettled(id);
    }
    jobs.overwrite(copies.sort(bySubmission));
  }

  private stillHolds(local: JobRecord, shared: SharedJob): boolean {
    if (local.pool === null) return true;
    if (isSettled(shared) && (!isSettled(local) || unconfirmedCancellerOf(local) !== null)) return false;
    return local.pool.claims >= shared.pool.claims && local.attempts >= shared.attempts;
  }

  private onLocalChanges(ids: readonly string[]): void {
    const { jobs } = this.parts;
    for (const id of ids) {
      const [shared, job] = [this.membership.state.jobs.get(id), jobs.get(id)];
      if (!shared || !job || job.part) continue;
      const isOurs = shared.pool.owner === this.home;
      if (isOurs) this.markUnsettled(id);
      if (!jobs.isHere(job) || job.phase.kind === "ending") continue;
      if (!isOurs) this.absorb([id]);
      else if (this.hasJustLeftToMove(job, shared) && job.reason?.kind === "moved")
        this.handBack([job], job.reason.machine);
    }
  }

  /** The reason stays with the job after its move, so only a run of this claim's counts. */
  private hasJustLeftToMove(job: JobRecord, { pool }: SharedJob): boolean {
    return isQueued(job) && (latestRunOf(job)?.attempt ?? 0) > pool.attemptsAtClaim;
  }

  /** A job that cannot start here goes back to the pool. Without etcd it waits here instead, and so it still runs. */
  private handBackBlocked(ids: readonly string[]): void {
    const { session, state } = this.membership;
    const { jobs, dispatcher } = this.parts;
    if (!session) return;
    const blocked = ids
      .map((id) => jobs.active.get(id)!)
      // A foreground job's client is connected to this machine.
      .filter(
        (job) => !job.submission.attached || (job.settings.nodes > 1 && dispatcher.waitOf(job)?.kind !== "client"),
      )
      .filter((job) => job.pool && !job.part && state.jobs.has(job.id))
      // A job with no wait at all is among those that the next pass will start.
      .filter((job) => (dispatcher.waitOf(job)?.kind ?? "clearing") !== "clearing");
    this.handBack(blocked, null);
  }

  handBack(leaving: readonly JobRecord[], offeredTo: string | null): void {
    // The pool may have forgotten this machine while it was cut off.
    const ownGroup = this.membership.state.machineOfHome(this.home)?.group;
    const eventFor = ({ pool }: JobRecord): PoolEvent => ({
      kind: "handed-back",
      group: ownGroup ?? pool!.group,
      offeredTo,
    });
    this.parts.runner.applyEach(leaving.map((job) => [job.id, eventFor(job)]));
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
      const isGang = (id: string): boolean => this.offeredGangOf(id) !== undefined;
      const ports = new Map<string, number>();
      for (const id of ids.filter(isGang)) ports.set(id, await this.peers.freePort());
      const changed = ids.flatMap((id) => this.nextVersionOf(id, unstartable, ports.get(id)) ?? []);
      const written = await commitJobs(this.membership, changed, (job) => this.guardsOfCommitment(job));
      for (const [at, { id }] of changed.entries()) if (!written[at]) this.markUnsettled(id, AFTER_CONFLICT_MS);
      for (const id of ids) void this.passCancellationOn(id);
    } catch (error) {
      for (const id of ids) this.unsettled.add(id);
      throw error;
    }
  }

  /** What etcd should say of the job instead of what it does, if this machine has anything to say. */
  private nextVersionOf(id: string, unstartable: ReadonlySet<string>, port: number | undefined): SharedJob | null {
    const { jobs, store, stopping } = this.parts;
    const [shared, local] = [this.membership.state.jobs.get(id), jobs.get(id)];
    if (!shared || !local || local.part) return null;
    const publication = this.publicationOf(local, shared);
    if (publication || !this.isOffered(shared)) return publication;
    if (holdAfterRestore(shared, this.membership.state)) return afterEvent(shared, { kind: "declined" });
    if (unstartable.has(shared.submission.id))
      return afterEvent(shared, { kind: "unowned", event: { kind: "end", fate: "failed", reason: LAUNCH_MISSING } });

    const isAble =
      !jobs.placed.has(id) && !stopping.signal.aborted && jobs.isWritable && store.launchOf(shared.submission);
    if (!isAble) return afterEvent(shared, { kind: "declined" });
    const gang = shared.pool.gang && this.preparedGangOf(shared, port);
    return gang === null ? null : afterEvent(shared, { kind: "claimed", home: this.home, gang });
  }

  private offeredGangOf(id: string): Gang | undefined {
    const job = this.membership.state.jobs.get(id);
    return this.isOffered(job) ? job.pool.gang : undefined;
  }

  /** The gang with its addresses, once all its other machines are ready. */
  private preparedGangOf(job: SharedJob, port: number | undefined): Gang | null {
    const { state } = this.membership;
    const { key, machines } = job.pool.gang!;
    const prepared = machines.flatMap(({ name, gpuUuids }, rank) => {
      const own = port === undefined ? null : { address: state.machines.get(name)?.peer.host, port, gpuUuids };
      const ready = rank === 0 ? own : state.partOf(job, rank)?.ready;
      return ready && state.alive.has(name)
        ? { name, gpuUuids: ready.gpuUuids, address: ready.address, port: ready.port }
        : [];
    });
    return prepared.length === machines.length ? { key, machines: prepared } : null;
  }

  /** A claim commits the whole gang, so it holds only while each of the other machines still says that it is ready. */
  private guardsOfCommitment({ id }: SharedJob): Guard[] {
    const { state } = this.membership;
    const paths = (this.offeredGangOf(id)?.machines ?? []).map((_, rank) =>
      PATHS.part(state.jobs.get(id)!.pool, id, rank),
    );
    return paths.slice(1).map((path) => ({ path, revision: state.revisionOf(path) }));
  }

  /** This machine's record, where etcd's should give way to it. */
  private publicationOf(local: JobRecord, shared: SharedJob): SharedJob | null {
    if (local.part) return null;
    const by = unconfirmedCancellerOf(local);
    if (by !== null) {
      if (isSettled(shared) || this.otherOwnerOf(shared)) return null;
      return afterEvent(shared, { kind: "unowned", event: { kind: "cancel", by, force: false } });
    }
    const isOwn = shared.pool.owner === this.home && this.stillHolds(local, shared) && gistOf(local) !== gistOf(shared);
    return isOwn || isAhead(local, shared, this.home) ? (local as SharedJob) : null;
  }

  private otherOwnerOf({ pool }: SharedJob): string | null {
    return pool.lapsed || pool.owner === this.home ? null : pool.owner;
  }

  /** A job that was cancelled here while etcd was out of reach may have been claimed elsewhere meanwhile. */
  private async passCancellationOn(id: string): Promise<void> {
    const { state } = this.membership;
    const shared = state.jobs.get(id);
    const owner = shared && !isSettled(shared) ? state.machineOfHome(this.otherOwnerOf(shared)) : undefined;
    const by = owner && unconfirmedCancellerOf(this.parts.jobs.get(id) ?? shared!);
    if (!owner || !by) return;
    this.markUnsettled(id, RETELL_OWNER_MS);
    await this.peers.survey(owner, "cancelUnconfirmed", [id], by);
  }

  private isOffered(job: SharedJob | undefined): job is SharedJob {
    return job !== undefined && isUnclaimed(job) && job.pool.offeredTo === this.parts.machine.name;
  }

  /** Returns the submissions that no machine can start. */
  private async fetchLaunches(ids: readonly string[]): Promise<Set<string>> {
    const unstartable = new Set<string>();
    for (const job of ids.map((id) => this.membership.state.jobs.get(id)).filter((job) => this.isOffered(job))) {
      const { id } = job.submission;
      if (!unstartable.has(id) && (await fetchLaunch(this.parts, this.membership, job)) === "missing")
        unstartable.add(id);
    }
    return unstartable;
  }
}
