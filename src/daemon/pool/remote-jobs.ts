import { setTimeout as sleep } from "node:timers/promises";
import type { Membership } from "../../cluster/membership.js";
import { isUnclaimed, type MachineRecord, type SharedJob } from "../../cluster/records.js";
import { RefusedError } from "../../model/errors.js";
import { isActive, type Job } from "../../model/job.js";
import { groupBy } from "../../model/statistics.js";
import type { JobRecord } from "../../store/records.js";
import { type JobAction, perform, performOnQueued } from "../actions.js";
import { type Caller, NotFoundError } from "../identity.js";
import type { Services } from "../services.js";
import type { Lead } from "./lead.js";
import type { Peers } from "./peers.js";
import { explained } from "./submissions.js";

const FULL_ID = /^[a-z0-9]{4}-\d+(_\d+)?$/;
/** A job can change hands between our look and our action. */
const ACTION_ROUNDS = 40;
const ROUND_PAUSE_MS = 50;

/** Finds, describes and acts on jobs wherever in the pool they are. */
export class RemoteJobs {
  constructor(
    private readonly services: Services,
    private readonly membership: Membership,
    private readonly peers: Peers,
    private readonly lead: Lead,
  ) {}

  /** Makes sure that a job which was only just submitted elsewhere, or ended before this machine joined, is known here. */
  async learnOf(reference: string, caller: Caller | null): Promise<void> {
    const isKnown = (): boolean => {
      try {
        return Boolean(this.services.jobs.resolve(reference, caller?.user ?? null));
      } catch (error) {
        if (error instanceof NotFoundError) return false;
        throw error;
      }
    };
    const id = reference.trim().toLowerCase();
    if (!FULL_ID.test(id) || isKnown()) return;
    await this.membership.catchUp().catch(() => {});
    if (!isKnown()) await this.recall([id.split("_")[0]!]);
  }

  /** Copies ended jobs that etcd no longer has from the other daemons' histories. */
  async recall(ids: readonly string[]): Promise<void> {
    const call = { caller: null, method: "POST", path: "/peer/recall", body: { ids } };
    const answers = await Promise.all(
      this.peers.others.map((machine) => this.peers.survey<JobRecord[]>(machine, call)),
    );
    const { jobs, runner } = this.services;
    const found = new Map(answers.flatMap((answer) => answer ?? []).map((job) => [job.id, job]));
    jobs.overwrite(
      [...found.values()].filter(({ id }) => !this.membership.state.jobs.has(id) && !runner.placed.has(id)),
    );
  }

  /** The machine that knows most about an unfinished job: its owner, or the lead that is to place it. */
  authorityOn(id: string): MachineRecord | undefined {
    const { state } = this.membership;
    const job = state.jobs.get(id);
    if (!job || !isActive(job)) return undefined;
    return isUnclaimed(job) ? state.leadOf(this.lead.placingGroupOf(job)) : state.machineOfHome(job.pool.owner);
  }

  /** Replaces each view by its authority's, which has the live figures, as far as those answer. */
  async withLiveViews(views: readonly Job[], caller: Caller | null): Promise<Job[]> {
    const byAuthority = groupBy(views, ({ id }) => this.authorityOn(id));
    const answers = await Promise.all(
      [...byAuthority].map(([machine, theirs]) => {
        if (!machine || this.peers.isSelf(machine)) return null;
        const body = { ids: theirs.map(({ id }) => id) };
        return this.peers.survey<Job[]>(machine, { caller, method: "POST", path: "/peer/describe", body });
      }),
    );
    const live = new Map(answers.flatMap((answer) => answer ?? []).map((job) => [job.id, job]));
    return views.map((view) => live.get(view.id) ?? view);
  }

  /** Carries a checked action out: here, on the jobs' other owners, and in etcd for those that nobody has claimed. */
  async act(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { jobs, views } = this.services;
    const answers = new Map<string, Job>();
    // Cancelling a job that is presumed lost settles it, and ends it should its machine return.
    const isOpen = (job: JobRecord): boolean =>
      isActive(job) || (action.kind === "cancel" && job.pool?.lapsed === true);
    for (let round = 0; ; round++) {
      const left = targets
        .filter(({ id }) => !answers.has(id))
        .flatMap(({ id }) => jobs.named(id))
        .filter(isOpen);
      if (left.length === 0) return targets.map(({ id }) => answers.get(id) ?? views.job(jobs.named(id)[0]!, caller));
      if (round === ACTION_ROUNDS) throw new RefusedError(`Job ${left[0]!.id} keeps changing hands. Try again.`);
      if (round > 0) await sleep(ROUND_PAUSE_MS);
      for (const job of await this.actOnce(left, caller, action)) answers.set(job.id, job);
    }
  }

  private async actOnce(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { services, membership, peers } = this;
    const viewOf = ({ id }: JobRecord): Job => services.views.job(services.jobs.named(id)[0]!, caller);
    const elsewhere = targets
      .filter((job) => !services.jobs.isHere(job))
      .flatMap(({ id }) => membership.state.jobs.get(id) ?? []);
    const done = perform(services, targets, caller, action).map(viewOf);

    const unowned = elsewhere.filter(({ pool }) => pool.owner === null || pool.lapsed);
    const steps = unowned.map((job) => membership.jobStep(edited(job, caller, action)));
    const written = await (steps.length === 0
      ? []
      : membership
          .patiently(() => membership.commit(steps))
          .catch(explained("Queued jobs cannot be changed until it is back.")));
    done.push(...unowned.filter((_, at) => written[at]).map(viewOf));

    const owned = elsewhere.filter(({ pool }) => pool.owner !== null && !pool.lapsed);
    const calls = [...groupBy(owned, ({ pool }) => membership.state.machineOfHome(pool.owner))].map(
      ([machine, theirs]) => {
        if (!machine || peers.isSelf(machine)) return [];
        const body = { ids: theirs.map(({ id }) => id), action };
        return peers.call<Job[]>(machine, { caller, method: "POST", path: "/peer/act", body });
      },
    );
    return [...done, ...(await Promise.all(calls)).flat()];
  }
}

function edited(job: SharedJob, caller: Caller, action: JobAction): SharedJob {
  const copy = { ...job, pool: { ...job.pool, offeredTo: null } };
  performOnQueued(copy, caller, action);
  return isActive(copy) ? copy : { ...copy, gpuUuids: [], pool: { ...copy.pool, owner: null, lapsed: false } };
}
