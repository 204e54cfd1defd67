import type { Caller } from "../accounts/identity.js";
import type { JobRecord } from "../jobs/record.js";
import { NotFoundError } from "../model/errors.js";
import type { Job } from "../model/job.js";
import { groupBy } from "../model/statistics.js";
import { type JobQuery, listed } from "../queue/job-list.js";
import { Chore } from "./chore.js";
import type { Following } from "./following.js";
import { explained, type Membership } from "./membership.js";
import { unconfirmedCancellerOf } from "./newer-copies.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { isSettled, type MachineRecord } from "./records.js";

const ID_OR_NUMBER = /^(?:[a-z0-9]{4}-)?\d+(?=(?:_\d+)?$)/;
/** A job that nobody can recall is asked after again this often, in case a machine that knows it has returned. */
const RECALL_EVERY_MS = 2000;
const MOST_LOST_RECALLED = 1000;

function bySubmissionTime(first: Job, second: Job): number {
  return Date.parse(first.submittedAt) - Date.parse(second.submittedAt) || first.number - second.number;
}

function isCertain(job: JobRecord): boolean {
  return isSettled(job) && job.reason?.kind !== "left-pool" && unconfirmedCancellerOf(job) === null;
}

/** Finds the jobs that this daemon does not follow: those of other groups, and those that have left etcd. */
export class Lookup {
  readonly chore: Chore;
  private readonly wanted: Set<string> = new Set();
  /** A machine that has come back may know how a job ended that this one had to give up for lost. */
  private mayKnowMore: boolean = false;
  private recalledAtMs: number = -Infinity;

  constructor(
    private readonly parts: Pick<RoleParts, "jobs" | "runner" | "clock" | "log">,
    private readonly membership: Membership,
    private readonly peers: Peers,
    private readonly following: Following,
  ) {
    this.chore = new Chore(() => this.recallWanted(), parts);
    membership.state.on("change", ({ kinds }) => {
      if (!kinds.has("alive")) return;
      this.mayKnowMore = true;
      this.chore.request(RECALL_EVERY_MS);
    });
  }

  /** Makes sure that a job which someone has named is in this machine's table, if the pool has it. */
  async learnOf(reference: string, caller: Caller | null): Promise<void> {
    const [id] = ID_OR_NUMBER.exec(reference.trim().toLowerCase()) ?? [];
    if (id === undefined) return;
    const knownId = this.idOf(reference, caller);
    if (knownId) return this.seekNamesake(id, knownId);
    await this.membership.catchUp().catch(() => {});
    if (!this.idOf(reference, caller)) await this.recall([id]);
    if (this.idOf(reference, caller) || this.membership.session) return;
    // Without etcd the job can be neither followed nor ruled out.
    await this.membership.connected().catch(explained(`This machine does not know job ${id}, but another may.`));
    if (!this.idOf(reference, caller)) await this.recall([id]);
  }

  /** Recalls the jobs in the background. */
  askAfter(ids: readonly string[]): void {
    for (const id of ids) this.wanted.add(id);
    const pauseMs = this.recalledAtMs + RECALL_EVERY_MS - this.parts.clock.uptimeMs();
    if (ids.length > 0) this.chore.request(Math.max(0, pauseMs));
  }

  /** Asks the other daemons about some jobs. It follows those that are unfinished, and copies those that have ended. */
  async recall(references: readonly string[]): Promise<void> {
    const { jobs, runner } = this.parts;
    const { state, session } = this.membership;
    const homes = references.flatMap((id) => state.machineOfHome(id.split("-")[0]!) ?? []);
    const asked = new Set([...state.liveMachines(session?.group), ...this.otherLeads, ...homes]);
    const answers = await Promise.all(
      [...asked].map((machine) =>
        this.peers.isSelf(machine) ? null : this.peers.ask(machine, "recall", [...references]).catch(() => null),
      ),
    );
    const all = answers.flatMap((answer) => answer ?? []);
    const ended = new Map(all.filter(isCertain).map((job) => [job.id, job]));
    const open = all.filter(({ id }) => !ended.has(id));
    await this.following.include(open.flatMap(({ pool }) => pool ?? [])).catch(() => {});

    // Some tasks of an array without the rest would pass for the whole of it.
    const unfinished = new Set(open.map(({ submission }) => submission.id));
    const copies = [...ended.values()].filter(
      ({ id, submission }) => !state.jobs.has(id) && (!unfinished.has(submission.id) || jobs.get(id)),
    );
    const byPlace = groupBy(copies, ({ id }) => jobs.placed.has(id));
    const stale = (byPlace.get(true) ?? []).flatMap(({ id, pool }) =>
      (pool?.claims ?? 0) >= (jobs.placed.get(id)!.pool?.claims ?? Infinity) ? id : [],
    );
    runner.apply(stale, { kind: "end", fate: "cancelled", reason: { kind: "given-up" } });
    jobs.overwrite(byPlace.get(false) ?? []);
  }

