import type { DryRun } from "../model/job.js";
import { sentence } from "../model/text.js";
import { recheckStart } from "../schedule/admission.js";
import { describePreemption, describeWait } from "../schedule/explain.js";
import type { Preemption, QueuePlan, WaitReason } from "../schedule/plan.js";
import { planQueue } from "../schedule/planner.js";
import type { QueueSettings } from "../schedule/settings.js";
import type { QueueJob, QueueSnapshot } from "../schedule/snapshot.js";
import type { JobRecord } from "../store/records.js";
import type { EventLog } from "./event-log.js";
import { type Hold, HoldCheck } from "./holds.js";
import type { JobTable } from "./job-table.js";
import type { LocalMachine } from "./machine.js";
import { placedJobOf, queueJobOf } from "./queue-jobs.js";
import type { Reservations } from "./reservations.js";
import type { Runner } from "./runner.js";
import type { Users } from "./users.js";

/** Outside GPU memory, a full disk and the wall clock change without telling us, so waiting jobs are looked at again. */
const RECHECK_MS = 2000;

export interface Wait {
  kind: Hold["kind"] | WaitReason["kind"];
  reason: string;
  expectedStartAt: string | null;
}

export interface DispatcherParts {
  settings: QueueSettings;
  jobs: JobTable;
  runner: Runner;
  machine: LocalMachine;
  users: Users;
  reservations: Reservations;
  events: EventLog;
}

interface Proposal {
  plan: QueuePlan;
  holds: Map<string, Hold>;
}

/** Gives the planner a snapshot, and applies its plan. */
export class Dispatcher {
  private latest: Proposal | null = null;
  private soon: NodeJS.Immediate | null = null;
  private later: NodeJS.Timeout | undefined;
  private closed: boolean = false;

  constructor(private readonly parts: DispatcherParts) {}

  /** Many changes in one turn of the event loop share one pass. */
  request(): void {
    if (!this.closed) this.soon ??= setImmediate(() => this.pass());
  }

  pass(): void {
    this.cancelTimers();
    if (this.closed) return;
    const nowMs = Date.now();
    this.parts.reservations.forgetEnded(nowMs);
    this.latest = this.propose([], nowMs);
    this.apply(this.latest, nowMs);

    const { plan, holds } = this.latest;
    let nextAtMs = (plan.nextPlanAtSeconds ?? Number.POSITIVE_INFINITY) * 1000;
    for (const { untilMs } of holds.values()) nextAtMs = Math.min(nextAtMs, untilMs ?? nextAtMs);
    if (Number.isFinite(nextAtMs) || plan.waits.size + plan.starts.length > 0) {
      this.later = setTimeout(() => this.pass(), Math.max(1, Math.min(RECHECK_MS, Math.ceil(nextAtMs - Date.now()))));
    }
  }

  /** Why a queued or suspended job is not running, as of the last pass. */
  waitOf(id: string): Wait | null {
    return this.latest && waitIn(this.latest, id);
  }

  /** What would become of these jobs if they joined the queue now. */
  dryRun(candidates: readonly JobRecord[]): DryRun[] {
    const proposal = this.propose(candidates, Date.now());
    const starts = new Map(proposal.plan.starts.map((start) => [start.job, start]));
    return candidates.map(({ id, settings, arrayIndex }) => {
      const [start, wait] = [starts.get(id), waitIn(proposal, id)];
      return {
        name: settings.name,
        arrayIndex,
        startsNow: start !== undefined,
        node: start?.machine ?? null,
        gpuUuids: start?.gpuUuids ?? [],
        preempts: proposal.plan.preemptions.filter((victim) => victim.for.id === id).map((victim) => victim.job),
        reason: wait?.reason ?? null,
        expectedStartAt: start ? new Date().toISOString() : (wait?.expectedStartAt ?? null),
      };
    });
  }

