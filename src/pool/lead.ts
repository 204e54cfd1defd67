import { queueJobOf } from "../jobs/for-planner.js";
import { type Cancellation, hopelessIn, Proposal } from "../jobs/proposal.js";
import type { Wait } from "../jobs/reasons.js";
import { isQueued, type JobRecord } from "../jobs/record.js";
import { clamp } from "../model/statistics.js";
import type { WaitReason } from "../schedule/plan.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import { Chore } from "./chore.js";
import { Escalator, type Search, summarizeGroup } from "./escalation.js";
import type { Step } from "./etcd.js";
import type { Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import { afterEvent, PATHS, type SharedJob } from "./records.js";
import { lineOf, poolSnapshotOf, queueOf } from "./snapshot.js";

const RECHECK_MS = 1000;
/** A machine that has handed a job straight back knows something that its record does not show yet. */
const REFUSAL_PAUSE_MS = 500;
/** Summaries are written, and acted on afresh, at most this often. */
const SUMMARY_GAP_MS = 200;
const LONGEST_HOP_PAUSE_MS = 30_000;
const MOST_MOVES_PER_PASS = 256;

const LACK_OF_ROOM: ReadonlyArray<WaitReason["kind"]> = [
  "no-room",
  "preemption-cannot-help",
  "held-for-job",
  "held-for-reservation",
];

/** While this machine leads its group: offers the group's jobs to its machines, and passes on those that do not fit. */
export class Lead {
  readonly chore: Chore;
  private latest: Proposal | null = null;
  private readonly offers: Map<string, { machine: string; attempts: number }> = new Map();
  private readonly refusedAtMs: Map<string, number> = new Map();
  private escalator: { current: Escalator; madeAtMs: number } | null = null;
  private summarizedAtMs: number = -Infinity;

  constructor(
    private readonly parts: Pick<PoolParts, "config" | "machine" | "jobs" | "users" | "reservations" | "log">,
    private readonly membership: Membership,
    private readonly recall: (ids: string[]) => void,
  ) {
    this.chore = new Chore(() => this.pass(), parts.log);
  }

  /** A group with no live machine leaves its jobs to the steward's. */
  placingGroupOf({ pool }: SharedJob, liveGroups: readonly number[] = this.liveGroups()): number | undefined {
    return liveGroups.includes(pool.group) ? pool.group : liveGroups[0];
  }

  waitOf(id: string): Wait | null {
    const { state } = this.membership;
    const job = state.jobs.get(id);
    const wait = job && isQueued(job) ? (this.latest?.waitOf(id) ?? null) : null;
    const isDown = wait?.kind === "draining" && "machine" in wait && !state.alive.has(wait.machine);
    return isDown ? { kind: "draining", downMachine: wait.machine } : wait;
  }

  private liveGroups(): number[] {
    return [...new Set(this.membership.state.liveMachines().map(({ group }) => group))];
  }

  private async pass(): Promise<void> {
    const { membership, parts } = this;
    const { state } = membership;
    const self = membership.asLead(parts.machine.name);
    if (!self) {
      this.latest = null;
      return;
    }

    const nowMs = Date.now();
    const liveGroups = this.liveGroups();
    const { waiting, taken } = queueOf(state);
    this.noteRefusals(waiting, taken);
    // The steward's group also answers for machines whose whole group is down.
    const members = [...state.machines.values()].filter(
      ({ group }) => (liveGroups.includes(group) ? group : liveGroups[0]) === self.group,
    );
    const snapshot = poolSnapshotOf(parts, state, members, taken);
    const isOurs = (job: JobRecord): boolean => this.placingGroupOf(job as SharedJob, liveGroups) === self.group;
    const line = lineOf(parts.jobs, { waiting, taken }, isOurs);
    // A presumed loss may have been settled, and have left etcd, while this machine was away.
    this.recall(parts.jobs.dependencies.unproven);
    const proposal = new Proposal(line, snapshot, nowMs, liveGroups.length > 1 ? MOST_MOVES_PER_PASS : 0);
    this.latest = proposal;

    const standing = membership.standingOf(self.machine.name);
    const changed = this.decide(proposal, hopelessIn(line, snapshot.reservations), self.group, liveGroups);
    const steps = changed.map((job) => membership.jobStep(job, standing));
    if (liveGroups.length > 1) steps.push(...this.summarySteps(self.group, snapshot, changed.length > 0));
    if (waiting.length + taken.length > 0) this.chore.request(clamp(proposal.staleAtMs - Date.now(), 1, RECHECK_MS));
    const written = await membership.commit(steps);
    for (const [at, { id, attempts, pool }] of changed.entries()) {
      if (written[at] && pool.offeredTo) this.offers.set(id, { machine: pool.offeredTo, attempts });
    }
  }

  /** The jobs that the plan changes, as they should then stand. */
  private decide(
    proposal: Proposal,
    hopeless: readonly Cancellation[],
    group: number,
    liveGroups: readonly number[],
  ): SharedJob[] {
    const { jobs } = this.membership.state;
    const { starts, preemptions, waits } = proposal.plan;
    const changed = new Map<string, SharedJob>();
    for (const [id, event] of hopeless) changed.set(id, afterEvent(jobs.get(id)!, { kind: "unowned", event }));
    const passOn = (id: string, searches: Search[]): void => {
      const job = jobs.get(id)!;
      const next = isQueued(job) && !changed.has(id) ? this.nextGroupFor(job, group, liveGroups, searches) : null;
      if (next !== null) changed.set(id, afterEvent(job, { kind: "passed-on", group: next }));
    };
    const offer = (id: string, machine: string, gpuUuids: string[]): void => {
      const job = jobs.get(id)!;
      if (changed.has(id) || !isQueued(job)) return;
      if (performance.now() - (this.refusedAtMs.get(machine) ?? -Infinity) < REFUSAL_PAUSE_MS)
        this.chore.request(REFUSAL_PAUSE_MS);
      else changed.set(id, afterEvent(job, { kind: "offered", machine, gpuUuids }));
    };

    // Free room in another group is better than victims in this one.
    for (const victim of preemptions) if (victim.for.kind === "job") passOn(victim.for.id, ["free"]);
    for (const start of starts) offer(start.job, start.machine, start.gpuUuids);
    for (const [id, wait] of waits) {
      // The machine makes the same choice of victims again, and applies it.
      if (wait.kind === "clearing") offer(id, wait.machine, []);
      else if (liveGroups.length === 1 || changed.size >= MOST_MOVES_PER_PASS) continue;
      else if (LACK_OF_ROOM.includes(wait.kind)) passOn(id, ["free", "clearable"]);
      else if (wait.kind === "never-fits" || wait.kind === "draining") passOn(id, ["free", "capacity"]);
    }
    return [...changed.values()];
  }

  private nextGroupFor(job: SharedJob, home: number, liveGroups: readonly number[], searches: Search[]): number | null {
    const { state } = this.membership;
    const { requestedNode, reservation } = job.settings;
    const only = this.parts.reservations.all.find(({ id }) => id === reservation)?.node ?? requestedNode;
    if (only !== null) {
      const group = state.machines.get(only)?.group ?? home;
      return group !== home && liveGroups.includes(group) ? group : null;
    }
    const { hops, movedAtMs } = job.pool;
    if (Math.abs(Date.now() - movedAtMs) < Math.min(LONGEST_HOP_PAUSE_MS, SUMMARY_GAP_MS * 2 ** hops)) return null;

    if (!this.escalator || performance.now() - this.escalator.madeAtMs > SUMMARY_GAP_MS) {
      const summaries = Array.from({ length: Math.max(...liveGroups) + 1 }, (_, group) =>
        liveGroups.includes(group) ? state.summaries.get(String(group)) : undefined,
      );
      this.escalator = { current: new Escalator(home, summaries), madeAtMs: performance.now() };
    }
    this.chore.request(SUMMARY_GAP_MS);
    for (const search of searches) {
      const group = this.escalator.current.groupFor(queueJobOf(job), search, hops);
      if (group !== null) return group;
    }
    return null;
  }

  private noteRefusals(waiting: readonly SharedJob[], taken: readonly SharedJob[]): void {
    for (const { id, attempts } of waiting) {
      const offer = this.offers.get(id);
      if (offer?.attempts === attempts) this.refusedAtMs.set(offer.machine, performance.now());
    }
    const open = new Set(taken.filter(isQueued).map(({ id }) => id));
    for (const id of this.offers.keys()) if (!open.has(id)) this.offers.delete(id);
  }

  /** Room that this pass is giving away is not worth announcing: the next pass follows at once. */
  private summarySteps(group: number, snapshot: QueueSnapshot, isChanging: boolean): Step[] {
    const { membership } = this;
    const value = JSON.stringify(summarizeGroup(snapshot, Date.now() / 1000));
    if (value === JSON.stringify(membership.state.summaries.get(String(group)))) return [];
    const pauseMs = this.summarizedAtMs + SUMMARY_GAP_MS - performance.now();
    if (isChanging || pauseMs > 0) {
      this.chore.request(Math.max(1, pauseMs));
      return [];
    }
    this.summarizedAtMs = performance.now();
    return [
      { guards: [membership.standingOf(this.parts.machine.name)], writes: [{ path: PATHS.summary(group), value }] },
    ];
  }
}
