// Replays a scenario through the production planner. This file only applies its plans to simulated machines.
import { RefusedError } from "../../model/errors.js";
import { sumOf } from "../../model/statistics.js";
import { type BookingRequest, bookReservation } from "../../schedule/booking.js";
import type { Preemption, Start } from "../../schedule/plan.js";
import { planQueue } from "../../schedule/planner.js";
import type { PreemptionSettings, QueueSettings } from "../../schedule/settings.js";
import type { BookedRoom, PlacedJob, QueueJob, QueueSnapshot } from "../../schedule/snapshot.js";
import type { VictimSettings } from "../../schedule/victims/methods.js";
import { resumeSeconds, suspendSeconds } from "../../schedule/victims/objectives.js";
import { Engine, type ScheduledEvent } from "../engine.js";
import { inPolicysOrder, type QueuePolicy, victimOrderOf } from "./custom-policy.js";
import { DecayedUse, type QueueResult, ReplayTotals } from "./ledger.js";
import type { QueueScenario, ScenarioJob } from "./scenario.js";

/** Planning comes after everything else that happens at an instant. */
const PLANNING_RANK = 1;

interface RunningJob {
  entry: ScenarioJob;
  job: PlacedJob;
  heldSinceSeconds: number;
  finish: ScheduledEvent;
}

/** What an observer may look at after each event. */
export interface ReplayView {
  readonly nowSeconds: number;
  readonly submittedJobs: number;
  readonly endedJobs: number;
  snapshot(): QueueSnapshot;
}

export function replay(
  scenario: QueueScenario,
  preemption: PreemptionSettings,
  observe?: (view: ReplayView) => void,
  custom?: QueuePolicy,
): QueueResult {
  return new Replay(scenario, preemption, observe, custom).run();
}

class Replay implements ReplayView {
  submittedJobs = 0;
  private readonly engine: Engine;
  private readonly ledger: ReplayTotals;
  private readonly recentUse: DecayedUse;
  private readonly settings: QueueSettings;
  private readonly waiting: Map<string, { entry: ScenarioJob; job: QueueJob }> = new Map();
  private readonly runs: Map<string, RunningJob> = new Map();
  private readonly reservations: Set<BookedRoom> = new Set();
  /** The reservations that have begun and still wait for their room. */
  private readonly unserved: Set<BookedRoom> = new Set();
  /** Each machine moves one job's memory at a time. */
  private readonly swapFreeAt: Map<string, number> = new Map();
  private nextPlan: ScheduledEvent | null = null;

  constructor(
    private readonly scenario: QueueScenario,
    preemption: PreemptionSettings,
    observe?: (view: ReplayView) => void,
    private readonly custom?: QueuePolicy,
  ) {
    this.engine = new Engine(0, () => observe?.(this));
    this.ledger = new ReplayTotals(scenario);
    this.recentUse = new DecayedUse(scenario);
    const victims: VictimSettings = { ...preemption, victimOrder: custom && victimOrderOf(custom, this) };
    this.settings = { ...scenario.settings, preemption: victims };
  }

  get nowSeconds(): number {
    return this.engine.nowSeconds;
  }

  get endedJobs(): number {
    return this.ledger.endedJobs;
  }

  snapshot(): QueueSnapshot {
    const waiting = [...this.waiting.values()].map(({ job }) => job);
    const users = [...new Set(waiting.map(({ user }) => user))].map((user) =>
      this.recentUse.userAt(user, this.nowSeconds),
    );
    const placed = [...this.runs.values()].map(({ job }) => job);
    const { machines } = this.scenario;
    return { machines, waiting, placed, users, reservations: [...this.reservations], settings: this.settings };
  }

  run(): QueueResult {
    const { jobs, reservations, noticeSeconds } = this.scenario;
    for (const request of reservations) {
      this.at(Math.max(0, request.startSeconds - noticeSeconds), () => this.book(request));
    }
    for (const entry of jobs) this.at(entry.job.submittedAtSeconds, () => this.submit(entry));
    this.engine.run();
    if (this.endedJobs < jobs.length) throw new Error(`${jobs.length - this.endedJobs} jobs were never run`);
    return this.ledger.result();
  }

  /** Something happens, and the queue is then planned again. */
  private at(timeSeconds: number, action: () => void): ScheduledEvent {
    return this.engine.at(timeSeconds, () => {
      action();
      this.planAt(this.nowSeconds);
    });
  }

  private planAt(timeSeconds: number): void {
    if (this.nextPlan && this.nextPlan.timeSeconds <= timeSeconds) return;
    if (this.nextPlan) this.engine.cancel(this.nextPlan);
    this.nextPlan = this.engine.at(timeSeconds, () => this.planAndApply(), PLANNING_RANK);
  }

  private planAndApply(): void {
    this.nextPlan = null;
    const { custom, nowSeconds } = this;
    const plan = planQueue(custom ? inPolicysOrder(custom, this.snapshot(), nowSeconds) : this.snapshot(), nowSeconds);
    for (const preemption of plan.preemptions) this.preempt(preemption);
    for (const id of plan.resumes) this.resume(this.runs.get(id)!);
    for (const start of plan.starts) this.start(start);
    for (const reservation of this.unserved) if (this.hasRoomFor(reservation)) this.serve(reservation);
    if (plan.preemptions.length > 0) this.planAt(this.nowSeconds);
    else if (plan.nextPlanAtSeconds !== null) this.planAt(plan.nextPlanAtSeconds);
  }

  private submit(entry: ScenarioJob): void {
    // With no preemption to rely on, the planner must keep jobs out of a reservation's way beforehand.
    const job: QueueJob = this.settings.preemption.method === "none" ? { ...entry.job, preempt: "never" } : entry.job;
    this.waiting.set(job.id, { entry, job });
    this.submittedJobs++;
  }

