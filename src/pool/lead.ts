import { randomBytes } from "node:crypto";
import { queueJobOf } from "../jobs/for-planner.js";
import { type Cancellation, hopelessIn } from "../jobs/proposal.js";
import { isQueued } from "../jobs/record.js";
import { clamp, groupBy } from "../model/statistics.js";
import { neverFits } from "../schedule/admission.js";
import type { QueuePlan, Start, WaitReason } from "../schedule/plan.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import { Accounts } from "../schedule/users.js";
import { Chore } from "./chore.js";
import { type Digests, mergedUse } from "./digests.js";
import { Escalator, type Search, summarizeGroup } from "./escalation.js";
import type { EtcdStep } from "./etcd.js";
import { type GroupPlan, type GroupQueue, hasLimits } from "./group-queue.js";
import { commitJobs } from "./job-writes.js";
import type { Membership } from "./membership.js";
import { isAhead } from "./newer-copies.js";
import type { RoleParts } from "./parts.js";
import { afterEvent, type GroupDigest, isUnclaimed, PATHS, type SharedJob } from "./records.js";
import { poolSnapshotOf } from "./snapshot.js";

const RECHECK_MS = 1000;
/** A machine that has handed a job straight back knows something that its record does not show yet. */
const REFUSAL_PAUSE_MS = 500;
/** A group's digest is written at most this often, unless limits depend on it. */
const DIGEST_GAP_MS = 200;
const LONGEST_HOP_PAUSE_MS = 30_000;
const GANG_KEY_BYTES = 32;
const MOST_MOVES_PER_PASS = 256;

const LACK_OF_ROOM: ReadonlyArray<WaitReason["kind"]> = [
  "no-room",
  "preemption-cannot-help",
  "held-for-job",
  "held-for-reservation",
];

interface LeadRoles {
  membership: Membership;
  queue: GroupQueue;
  digests: Digests;
  /** Is told of the jobs that hold others back only because this machine does not know how they stand. */
  askAfter(ids: string[]): void;
}

/** While this machine leads its group: offers the group's jobs to its machines, and passes on those that do not fit. */
export class Lead {
  readonly chore: Chore;
  private readonly offers: Map<string, { machine: string; attempts: number }> = new Map();
  private readonly refusedAtMs: Map<string, number> = new Map();
  private escalator: Escalator | null = null;
  /** How many jobs each group has been sent since its digest was last read. */
  private readonly sent: Map<number, number> = new Map();
  private published: { digest: string; holdings: string; atMs: number } | null = null;

  constructor(
    private readonly parts: Pick<
      RoleParts,
      "config" | "machine" | "store" | "jobs" | "users" | "reservations" | "clock" | "log"
    >,
    private readonly roles: LeadRoles,
  ) {
    this.chore = new Chore(() => this.pass(), parts);
    roles.membership.state.on("change", ({ kinds }) => {
      if (kinds.has("alive")) [this.escalator, this.published] = [null, null];
      if (roles.membership.asLead(parts.machine.name)) this.chore.request();
    });
    roles.digests.on("read", (group, hasChanged) => {
      this.sent.delete(group);
      if (!hasChanged) return;
      this.escalator = null;
      this.chore.request();
    });
  }

  private async pass(): Promise<void> {
    const { membership, queue, digests } = this.roles;
    const { state } = membership;
    const { machine, jobs, clock } = this.parts;
    if (!membership.asLead(machine.name)) return;
    const hasOtherGroups = state.liveGroups.length > 1;
    if (hasOtherGroups && queue.hasLimitedJobs) await digests.readAll();
    const self = membership.asLead(machine.name);
    if (!self) return;

    this.roles.askAfter(jobs.dependencies.unproven.filter((id) => !state.jobs.has(id)));
    const plan = queue.plan(hasOtherGroups ? MOST_MOVES_PER_PASS : 0);
    this.noteRefusals(plan.taken);
    const changed = [...this.brokenGangs(plan.taken), ...this.decide(plan.proposal.plan, self.group)];
    const standing = membership.standingOf(machine.name);
    const digest = state.groups.size > 1 ? this.digestOf(plan.snapshot, self.group, changed.length > 0) : null;
    const steps: EtcdStep[] = digest
      ? [{ guards: [standing], writes: [{ path: PATHS.digest(self.group), value: digest.digest }] }]
      : [];
    const isIdle = plan.taken.size === 0 && plan.line.ids[Symbol.iterator]().next().done;
    if (!isIdle) this.chore.request(clamp(plan.proposal.staleAtMs - clock.wallMs(), 1, RECHECK_MS));
    const mayCancel = this.hopelessIn(plan).length > 0;

    const written = await commitJobs(membership, changed, () => [standing], steps);
    this.published = digest ?? this.published;
    for (const [at, { id, attempts, pool }] of changed.entries()) {
      if (written[at] && pool.offeredTo) this.offers.set(id, { machine: pool.offeredTo, attempts });
    }
    if (mayCancel) await this.cancelHopeless();
  }

