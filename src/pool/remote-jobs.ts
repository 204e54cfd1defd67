import type { Caller } from "../accounts/identity.js";
import type { JobAction } from "../jobs/events.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import type { Job } from "../model/job.js";
import { groupBy } from "../model/statistics.js";
import { sleep } from "./clock.js";
import { commitJobs } from "./job-writes.js";
import { EtcdUnreachableError, explained, type Membership } from "./membership.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { afterEvent, isSettled, isUnclaimed, type MachineRecord, type SharedJob } from "./records.js";

/** A job can change hands between our look and our action. */
const ACTION_ROUNDS = 40;
const ROUND_PAUSE_MS = 50;

function isUnowned({ pool }: SharedJob): boolean {
  return pool.owner === null || pool.lapsed;
}

/** Describes and acts on jobs wherever in the pool they are. */
export class RemoteJobs {
  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "store" | "views" | "machineLab" | "clock">,
    private readonly membership: Membership,
    private readonly peers: Peers,
  ) {}

  /** The machine that knows most about an unfinished job: its owner, or the lead that is to place it. */
  authorityOn(id: string): MachineRecord | undefined {
    const { state } = this.membership;
    const job = state.jobs.get(id);
    if (!job || hasEnded(job) || !this.parts.jobs.active.has(id)) return undefined;
    return isUnclaimed(job) ? state.leadOf(state.groupInChargeOf(job.pool.group)) : state.machineOfHome(job.pool.owner);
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
    const [{ views }, { state }] = [this.parts, this.membership];
    return (function* (): Iterable<Job> {
      for (const job of jobs) yield live.get(job.id) ?? views.job((job.part && state.jobs.get(job.id)) || job, caller);
    })();
  }

  /** Carries a checked action out: here, on the jobs' other owners, and in etcd for those that nobody has claimed. */
  async act(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { jobs, views, clock } = this.parts;
    const answers = new Map<string, Job>();
    // Cancelling a job that is presumed lost settles it, and ends it should its machine return.
    const isOpen = (job: JobRecord): boolean => (action.kind === "cancel" ? !isSettled(job) : !hasEnded(job));
    for (let round = 0; ; round++) {
      const left = targets
        .filter(({ id }) => !answers.has(id))
        .flatMap(({ id }) => jobs.named(id))
        .filter(isOpen);
      if (left.length === 0) return targets.map(({ id }) => answers.get(id) ?? views.job(jobs.get(id)!, caller));
      if (round === ACTION_ROUNDS) throw new RefusedError(`Job ${left[0]!.id} keeps changing hands. Try again.`);
      if (round > 0) await sleep(clock, ROUND_PAUSE_MS);
      for (const job of await this.actOnce(left, caller, action)) answers.set(job.id, job);
    }
  }

  /** A part of a job is changed only through the job. */
  private isOwn(job: JobRecord): boolean {
    return this.parts.jobs.isHere(job) && !job.part;
  }

  private async actOnce(targets: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { parts, membership, peers } = this;
    const viewOf = ({ id }: JobRecord): Job => parts.views.job(parts.jobs.get(id)!, caller);
    // A daemon that has started without etcd has only its own copies to go by.
    const elsewhere = targets
      .filter((job) => !this.isOwn(job))
      .flatMap((job) => membership.state.jobs.get(job.id) ?? (membership.session ? [] : (job as SharedJob)));
    const here = targets.filter((job) => this.isOwn(job));
    const done = parts.machineLab.perform(here, action).map(viewOf);
    done.push(...(await this.actOnUnowned(elsewhere.filter(isUnowned), action)).map(viewOf));

    const owned = elsewhere.filter((job) => !isUnowned(job));
    const calls = [...groupBy(owned, ({ pool }) => membership.state.machineOfHome(pool.owner))].map(
      async ([machine, theirs]) => {
        if (!machine) await membership.connected().catch(explained("Nothing was changed."));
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

  /** Returns the jobs that it has changed. */
  private async actOnUnowned(jobs: readonly SharedJob[], action: JobAction): Promise<readonly SharedJob[]> {
    const { membership } = this;
    if (jobs.length === 0) return [];
    const write = async (): Promise<SharedJob[]> => {
      const current = jobs.flatMap(({ id }) => membership.state.jobs.get(id) ?? []);
      const changed = current
        .filter((job) => isUnowned(job) && !isSettled(job))
        .map((job) => afterEvent(job, { kind: "unowned", event: action }));
      const written = await commitJobs(membership, changed);
      return changed.filter((_, at) => written[at]);
    };
    try {
      return await membership.patiently(write);
    } catch (error) {
      if (action.kind !== "cancel" || !(error instanceof EtcdUnreachableError))
        return explained("Until it is back, a queued job can only be cancelled.")(error);
      // Whichever of these machines reaches etcd first then knows not to start the jobs.
      const { state } = membership;
      const ids = jobs.map(({ id }) => id);
      const own = state.machineOfHome(this.parts.store.idPrefix)?.group;
      const groups = new Set(jobs.map(({ pool }) => pool.group));
      const told = state.liveMachines().filter(({ group }) => group === own || groups.has(group));
      this.cancelUnconfirmed(ids, action.by);
      await Promise.all(told.map((machine) => this.peers.survey(machine, "cancelUnconfirmed", ids, action.by)));
      return jobs;
    }
  }

  /** Cancels jobs in this machine's table, from where the pool gets it when etcd is back. */
  cancelUnconfirmed(ids: readonly string[], by: string): void {
    const { jobs, machineLab } = this.parts;
    const open = ids.flatMap((id) => jobs.named(id)).filter((job) => !isSettled(job) && !job.part);
    machineLab.perform(
      open.filter((job) => this.isOwn(job)),
      { kind: "cancel", by, force: false },
    );
    jobs.overwrite(
      open.filter((job) => !this.isOwn(job)).map((job) => afterEvent(job, { kind: "cancelled-offline", by })),
    );
  }
}