  private start({ job: id, machine, gpuUuids }: Start): void {
    const { entry, job: queued } = this.waiting.get(id)!;
    const { nowSeconds } = this;
    // Adding fields to a spread gives every job a shape of its own, which slows each pass that reads them.
    const placement = { state: "running" as const, machine, gpuUuids, startedAtSeconds: nowSeconds, ranSeconds: 0 };
    const job: PlacedJob = Object.assign(placement, queued);
    this.waiting.delete(id);
    this.ledger.started(entry, nowSeconds);
    this.occupy(entry, job);
  }

  private resume({ entry, job }: RunningJob): void {
    const startedAtSeconds = this.swap(job.machine, resumeSeconds(job, this.settings.swap));
    this.occupy(entry, Object.assign(job, { state: "running", startedAtSeconds }));
  }

  private occupy(entry: ScenarioJob, job: PlacedJob): void {
    const finish = this.at(job.startedAtSeconds + Math.max(0, entry.runSeconds - job.ranSeconds), () => {
      this.vacate(run);
      this.runs.delete(job.id);
      this.ledger.completed(entry, this.nowSeconds);
    });
    const run = { entry, job, heldSinceSeconds: this.nowSeconds, finish };
    this.runs.set(job.id, run);
    this.recentUse.change(job.user, job.needs, 1, this.nowSeconds);
  }

  private vacate({ job, heldSinceSeconds }: RunningJob): void {
    this.ledger.held(job.needs, this.nowSeconds - heldSinceSeconds, this.nowSeconds);
    this.recentUse.change(job.user, job.needs, -1, this.nowSeconds);
  }

  private swapTurnSeconds(machine: string, seconds: number): number {
    return seconds === 0 ? this.nowSeconds : Math.max(this.nowSeconds, this.swapFreeAt.get(machine) ?? 0);
  }

  /** Queues a transfer of memory, and returns when it will end. */
  private swap(machine: string, seconds: number): number {
    const endSeconds = this.swapTurnSeconds(machine, seconds) + seconds;
    if (seconds > 0) this.swapFreeAt.set(machine, endSeconds);
    this.ledger.preemptionSeconds += seconds;
    return endSeconds;
  }

  /** A victim computes until its turn to be written out, or until its grace ends, and may finish before that. */
  private preempt({ job: id, mode }: Preemption): void {
    const run = this.runs.get(id)!;
    const { job } = run;
    const seconds = suspendSeconds(job, this.settings.swap);
    const stopSeconds =
      mode === "suspend" ? this.swapTurnSeconds(job.machine, seconds) : this.nowSeconds + job.graceSeconds;
    job.state = "ending";
    if (run.finish.timeSeconds <= stopSeconds) return;

    this.engine.cancel(run.finish);
    this.ledger.preemptions++;
    job.preemptions++;
    job.lastPreemptedAtSeconds = this.nowSeconds;
    job.ranSeconds += Math.max(0, stopSeconds - job.startedAtSeconds);
    const freeze = (): void => {
      this.vacate(run);
      job.state = "suspended";
    };
    if (mode !== "suspend") this.at(stopSeconds, () => this.discard(run));
    else if (seconds > 0) this.at(this.swap(job.machine, seconds), freeze);
    else freeze();
  }

  /** A requeued job starts again from the beginning. */
  private discard(run: RunningJob): void {
    const { id, preempt, preemptions, lastPreemptedAtSeconds, ranSeconds } = run.job;
    this.vacate(run);
    this.runs.delete(id);
    this.ledger.preemptionSeconds += ranSeconds;
    if (preempt === "cancel") this.ledger.cancelledJobs++;
    else this.waiting.set(id, { entry: run.entry, job: { ...run.entry.job, preemptions, lastPreemptedAtSeconds } });
  }

  private book(request: BookingRequest): void {
    try {
      const { reservation } = bookReservation(request, this.snapshot(), this.nowSeconds);
      this.reservations.add(reservation);
      this.at(reservation.startSeconds, () => this.unserved.add(reservation));
      this.at(reservation.endSeconds, () => {
        if (this.unserved.has(reservation)) this.serve(reservation);
        this.reservations.delete(reservation);
      });
    } catch (error) {
      if (!(error instanceof RefusedError)) throw error;
      this.ledger.refusedReservations++;
    }
  }

  private hasRoomFor(reservation: BookedRoom): boolean {
    const machine = this.scenario.machines.find(({ name }) => name === reservation.machine)!;
    const isServed = (other: BookedRoom): boolean => other.startSeconds <= this.nowSeconds && !this.unserved.has(other);
    const holders = [
      reservation,
      ...[...this.reservations].filter((other) => other.machine === machine.name && isServed(other)),
      ...Array.from(this.runs.values(), ({ job }) => job)
        .filter((job) => job.machine === machine.name && job.state !== "suspended")
        .map(({ needs }) => (needs.exclusive && needs.gpus === 0 ? { ...needs, cores: machine.cores } : needs)),
    ];
    return (
      sumOf(holders, ({ cores }) => cores) <= machine.cores &&
      (reservation.memoryBytes === 0 || sumOf(holders, ({ memoryBytes }) => memoryBytes) <= machine.memoryBytes)
    );
  }

  private serve(reservation: BookedRoom): void {
    const { cores, startSeconds, endSeconds } = reservation;
    this.unserved.delete(reservation);
    this.ledger.served(cores, this.nowSeconds - startSeconds, endSeconds - this.nowSeconds, endSeconds);
  }
}
