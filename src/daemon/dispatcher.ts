import { EventEmitter } from "node:events";
import type { DryRun } from "../model/job.js";
import { clamp } from "../model/statistics.js";
import { sentence } from "../model/text.js";
import { recheckStart } from "../schedule/admission.js";
import { describePreemption } from "../schedule/explain.js";
import type { Preemption } from "../schedule/plan.js";
import type { QueueSettings } from "../schedule/settings.js";
import type { QueueJob, QueueSnapshot } from "../schedule/snapshot.js";
import type { JobRecord } from "../store/records.js";
import type { EventLog } from "./event-log.js";
import { HoldCheck } from "./holds.js";
import type { JobTable } from "./job-table.js";
import type { LocalMachine } from "./machine.js";
import { Proposal, type Wait, withCandidates } from "./proposal.js";
import { placedJobOf, queueJobOf } from "./queue-jobs.js";
import type { Reservations } from "./reservations.js";
import type { Runner } from "./runner.js";
import type { Users } from "./users.js";

/** Outside GPU memory, a full disk and the wall clock change without telling us, so waiting jobs are looked at again. */
const RECHECK_MS = 2000;

export interface DispatcherParts {
  settings: QueueSettings;
  jobs: JobTable;
  runner: Runner;
  machine: LocalMachine;
  users: Users;
  reservations: Reservations;
  events: EventLog;
}

/** Gives the planner a snapshot of this machine, and applies its plan. */
export class Dispatcher extends EventEmitter<{ applied: [Proposal] }> {
  private latest: Proposal | null = null;
  private soon: NodeJS.Immediate | null = null;
  private later: NodeJS.Timeout | undefined;
  private closed: boolean = false;

  constructor(private readonly parts: DispatcherParts) {
    super();
  }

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

    const { plan, staleAtMs } = this.latest;
    if (Number.isFinite(staleAtMs) || plan.waits.size + plan.starts.length > 0) {
      this.later = setTimeout(() => this.pass(), clamp(Math.ceil(staleAtMs - Date.now()), 1, RECHECK_MS));
    }
    this.emit("applied", this.latest);
  }

  /** Why a queued or suspended job is not running, as of the last pass. */
  waitOf(id: string): Wait | null {
    return this.latest?.waitOf(id) ?? null;
  }

  /** What would become of these jobs if they joined the queue now. */
  dryRun(candidates: readonly JobRecord[]): DryRun[] {
    return this.propose(candidates, Date.now()).dryRunsOf(candidates);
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
    const lacksClient = (job: JobRecord): boolean => runner.attachments.get(job.id)?.isConnected === false;
    const check = new HoldCheck(withCandidates(jobs, candidates), runner.placed.values(), lacksClient, nowMs);
    const queued = [...jobs.active.values(), ...candidates].filter((job) => job.state === "queued" && jobs.isHere(job));
    return new Proposal(queued, check, this.snapshot([], nowMs), nowMs);
  }

  private apply(proposal: Proposal, nowMs: number): void {
    const { jobs, runner } = this.parts;
    const { plan } = proposal;
    for (const id of proposal.hopeless) runner.cancel([jobs.active.get(id)!], proposal.waitOf(id)!.reason);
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
