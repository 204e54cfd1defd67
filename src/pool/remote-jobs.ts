import { setTimeout as sleep } from "node:timers/promises";
import type { Caller } from "../accounts/identity.js";
import type { JobAction } from "../jobs/events.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { NotFoundError, RefusedError } from "../model/errors.js";
import type { Job } from "../model/job.js";
import { groupBy } from "../model/statistics.js";
import type { Lead } from "./lead.js";
import type { Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { afterEvent, isUnclaimed, type MachineRecord } from "./records.js";
import { explained } from "./submissions.js";

const FULL_ID = /^[a-z0-9]{4}-\d+(_\d+)?$/;
/** A job can change hands between our look and our action. */
const ACTION_ROUNDS = 40;
const ROUND_PAUSE_MS = 50;

/** Finds, describes and acts on jobs wherever in the pool they are. */
export class RemoteJobs {
  constructor(
    private readonly parts: Pick<PoolParts, "jobs" | "views" | "machineLab">,
    private readonly membership: Membership,
    private readonly peers: Peers,
    private readonly lead: Lead,
  ) {}

  /** Makes sure that a job which was only just submitted elsewhere, or ended before this machine joined, is known here. */
  async learnOf(reference: string, caller: Caller | null): Promise<void> {
    const isKnown = (): boolean => {
      try {
        return Boolean(this.parts.jobs.resolve(reference, caller?.user ?? null));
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
    const answers = await Promise.all(
      this.peers.others.map((machine) => this.peers.survey(machine, "recall", [...ids])),
    );
    const { jobs } = this.parts;
    const found = new Map(answers.flatMap((answer) => answer ?? []).map((job) => [job.id, job]));
    jobs.overwrite([...found.values()].filter(({ id }) => !this.membership.state.jobs.has(id) && !jobs.placed.has(id)));
  }

  /** The machine that knows most about an unfinished job: its owner, or the lead that is to place it. */
  authorityOn(id: string): MachineRecord | undefined {
    const { state } = this.membership;
    const job = state.jobs.get(id);
    if (!job || hasEnded(job)) return undefined;
    return isUnclaimed(job) ? state.leadOf(this.lead.placingGroupOf(job)) : state.machineOfHome(job.pool.owner);
  }

  /** Each job as its authority sees it, which has the live figures, as far as those answer. */
  async describe(jobs: readonly JobRecord[], caller: Caller | null): Promise<Iterable<Job>> {
    const answers = await Promise.all(
      [...groupBy(jobs, ({ id }) => this.authorityOn(id))].map(([machine, theirs]) => {
        if (!machine || this.peers.isSelf(machine)) return null;
        return this.peers.survey(
          machine,
          "describe",
          theirs.map(({ id }) => id),
          caller,
        );
      }),
    );
    const live = new Map(answers.flatMap((answer) => answer ?? []).map((job) => [job.id, job]));
    const { views } = this.parts;
    return (function* (): Iterable<Job> {
      for (const job of jobs) yield live.get(job.id) ?? views.job(job, caller);
    })();
  }

  /** Carries a checked action out: here, on the jobs' other owners, and in etcd for those that nobody has claimed. */
  async act(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { jobs, views } = this.parts;
    const answers = new Map<string, Job>();
    // Cancelling a job that is presumed lost settles it, and ends it should its machine return.
    const isOpen = (job: JobRecord): boolean =>
      !hasEnded(job) || (action.kind === "cancel" && job.pool?.lapsed === true);
    for (let round = 0; ; round++) {
      const left = targets
        .filter(({ id }) => !answers.has(id))
        .flatMap(({ id }) => jobs.named(id))
        .filter(isOpen);
      if (left.length === 0) return targets.map(({ id }) => answers.get(id) ?? views.job(jobs.get(id)!, caller));
      if (round === ACTION_ROUNDS) throw new RefusedError(`Job ${left[0]!.id} keeps changing hands. Try again.`);
      if (round > 0) await sleep(ROUND_PAUSE_MS);
      for (const job of await this.actOnce(left, caller, action)) answers.set(job.id, job);
    }
  }

  private async actOnce(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { parts, membership, peers } = this;
    const viewOf = ({ id }: JobRecord): Job => parts.views.job(parts.jobs.get(id)!, caller);
    const elsewhere = targets
      .filter((job) => !parts.jobs.isHere(job))
      .flatMap(({ id }) => membership.state.jobs.get(id) ?? []);
    const here = targets.filter((job) => parts.jobs.isHere(job));
    const done = parts.machineLab.perform(here, action).map(viewOf);

    const unowned = elsewhere.filter(({ pool }) => pool.owner === null || pool.lapsed);
    const steps = unowned.map((job) => membership.jobStep(afterEvent(job, { kind: "unowned", event: action })));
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
        return peers.ask(
          machine,
          "act",
          theirs.map(({ id }) => id),
          action,
          caller,
        );
      },
    );
    return [...done, ...(await Promise.all(calls)).flat()];
  }
}
