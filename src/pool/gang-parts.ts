import { hasEnded, isPlaced, isQueued, isSuspended, type JobRecord, type Part } from "../jobs/record.js";
import { Chore } from "./chore.js";
import type { EtcdStep } from "./etcd.js";
import { fetchLaunch } from "./launches.js";
import type { Lookup } from "./lookup.js";
import type { Membership } from "./membership.js";
import type { Ownership } from "./ownership.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { afterEvent, isSettled, isUnclaimed, PATHS, type PartStatus, type SharedJob } from "./records.js";

const AFTER_CONFLICT_MS = 50;

type Parts = Pick<RoleParts, "jobs" | "store" | "runner" | "dispatcher" | "machine" | "stopping" | "clock" | "log">;

/**
 * This machine's parts of jobs whose first machine is another. Asked to prepare one, it gives it room as it would any
 * job, starts the agent that will take its tasks, and says in etcd that it is ready. It lets go when the gang is gone.
 */
export class GangParts {
  readonly chore: Chore;
  private readonly unsettled: Set<string> = new Set();

  constructor(
    private readonly parts: Parts,
    private readonly roles: { membership: Membership; ownership: Ownership; lookup: Lookup; peers: Peers },
  ) {
    const { jobs, dispatcher, runner } = parts;
    const { membership } = roles;
    this.chore = new Chore(() => this.settle(), parts);
    const reviewAll = (): void => this.review([...jobs.active.keys()]);
    membership.on("joined", reviewAll);
    membership.state.on("change", ({ jobIds, kinds }) => (kinds.has("machines") ? reviewAll() : this.review(jobIds)));
    jobs.on("changed", (changes) => this.review(changes.flatMap(({ after }) => (after.part ? after.id : []))));
    dispatcher.on("applied", (waitingIds) => {
      const isBlocked = (job: JobRecord): boolean => (dispatcher.waitOf(job)?.kind ?? "clearing") !== "clearing";
      const blocked = [...waitingIds].filter((id) => jobs.active.get(id)?.part && isBlocked(jobs.active.get(id)!));
      runner.apply(blocked, { kind: "part-released" });
    });
  }

  private review(ids: readonly string[]): void {
    for (const id of ids) {
      if (!this.parts.jobs.active.get(id)?.part && this.rankIn(this.roles.membership.state.jobs.get(id)) < 1) continue;
      this.unsettled.add(id);
      this.chore.request();
    }
  }

  /** Below 1 where this machine has no part in the job. */
  private rankIn(job: SharedJob | undefined): number {
    return job?.pool.gang?.machines.findIndex(({ name }) => name === this.parts.machine.name) ?? -1;
  }

  private async settle(): Promise<void> {
    const { membership } = this.roles;
    if (!membership.session) return;
    const ids = [...this.unsettled];
    this.unsettled.clear();
    try {
      // Word that every machine has written back comes by another watch than the jobs do, and may overtake them.
      if (membership.state.unreported.length === 0 && ids.some((id) => this.isBehind(id))) await membership.catchUp();
      const refused = new Set<string | undefined>();
      for (const id of ids) {
        this.follow(id);
        refused.add(await this.prepare(id));
      }
      const steps = ids.flatMap((id) => this.statusStep(id, refused) ?? []);
      if ((await membership.commit(steps)).every(Boolean)) return;
      this.chore.request(AFTER_CONFLICT_MS);
    } catch (error) {
      for (const id of ids) this.unsettled.add(id);
      throw error;
    }
    for (const id of ids) this.unsettled.add(id);
  }

  /** A restored etcd may not know of a part's gang until the job's first machine has written back. */
  private isBehind(id: string): boolean {
    const [local, shared] = [this.parts.jobs.active.get(id), this.roles.membership.state.jobs.get(id)];
    if (!local?.part || local.part.isOver || local.part.isReleased) return false;
    return !shared || (shared.pool.version < local.pool!.version && !isSettled(shared));
  }