  snapshot(waiting: readonly QueueJob[], nowMs: number): QueueSnapshot {
    const { settings, runner, machine, users, reservations } = this.parts;
    return {
      machines: [machine.forPlanner()],
      waiting,
      placed: [...runner.placed.values()].map((job) => placedJobOf(job, machine.name, nowMs)),
      users: users.forPlanner(nowMs),
      reservations: reservations.forPlanner(),
      settings,
    };
  }

  close(): void {
    this.closed = true;
    this.cancelTimers();
  }

  private propose(candidates: readonly JobRecord[], nowMs: number): Proposal {
    const { jobs, runner } = this.parts;
    const candidateIds = new Set(candidates.map((job) => job.submission.id));
    const known = {
      active: jobs.active,
      named: (id: string) => jobs.named(id),
      hasActive: (id: string) => candidateIds.has(id) || jobs.hasActive(id),
    };
    const check = new HoldCheck(
      known,
      runner.placed.values(),
      (job) => runner.attachments.get(job.id)?.isConnected === false,
      nowMs,
    );
    const holds = new Map<string, Hold>();
    const waiting: QueueJob[] = [];
    for (const job of [...jobs.active.values(), ...candidates]) {
      if (job.state !== "queued") continue;
      const hold = check.holdOn(job);
      if (hold) holds.set(job.id, hold);
      else waiting.push(queueJobOf(job));
    }
    return { plan: planQueue(this.snapshot(waiting, nowMs), nowMs / 1000), holds };
  }

  private apply(proposal: Proposal, nowMs: number): void {
    const { jobs, runner } = this.parts;
    const { plan } = proposal;
    this.cancelHopeless(proposal);
    for (const preemption of plan.preemptions) this.preempt(preemption, nowMs);
    for (const id of plan.resumes) {
      const job = runner.placed.get(id)!;
      runner.setPaused(job, { suspended: false }, job.run.pausedByUser ? "Paused by its user." : null);
    }
    for (const start of plan.starts) {
      const job = jobs.active.get(start.job)!;
      const objection = recheckStart(start, this.snapshot([queueJobOf(job)], nowMs), nowMs / 1000);
      if (objection) plan.waits.set(job.id, objection);
      else if (!runner.start(job, start.gpuUuids)) break;
    }
  }

  /** A job that can never start would otherwise wait, and keep whoever waits for it waiting, for ever. */
  private cancelHopeless(proposal: Proposal): void {
    const ids: string[] = [];
    for (const [id, hold] of proposal.holds) if (hold.kind === "dependency-failed") ids.push(id);
    for (const [id, wait] of proposal.plan.waits)
      if (wait.kind === "never-fits" && wait.cause.kind === "reservation-over") ids.push(id);
    for (const id of ids) this.parts.runner.cancel([this.parts.jobs.active.get(id)!], waitIn(proposal, id)!.reason);
  }

  private preempt(preemption: Preemption, nowMs: number): void {
    const { runner, events } = this.parts;
    const job = runner.placed.get(preemption.job)!;
    const reason = sentence(describePreemption(preemption));
    job.preemptions++;
    job.lastPreemptedAtMs = nowMs;
    if (preemption.mode === "suspend") runner.setPaused(job, { suspended: true }, reason);
    else runner.end(job, { outcome: preemption.mode === "cancel" ? "cancelled" : "requeue", reason });
    events.record("preemption", reason, job.id);
  }

  private cancelTimers(): void {
    if (this.soon) clearImmediate(this.soon);
    clearTimeout(this.later);
    this.soon = null;
  }
}

function waitIn({ plan, holds }: Proposal, id: string): Wait | null {
  const timeOf = (ms: number | null | undefined): string | null => (ms ? new Date(ms).toISOString() : null);
  const hold = holds.get(id);
  if (hold) return { kind: hold.kind, reason: hold.reason, expectedStartAt: timeOf(hold.untilMs) };
  const wait = plan.waits.get(id);
  if (!wait) return null;
  const startSeconds = "expectedStartSeconds" in wait ? wait.expectedStartSeconds : null;
  return {
    kind: wait.kind,
    reason: sentence(describeWait(wait)),
    expectedStartAt: timeOf(startSeconds && startSeconds * 1000),
  };
}