  /** The roster has a watch of its own, and may not yet show a machine or a reservation that a new job names. */
  private async cancelHopeless(): Promise<void> {
    const { membership, queue } = this.roles;
    const { name } = this.parts.machine;
    const suspects = new Set(this.hopelessIn(queue.plan()).map(([id]) => id));
    await membership.catchUp();
    if (!membership.asLead(name)) return;
    const hopeless = this.hopelessIn(queue.plan()).filter(([id]) => suspects.has(id));
    const ended = [...new Map(hopeless)].flatMap(([id, event]) => {
      const job = this.changeable(id);
      return job ? afterEvent(job, { kind: "unowned", event }) : [];
    });
    await commitJobs(membership, ended, () => [membership.standingOf(name)]);
  }

  private hopelessIn({ line, snapshot }: GroupPlan): Cancellation[] {
    const hopeless = hopelessIn(line, snapshot.reservations);
    const { machines } = this.roles.membership.state;
    const mostInAGroup = (): number =>
      Math.max(...[...groupBy([...machines.values()], ({ group }) => group).values()].map(({ length }) => length));
    for (const { items } of line.cohorts.values()) {
      const { requestedNode: machine, nodes } = items[0]!.job.settings;
      if (machine === null ? nodes === 1 || nodes <= mostInAGroup() : machines.has(machine)) continue;
      const reason = { kind: "machine-forgotten", machine, hadStarted: false } as const;
      for (const { job } of items) hopeless.push([job.id, { kind: "end", fate: "cancelled", reason }]);
    }
    return hopeless;
  }

  /** The job, if it is queued and this machine knows nothing newer of it than etcd does. */
  private changeable(id: string): SharedJob | null {
    const { jobs, store } = this.parts;
    const job = this.roles.membership.state.jobs.get(id)!;
    return isQueued(job) && !isAhead(jobs.get(id), job, store.idPrefix) ? job : null;
  }

  /** Withdraws the offers that one of their machines has turned down or cannot answer, so that the others let go. */
  private brokenGangs(taken: ReadonlyMap<string, SharedJob>): SharedJob[] {
    const { state } = this.roles.membership;
    const isBroken = (job: SharedJob): boolean =>
      job.pool.gang!.machines.some(({ name }, rank) => !state.alive.has(name) || state.partOf(job, rank)?.end);
    return [...taken.values()]
      .filter((job) => job.pool.gang && isUnclaimed(job) && isBroken(job) && this.changeable(job.id))
      .map((job) => afterEvent(job, { kind: "declined" }));
  }

  /** The jobs that the plan changes, as they should then stand. */
  private decide({ starts, preemptions, waits }: QueuePlan, group: number): SharedJob[] {
    const { clock } = this.parts;
    const hasOtherGroups = this.roles.membership.state.liveGroups.length > 1;
    const changed = new Map<string, SharedJob>();
    const passOn = (id: string, searches: Search[]): void => {
      const job = hasOtherGroups && !changed.has(id) ? this.changeable(id) : null;
      const next = job && this.nextGroupFor(job, group, searches);
      if (job && next !== null) changed.set(id, afterEvent(job, { kind: "passed-on", group: next }));
    };
    const offer = (id: string, places: ReadonlyArray<Pick<Start, "machine" | "gpuUuids">>): void => {
      const job = changed.has(id) ? null : this.changeable(id);
      if (!job) return;
      const machines = places.map(({ machine: name, gpuUuids }) => ({ name, gpuUuids }));
      const refusedAtMs = Math.max(...machines.map(({ name }) => this.refusedAtMs.get(name) ?? -Infinity));
      if (clock.uptimeMs() - refusedAtMs < REFUSAL_PAUSE_MS) {
        this.chore.request(REFUSAL_PAUSE_MS);
        return;
      }
      const gang = machines.length > 1 ? { key: randomBytes(GANG_KEY_BYTES).toString("hex"), machines } : undefined;
      const { machine, gpuUuids } = places[0]!;
      changed.set(id, afterEvent(job, { kind: "offered", machine, gpuUuids, gang }));
    };

    // Free room in another group is better than victims in this one.
    for (const victim of preemptions) if (victim.for.kind === "job") passOn(victim.for.id, ["free"]);
    for (const start of starts) offer(start.job, [start, ...(start.others ?? [])]);
    for (const [id, wait] of waits) {
      // The machine makes the same choice of victims again, and applies it.
      if (wait.kind === "clearing")
        offer(
          id,
          [wait.machine, ...(wait.others ?? [])].map((machine) => ({ machine, gpuUuids: [] })),
        );
      else if (changed.size >= MOST_MOVES_PER_PASS) continue;
      else if (LACK_OF_ROOM.includes(wait.kind)) passOn(id, ["free", "clearable"]);
      else if (wait.kind === "never-fits" || wait.kind === "draining") passOn(id, ["free", "capacity"]);
    }
    return [...changed.values()];
  }

