import { EventEmitter } from "node:events";
import { placedJobOf, queueJobOf, startingJobOf } from "../jobs/for-planner.js";
import { holdOn } from "../jobs/holds.js";
import { hopelessIn, Proposal } from "../jobs/proposal.js";
import { describeReason, type Hold, type Wait } from "../jobs/reasons.js";
import { isPlaced, isQueued, type JobRecord } from "../jobs/record.js";
import { WaitingLine } from "../jobs/waiting-line.js";
import type { DryRun } from "../model/job.js";
import { clamp } from "../model/statistics.js";
import { recheckStart } from "../schedule/admission.js";
import type { QueuePlan, Start } from "../schedule/plan.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import type { Attachments } from "./attachments.js";
import type { EventLog } from "./event-log.js";
import { type GpuSwapParts, GpuSwaps } from "./gpu-swaps.js";
import type { JobTable } from "./job-table.js";
import type { LocalMachine } from "./machine.js";
import type { Obstacles } from "./obstacles.js";
import type { Runner } from "./runner.js";
import { type SnapshotParts, snapshotOf } from "./snapshots.js";

/** Outside GPU memory, a full disk and the wall clock change without telling us, so waiting jobs are looked at again. */
const RECHECK_MS = 2000;
/** A pass does only so much, and leaves the rest to the next, so that requests are answered in between. */
const MOST_STARTS_PER_PASS = 16;
const MOST_CANCELLATIONS_PER_PASS = 250;
/** After planning for longer than the first, the dispatcher rests for a multiple of that time, and events gather. */
const QUICK_PLAN_MS = 10;
const REST_PER_PLAN = 3;

export interface DispatcherParts extends SnapshotParts, GpuSwapParts {
  config: GpuSwapParts["config"];
  jobs: JobTable;
  runner: Runner;
  attachments: Attachments;
  obstacles: Obstacles;
  machine: LocalMachine;
  events: EventLog;
}

/** Gives the planner a snapshot of this machine, and applies its plan. */
export class Dispatcher extends EventEmitter<{ applied: [blockedIds: Iterable<string>] }> {
  readonly swaps: GpuSwaps;
  private readonly line: WaitingLine;
  private latest: Proposal | null = null;
  private soon: NodeJS.Immediate | null = null;
  private later: NodeJS.Timeout | undefined;
  private restUntilMs: number = 0;
  private isOpen: boolean = false;

  constructor(private readonly parts: DispatcherParts) {
    super();
    const { jobs, attachments } = parts;
    this.swaps = new GpuSwaps(parts, () => this.request());
    this.line = new WaitingLine((job) => this.holdOn(job));
    for (const job of jobs.active.values()) this.track(job);
    jobs.on("changed", (changes, released) => {
      // Listeners ahead of this one may have changed a job again already.
      for (const { after } of changes) this.track(jobs.active.get(after.id) ?? after);
      for (const id of released) this.line.reconsider(id);
      this.request();
    });
    attachments.on("changed", (id) => {
      this.line.reconsider(id);
      this.pass();
    });
  }

  /** Nothing is started until the runs of an earlier daemon have been taken over. */
  open(): void {
    this.isOpen = true;
    this.pass();
  }

  /** Many changes in one turn of the event loop share one pass. */
  request(): void {
    if (this.isOpen) this.soon ??= setImmediate(() => this.pass());
  }

  /** Plans at once, unless the queue is so long that planning has to rest. */
  pass(): void {
    this.cancelTimers();
    if (!this.isOpen) return;
    const restMs = this.restUntilMs - performance.now();
    if (restMs > 0) this.passAfter(restMs);
    else this.planAndApply();
  }

  /** Why a queued or suspended job is not running, as of the last pass. */
  waitOf({ id }: JobRecord): Wait | null {
    const { jobs, obstacles } = this.parts;
    const isNext = this.line.cohortOf(id) !== undefined || jobs.placed.has(id);
    return this.line.holdOf(id) ?? this.latest?.waitOf(id) ?? (isNext ? obstacles.current : null);
  }

  /** What would become of these jobs if they joined the queue now. */
  dryRun(candidates: readonly JobRecord[]): DryRun[] {
    return this.parts.jobs.supposing(candidates, () => {
      try {
        for (const job of candidates) this.line.update(job, "waiting");
        return new Proposal(this.line, this.snapshot(), Date.now()).dryRunsOf(candidates);
      } finally {
        for (const job of candidates) this.line.update(job, "absent");
      }
    });
  }

