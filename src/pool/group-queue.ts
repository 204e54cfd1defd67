import { queueJobOf } from "../jobs/for-planner.js";
import { holdOn } from "../jobs/holds.js";
import { Proposal } from "../jobs/proposal.js";
import type { Hold, Wait } from "../jobs/reasons.js";
import { hasEnded, isQueued, type JobRecord } from "../jobs/record.js";
import { WaitingLine } from "../jobs/waiting-line.js";
import type { DryRun } from "../model/job.js";
import { neverFits } from "../schedule/admission.js";
import type { QueueSnapshot, QueueUser } from "../schedule/snapshot.js";
import type { Digests } from "./digests.js";
import type { RoleParts } from "./parts.js";
import type { SharedJob } from "./records.js";
import { isTaken, poolSnapshotOf } from "./snapshot.js";
import type { PoolState } from "./state.js";

/** How old a plan may be and still say why a job waits. A lead makes its own more often than this. */
const PLAN_LIFE_MS = 1500;

interface Sorted {
  line: WaitingLine;
  taken: Map<string, SharedJob>;
  unfinished: Map<string, SharedJob>;
}

export interface GroupPlan extends Omit<Sorted, "unfinished"> {
  snapshot: QueueSnapshot;
  proposal: Proposal;
}

export function hasLimits({ limits }: QueueUser): boolean {
  return Object.values(limits).some((limit) => limit !== null);
}

/** After etcd has been restored, a job that it shows as waiting may have run on a machine that has yet to say so. */
export function holdAfterRestore({ submission }: JobRecord, state: PoolState): Hold | null {
  const machines = submission.submittedAtMs < state.epoch ? state.unreported : [];
  return machines.length > 0 ? { kind: "etcd-restored", machines } : null;
}

/**
 * The queue of this machine's group. Any member can plan it, and so can say why a job waits, but only the lead applies
 * the plan. It is sorted once, and from then on only the jobs that change are looked at.
 */
export class GroupQueue {
  private sorted: Sorted | null = null;
  private readonly changedIds: Set<string> = new Set();
  private latest: { plan: GroupPlan; madeAtMs: number } | null = null;

  constructor(
    private readonly parts: Pick<RoleParts, "config" | "store" | "jobs" | "users" | "reservations" | "clock">,
    private readonly state: PoolState,
    private readonly digests: Digests,
  ) {
    state.on("change", ({ jobIds, kinds }) => {
      if (["alive", "machines", "epoch"].some((kind) => kinds.has(kind))) this.sorted = null;
      this.note(jobIds);
    });
    parts.jobs.on("changed", (_changes, released) => this.note(released));
  }

  /** Whether a user or a project with a limit has a job that is ready to start. */
  get hasLimitedJobs(): boolean {
    const limited = this.parts.users.forPlanner(this.parts.clock.wallMs()).filter(hasLimits);
    return [...this.current().line.cohorts.values()].some(({ items }) => {
      const { user, projectAccount } = items[0]!.forPlanner;
      return limited.some(({ name }) => name === user || name === projectAccount);
    });
  }

  /** At least `leastDepth` of any jobs that are alike are considered. */
  plan(leastDepth: number = 0): GroupPlan {
    const { clock } = this.parts;
    const { line, taken } = this.current();
    const snapshot = this.snapshot(taken.values());
    const plan = { line, taken, snapshot, proposal: new Proposal(line, snapshot, clock.wallMs(), leastDepth) };
    this.latest = { plan, madeAtMs: clock.uptimeMs() };
    return plan;
  }

  waitOf(id: string): Wait | null {
    const { state, latest } = this;
    const job = state.jobs.get(id);
    if (!job || !isQueued(job) || !this.isOurs(job)) return null;
    const isFresh = latest && this.parts.clock.uptimeMs() - latest.madeAtMs < PLAN_LIFE_MS && !this.changedIds.has(id);
    const wait = (isFresh && latest.plan.line === this.sorted?.line ? latest.plan : this.plan()).proposal.waitOf(id);
    const cause = wait?.kind === "never-fits" && wait.cause.kind === "no-such-machine" ? wait.cause : wait;
    const needed = cause?.kind === "draining" || cause?.kind === "no-such-machine";
    const name = needed && "machine" in cause ? (cause.machine ?? "") : "";
    return state.machines.has(name) && !state.alive.has(name) ? { kind: "draining", downMachine: name } : wait;
  }

  /** What would become of these jobs in this group. Null for one that none of its machines could ever take. */
  dryRun(candidates: readonly JobRecord[]): Array<DryRun | null> {
    const { line, taken } = this.current();
    const nowMs = this.parts.clock.wallMs();
    const snapshot = this.snapshot(taken.values());
    const fits = new Map<string, boolean>();
    for (const job of candidates) {
      if (!fits.has(job.submission.id))
        fits.set(job.submission.id, !neverFits(queueJobOf(job), snapshot, nowMs / 1000));
    }
    return this.parts.jobs.supposing(candidates, () => {
      try {
        for (const job of candidates) line.update(job, "waiting");
        const dryRuns = new Proposal(line, snapshot, nowMs).dryRunsOf(candidates);
        return dryRuns.map((dryRun, at) => (fits.get(candidates[at]!.submission.id) ? dryRun : null));
      } finally {
        for (const job of candidates) line.update(job, "absent");
      }
    });
  }

  private isOurs({ pool }: JobRecord): boolean {
    return pool === null || this.isInOurCharge(pool.group);
  }

  private isInOurCharge(group: number): boolean {
    return this.state.groupInChargeOf(group) === this.state.machineOfHome(this.parts.store.idPrefix)?.group;
  }

  private snapshot(taken: Iterable<SharedJob>): QueueSnapshot {
    const members = [...this.state.machines.values()].filter(({ group }) => this.isInOurCharge(group));
    const snapshot = poolSnapshotOf(this.parts, this.state, members, taken);
    const users = snapshot.users.map((user) =>
      hasLimits(user) ? { ...user, heldElsewhere: this.digests.heldElsewhereBy(user.name) } : user,
    );
    return { ...snapshot, users };
  }

  private note(ids: Iterable<string>): void {
    if (!this.sorted) return;
    for (const id of ids) this.changedIds.add(id);
    // On a machine where nobody asks, the list would grow for ever.
    if (this.changedIds.size > this.state.jobs.size) this.sorted = null;
  }

  private current(): Sorted {
    const { state, parts } = this;
    const ids = this.sorted ? [...this.changedIds] : state.jobs.keys();
    this.changedIds.clear();
    const hold = (job: JobRecord): Hold | null =>
      holdOn(job, parts.jobs.dependencies, parts.clock.wallMs()) ?? holdAfterRestore(job, state);
    this.sorted ??= { line: new WaitingLine(hold, (job) => this.isOurs(job)), taken: new Map(), unfinished: new Map() };
    const { line, taken, unfinished } = this.sorted;
    for (const id of ids) {
      const [job, earlier] = [state.jobs.get(id), unfinished.get(id)];
      taken.delete(id);
      if (job && !hasEnded(job)) {
        unfinished.set(id, job);
        if (isTaken(job, state)) taken.set(id, job);
        line.update(job, taken.has(id) ? "taken" : "waiting");
      } else if (earlier) {
        unfinished.delete(id);
        line.update(earlier, "absent");
      }
    }
    line.advanceTo(parts.clock.wallMs());
    return this.sorted;
  }
}