  /** Keeps a part as its job is: paused with it, under its settings, and gone with its gang. */
  private follow(id: string): void {
    const { jobs, runner } = this.parts;
    const { membership, ownership, lookup } = this.roles;
    const { state } = membership;
    const [local, shared] = [jobs.active.get(id), state.jobs.get(id)];
    if (!local?.part || !membership.session) return;
    const isCurrent = shared?.pool.gang?.key === local.part.key;
    if (!state.isFollowed(PATHS.batch(local.pool!)) && !shared) {
      this.unsettled.add(id);
      this.chore.request(20 * AFTER_CONFLICT_MS);
    } else if (local.part.isOver) {
      if (isCurrent && !state.partOf(shared, local.part.rank)?.end) return;
      jobs.overwrite([afterEvent(local, { kind: "part-dropped" })]);
      if (shared) ownership.absorb([id]);
      else lookup.askAfter([id]);
    } else if (!isCurrent) {
      if (!this.isBehind(id) || state.unreported.length === 0) runner.apply([id], { kind: "part-released" });
    } else if (isPlaced(local)) {
      // Whoever waits here for the job to have an owner is woken by this.
      if (local.pool!.owner !== shared.pool.owner)
        runner.apply([id], { kind: "part-committed", owner: shared.pool.owner });
      runner.apply([id], shared.phase.kind === "paused" ? { kind: "pause", by: "its job" } : { kind: "resume" });
      const isChanged = JSON.stringify(shared.settings) !== JSON.stringify(local.settings);
      if (isChanged) runner.apply([id], { kind: "change", changes: shared.settings });
    }
  }

  /** Takes a part that this machine has been asked to prepare. Returns the gang's key if it cannot. */
  private async prepare(id: string): Promise<string | undefined> {
    const { jobs, machine, stopping } = this.parts;
    const { membership, peers } = this.roles;
    const { state } = membership;
    const wanted = (): SharedJob | null => {
      const job = state.jobs.get(id);
      const isAsked = this.rankIn(job) > 0 && isUnclaimed(job!) && !state.partOf(job!, this.rankIn(job));
      return isAsked && !jobs.active.get(id)?.part ? job! : null;
    };
    const key = wanted()?.pool.gang?.key;
    if (key === undefined) return undefined;
    const [launch, port] = await Promise.all([fetchLaunch(this.parts, membership, wanted()!), peers.freePort()]);
    const [job, local] = [wanted(), jobs.get(id)];
    if (job?.pool.gang?.key !== key) return undefined;
    const isBusy = !local || hasEnded(local) || jobs.placed.has(id) || this.roles.ownership.isUnpublished(id);
    if (launch !== "kept" || isBusy || stopping.signal.aborted || !jobs.isWritable) return key;
    const part = { key, rank: this.rankIn(job), address: state.machines.get(machine.name)!.peer.host, port };
    jobs.overwrite([afterEvent(job, { kind: "part-taken", part })]);
    return undefined;
  }

  private statusStep(id: string, refusedKeys: ReadonlySet<string | undefined>): EtcdStep | null {
    const { state, secret } = this.roles.membership;
    const [local, shared] = [this.parts.jobs.active.get(id), state.jobs.get(id)];
    const rank = this.rankIn(shared);
    if (!shared || rank < 1) return null;
    const { key } = shared.pool.gang!;
    const told = state.partOf(shared, rank);
    // This machine may have lost its record of a part that it once called ready.
    const isMissing = refusedKeys.has(key) || told !== undefined || !isUnclaimed(shared);
    const missing: PartStatus | null = isMissing ? { key, ready: null, end: { fate: "lost", reason: null } } : null;
    const status = local?.part?.key === key ? statusOf(local, local.part) : missing;
    if (!status || told?.end || JSON.stringify(status) === JSON.stringify(told)) return null;
    const [jobPath, path] = [PATHS.job(shared.pool, id), PATHS.part(shared.pool, id, rank)];
    return {
      guards: [{ path: jobPath, revision: state.revisionOf(jobPath) }],
      writes: [{ path, value: secret!.seal(path, status) }],
    };
  }
}

/** Null while it still waits for its room, or for its agent to start. */
function statusOf(job: JobRecord, { key, address, port, end }: Part): PartStatus | null {
  if (end) return { key, ready: null, end };
  if (isQueued(job) || !isPlaced(job) || job.phase.run.pid === null) return null;
  return { key, ready: { address, port, gpuUuids: job.phase.run.gpuUuids, isSuspended: isSuspended(job) }, end: null };
}