  snapshot(): QueueSnapshot {
    const { jobs, machine } = this.parts;
    const placed = jobs.admitted.map((job) => placedJobOf(job, machine.name));
    return snapshotOf(this.parts, [machine.forPlanner()], this.swaps.forPlanner(placed, machine.memoryBytes));
  }

  close(): void {
    this.isOpen = false;
    this.cancelTimers();
  }

  private holdOn(job: JobRecord): Hold | null {
    const { jobs, attachments } = this.parts;
    return holdOn(job, jobs.dependencies, Date.now()) ?? (attachments.lacksClient(job) ? { kind: "client" } : null);
  }

  private track(job: JobRecord): void {
    const isHere = this.parts.jobs.isHere(job);
    this.line.update(job, isHere && isQueued(job) ? "waiting" : isHere && isPlaced(job) ? "taken" : "absent");
  }

  private planAndApply(): void {
    const nowMs = Date.now();
    this.parts.reservations.forgetEnded(nowMs);
    this.line.advanceTo(nowMs);
    this.cancelHopeless();

    const beganAtMs = performance.now();
    const proposal = new Proposal(this.line, this.snapshot(), nowMs);
    const planMs = performance.now() - beganAtMs;
    this.latest = proposal;
    this.apply(proposal.plan);
    if (planMs > QUICK_PLAN_MS) this.restUntilMs = performance.now() + REST_PER_PLAN * planMs;

    const isAnyoneWaiting = this.line.cohorts.size > 0 || proposal.plan.waits.size > 0;
    const retryMs = this.parts.obstacles.waitLeftMs || Number.POSITIVE_INFINITY;
    const staleMs = Math.min(proposal.staleAtMs - Date.now(), isAnyoneWaiting ? retryMs : Number.POSITIVE_INFINITY);
    if (isAnyoneWaiting || Number.isFinite(staleMs)) this.passAfter(staleMs);
    this.emit("applied", this.line.ids);
  }

  /** Each cancellation may make the next link of a chain hopeless. */
  private cancelHopeless(): void {
    const reservations = this.parts.reservations.forPlanner();
    for (let left = MOST_CANCELLATIONS_PER_PASS; left > 0; ) {
      const hopeless = hopelessIn(this.line, reservations).slice(0, left);
      if (hopeless.length === 0) return;
      this.parts.runner.applyEach(hopeless);
      left -= hopeless.length;
    }
  }

  private apply(plan: QueuePlan): void {
    const { runner, events, obstacles, machine } = this.parts;
    // Nobody is made to leave for a job that could not be started.
    const preemptions = plan.preemptions.filter((victim) => !obstacles.current || victim.for.kind === "reservation");
    runner.applyEach(preemptions.map((preemption) => [preemption.job, { kind: "preempt", preemption }]));
    for (const preemption of preemptions) {
      events.record("preemption", describeReason({ kind: "preempted", preemption }, false)!, preemption.job);
    }
    this.swaps.apply(plan);
    runner.apply(plan.resumes, { kind: "unsuspend" });
    if (plan.starts.length > 0 && obstacles.waitLeftMs === 0) runner.start(machine.name, this.safeStartsOf(plan));
  }

  private safeStartsOf({ starts, waits }: QueuePlan): Start[] {
    const { jobs, obstacles, runner } = this.parts;
    const probe = starts.find(({ job }) => job !== runner.lastPutOff) ?? starts[0]!;
    const snapshot = this.snapshot();
    const placed = [...snapshot.placed];
    const nowSeconds = Date.now() / 1000;
    return (obstacles.current ? [probe] : starts.slice(0, MOST_STARTS_PER_PASS)).filter((start) => {
      const job = queueJobOf(jobs.active.get(start.job)!);
      const objection = recheckStart(start, { ...snapshot, placed, waiting: [job] }, nowSeconds);
      if (objection) waits.set(job.id, objection);
      else placed.push(startingJobOf(job, start, nowSeconds));
      return !objection;
    });
  }

  private passAfter(delayMs: number): void {
    this.later = setTimeout(() => this.pass(), clamp(Math.ceil(delayMs), 1, RECHECK_MS));
  }

  private cancelTimers(): void {
    if (this.soon) clearImmediate(this.soon);
    clearTimeout(this.later);
    this.soon = null;
  }
}