  /** This machine's answer to `recall`: every job of each submission that is named. */
  async recordsOf(references: readonly string[]): Promise<JobRecord[]> {
    if (!references.every((reference) => this.idOf(reference, null))) await this.membership.catchUp().catch(() => {});
    const ids = references.flatMap((reference) => this.idOf(reference, null)?.split("_")[0] ?? []);
    return [...new Set(ids)].flatMap((id) => this.parts.jobs.named(id));
  }

  /** Adds the other groups' jobs to those that this machine lists. A group that gives no answer is left out. */
  async list(
    query: JobQuery,
    caller: Caller | null,
    describe: (jobs: readonly JobRecord[]) => Promise<Iterable<Job>>,
  ): Promise<Iterable<Job>> {
    const cursor = query.before ?? query.after;
    if (cursor !== undefined) await this.learnOf(cursor, caller);
    const own = describe(listed(this.parts.jobs, query, true));
    if (this.otherLeads.length === 0) return own;
    const lists = await Promise.all([this.listElsewhere(query, caller), own]);
    const all = [...new Map(lists.flatMap((list) => [...list]).map((job) => [job.id, job])).values()];
    const limit = query.limit ?? Infinity;
    return query.after === undefined
      ? all.sort(bySubmissionTime).slice(-limit)
      : all.sort(bySubmissionTime).slice(0, limit);
  }

  async listElsewhere(query: JobQuery, caller: Caller | null): Promise<Job[]> {
    const answers = this.otherLeads.map(async (lead) => {
      // A lead that has just died keeps its lease for a few seconds.
      for (const machine of this.membership.state.liveMachines(lead.group).slice(0, 2)) {
        const answer = await this.peers.ask(machine, "list", query, caller).catch(() => null);
        if (answer) return answer;
      }
      this.parts.log.warn(`No machine of group ${lead.group} answers, so its jobs are missing from a listing.`);
      return [];
    });
    return (await Promise.all(answers)).flat();
  }

  get otherLeads(): MachineRecord[] {
    const { state } = this.membership;
    return state.liveGroups.flatMap((group) =>
      state.liveMachines(group).some((machine) => this.peers.isSelf(machine)) ? [] : state.leadOf(group)!,
    );
  }

  /** A job that was never in the pool may have the number of one that is, in a group that this machine does not follow. */
  private async seekNamesake(typed: string, knownId: string): Promise<void> {
    const isNumber = !typed.includes("-");
    if (!isNumber || !this.membership.session || this.parts.jobs.get(knownId)?.pool) return;
    await this.membership.catchUp().catch(() => {});
    if (this.otherLeads.length > 0) await this.recall([typed]);
  }

  private idOf(reference: string, caller: Caller | null): string | null {
    try {
      return this.parts.jobs.resolve(reference, caller?.user ?? null);
    } catch (error) {
      if (error instanceof NotFoundError) return null;
      throw error;
    }
  }

  private async recallWanted(): Promise<void> {
    const lost = this.mayKnowMore ? this.parts.jobs.history({ states: ["lost"], limit: MOST_LOST_RECALLED }) : [];
    const doubtful = lost.filter((job) => !isCertain(job) && !this.membership.state.jobs.has(job.id));
    const ids = [...this.wanted, ...doubtful.map(({ id }) => id)];
    this.wanted.clear();
    this.mayKnowMore = false;
    if (ids.length === 0) return;
    this.recalledAtMs = this.parts.clock.uptimeMs();
    await this.recall(ids);
  }
}