  private nextGroupFor(job: SharedJob, home: number, searches: Search[]): number | null {
    const { membership, digests } = this.roles;
    const { state } = membership;
    const { requestedNode, reservation } = job.settings;
    const only = this.parts.reservations.all.find(({ id }) => id === reservation)?.node ?? requestedNode;
    if (only !== null) {
      const group = state.machines.get(only)?.group ?? home;
      return group !== home && state.liveGroups.includes(group) ? group : null;
    }
    digests.hurry();
    const { hops, movedAtMs } = job.pool;
    const pauseMs = Math.min(LONGEST_HOP_PAUSE_MS, DIGEST_GAP_MS * 2 ** hops);
    if (Math.abs(this.parts.clock.wallMs() - movedAtMs) < pauseMs) return null;

    const summaries = Array.from({ length: Math.max(...state.liveGroups) + 1 }, (_, group) => digests.of(group)?.room);
    this.escalator ??= new Escalator(home, summaries, this.sent);
    // A summary does not say on how many machines its room lies.
    const hasEnoughMachines = (group: number): boolean =>
      job.settings.nodes === 1 ||
      !neverFits(queueJobOf(job), poolSnapshotOf(this.parts, state, state.liveMachines(group), []), Date.now() / 1000);
    for (const search of searches) {
      const group = this.escalator.groupFor(queueJobOf(job), search, hops, hasEnoughMachines);
      if (group !== null) return group;
    }
    return null;
  }

  private noteRefusals(taken: ReadonlyMap<string, SharedJob>): void {
    for (const [id, { machine, attempts }] of this.offers) {
      const job = this.roles.membership.state.jobs.get(id);
      if (job && isQueued(job) && taken.has(id)) continue;
      if (job && isQueued(job) && job.attempts === attempts) this.refusedAtMs.set(machine, this.parts.clock.uptimeMs());
      this.offers.delete(id);
    }
  }

  /** Null if there is nothing to write yet. Room that this pass is giving away is not worth announcing. */
  private digestOf(snapshot: QueueSnapshot, group: number, isChanging: boolean): Lead["published"] {
    const { state } = this.roles.membership;
    const { clock, config } = this.parts;
    const accounts = new Accounts({ ...snapshot, users: [] });
    const held = snapshot.users.filter(hasLimits).flatMap(({ name }): GroupDigest["holdings"] => {
      const { runningJobs, gpus, memoryBytes } = accounts.of(name);
      return runningJobs + gpus + memoryBytes > 0 ? [[name, { runningJobs, gpus, memoryBytes }]] : [];
    });
    const holdings = JSON.stringify(held);
    const pauseMs = (this.published?.atMs ?? -Infinity) + DIGEST_GAP_MS - clock.uptimeMs();
    if (holdings === this.published?.holdings && (isChanging || pauseMs > 0)) {
      this.chore.request(Math.max(1, pauseMs));
      return null;
    }
    const uses = [...state.loads].flatMap(([path, load]) =>
      path.startsWith(PATHS.group(group)) ? load.recentUse : [],
    );
    const digest = JSON.stringify({
      room: summarizeGroup(snapshot, clock.wallMs() / 1000),
      holdings: held,
      recentUse: mergedUse(uses, config.halfLifeSeconds),
    } satisfies GroupDigest);
    return digest === this.published?.digest ? null : { digest, holdings, atMs: clock.uptimeMs() };
  }
}
