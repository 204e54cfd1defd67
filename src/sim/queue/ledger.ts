// What a replay adds up, and the figures that come of it.
import { groupBy, mean, quantile, sumOf } from "../../model/statistics.js";
import { decayedUse } from "../../schedule/fair-share.js";
import { type Needs, NO_LIMITS, type QueueUser } from "../../schedule/snapshot.js";
import { CORE_WATTS, GPU_WATTS } from "../../schedule/victims/objectives.js";
import type { QueueScenario, ScenarioJob } from "./scenario.js";

const IDLE_CORE_WATTS = 5;
const IDLE_GPU_WATTS = 30;
const JOULES_PER_KWH = 3.6e6;
/** Slowdown treats shorter jobs as this long, or they would swamp the mean. */
const SHORTEST_SLOWDOWN_SECONDS = 10;

export interface UserResult {
  user: string;
  jobs: number;
  coreSeconds: number;
  meanWaitSeconds: number;
}

export interface QueueResult {
  /** Core time that finished a job or served a reservation, over all core time from first submit to last end. */
  utilization: number;
  /** The mean time from a reservation's start until its room was free. */
  reservationWaitSeconds: number;
  preemptions: number;
  /** Spent suspending and resuming, or on work that was thrown away. */
  preemptionSeconds: number;
  energyKwh: number;
  completedJobs: number;
  cancelledJobs: number;
  reservations: number;
  lateReservations: number;
  refusedReservations: number;
  makespanSeconds: number;
  /** From submission to first start. */
  meanWaitSeconds: number;
  p95WaitSeconds: number;
  meanSlowdown: number;
  users: UserResult[];
}

/** Each user's recent use, in core-seconds, with a GPU counting as much as its share of the cores. */
export class DecayedUse {
  private readonly byUser: Map<string, { use: number; rate: number; atSeconds: number }> = new Map();
  private readonly coresPerGpu: number;

  constructor(private readonly scenario: QueueScenario) {
    const { cores, gpus } = scenario.machines[0]!;
    this.coresPerGpu = cores / Math.max(1, gpus.length);
  }

  /** `sign` is 1 when a job starts to run, and -1 when it stops. */
  change(user: string, needs: Needs, sign: number, nowSeconds: number): void {
    const rate = (this.byUser.get(user)?.rate ?? 0) + sign * Math.max(needs.cores, needs.gpus * this.coresPerGpu);
    this.byUser.set(user, { use: this.userAt(user, nowSeconds).recentUse, rate, atSeconds: nowSeconds });
  }

  userAt(name: string, nowSeconds: number): QueueUser {
    const { use = 0, rate = 0, atSeconds = nowSeconds } = this.byUser.get(name) ?? {};
    const { halfLifeSeconds } = this.scenario;
    const kept = decayedUse(1, nowSeconds - atSeconds, halfLifeSeconds);
    const recentUse = use * kept + (Math.max(0, rate) * halfLifeSeconds * (1 - kept)) / Math.LN2;
    return { name, weight: 1, recentUse, limits: NO_LIMITS };
  }
}

export class ReplayTotals {
  preemptions = 0;
  preemptionSeconds = 0;
  cancelledJobs = 0;
  refusedReservations = 0;
  private usefulCoreSeconds = 0;
  private activeJoules = 0;
  private endSeconds = 0;
  private readonly reservationWaits: number[] = [];
  private readonly slowdowns: number[] = [];
  private readonly waits: Map<ScenarioJob, number> = new Map();

  constructor(private readonly scenario: QueueScenario) {}

  get endedJobs(): number {
    return this.slowdowns.length + this.cancelledJobs;
  }

  started(entry: ScenarioJob, nowSeconds: number): void {
    if (!this.waits.has(entry)) this.waits.set(entry, nowSeconds - entry.job.submittedAtSeconds);
  }

  /** A job has given up its room, in which it drew power whether it was computing or being moved. */
  held(needs: Needs, seconds: number, nowSeconds: number): void {
    this.activeJoules += seconds * (needs.cores * CORE_WATTS + needs.gpus * GPU_WATTS);
    this.endSeconds = Math.max(this.endSeconds, nowSeconds);
  }

  completed({ job, runSeconds }: ScenarioJob, nowSeconds: number): void {
    this.usefulCoreSeconds += job.needs.cores * runSeconds;
    const turnaroundSeconds = nowSeconds - job.submittedAtSeconds;
    this.slowdowns.push(Math.max(1, turnaroundSeconds / Math.max(runSeconds, SHORTEST_SLOWDOWN_SECONDS)));
  }

  served(cores: number, waitSeconds: number, servedSeconds: number, endSeconds: number): void {
    // Suspensions are timed to end on the start, and miss it by rounding.
    this.reservationWaits.push(waitSeconds < 1e-3 ? 0 : waitSeconds);
    this.usefulCoreSeconds += cores * servedSeconds;
    this.activeJoules += cores * servedSeconds * CORE_WATTS;
    this.endSeconds = Math.max(this.endSeconds, endSeconds);
  }

  result(): QueueResult {
    const { machines } = this.scenario;
    const cores = sumOf(machines, (machine) => machine.cores);
    const idleWatts = cores * IDLE_CORE_WATTS + sumOf(machines, (machine) => machine.gpus.length) * IDLE_GPU_WATTS;
    const waits = [...this.waits.values()];
    const meanOrZero = (values: readonly number[]): number => (values.length === 0 ? 0 : mean(values));
    return {
      utilization: this.endSeconds === 0 ? 0 : this.usefulCoreSeconds / (cores * this.endSeconds),
      reservationWaitSeconds: meanOrZero(this.reservationWaits),
      preemptions: this.preemptions,
      preemptionSeconds: this.preemptionSeconds,
      energyKwh: (idleWatts * this.endSeconds + this.activeJoules) / JOULES_PER_KWH,
      completedJobs: this.slowdowns.length,
      cancelledJobs: this.cancelledJobs,
      reservations: this.reservationWaits.length,
      lateReservations: this.reservationWaits.filter((seconds) => seconds > 0).length,
      refusedReservations: this.refusedReservations,
      makespanSeconds: this.endSeconds,
      meanWaitSeconds: mean(waits),
      p95WaitSeconds: quantile(waits, 0.95),
      meanSlowdown: meanOrZero(this.slowdowns),
      users: this.userResults(),
    };
  }

  private userResults(): UserResult[] {
    return [...groupBy(this.waits, ([entry]) => entry.user)]
      .map(([user, waits]) => ({
        user,
        jobs: waits.length,
        coreSeconds: sumOf(waits, ([entry]) => entry.job.needs.cores * entry.runSeconds),
        meanWaitSeconds: mean(waits.map(([, seconds]) => seconds)),
      }))
      .sort((first, second) => second.coreSeconds - first.coreSeconds);
  }
}
