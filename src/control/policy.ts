import type { PerResource } from "../model/resources.js";
import type { UnitKind } from "./host.js";

/** One running job as a policy sees it. Amounts are smoothed measurements, in cores or devices. */
export interface PolicyJob {
  readonly id: string;
  /** The job's user, or null where it stands for itself. */
  readonly group: string | null;
  readonly groupWeight: number;
  readonly weight: number;
  readonly targetRate: number | null;
  /** Frames, else reported progress, else kernel launches, a second. Null for a job that has none of them. */
  readonly rate: number | null;
  /** Which of those the rate counts. */
  readonly unitKind?: UnitKind | null;
  readonly used: Readonly<PerResource>;
  /** What it would use with the machine to itself. Empty for an idle job. */
  readonly wanted: Readonly<PerResource>;
  /** The fraction of `wanted` that its target rate or its reservation needs. */
  readonly promised: number;
  /** What FEA would give it. */
  readonly optimal: Readonly<PerResource>;
}

export interface PolicySnapshot {
  readonly atSeconds: number;
  /**
   * The time since the previous measurement. It is 0 on an extra step that has no new one, as when a job has started.
   */
  readonly elapsedSeconds: number;
  /** Cores and devices, less what is used from outside Fairwarp. */
  readonly capacity: Readonly<PerResource>;
  readonly jobs: readonly PolicyJob[];
}

/** How to treat one job. */
export interface PolicyOrder {
  /** Cores and devices that it is to get under contention. What it leaves goes to the others. */
  readonly share?: Readonly<PerResource>;
  /** A pause added to every unit of work. */
  readonly sleepSeconds?: number;
  /** The shortest time from one unit of work to the next. */
  readonly intervalSeconds?: number;
}

/** Orders by job id. A job with no order runs free. */
export type PolicyPlan = ReadonlyMap<string, PolicyOrder>;

/** What a policy module's default export returns. It may keep state from one decision to the next. */
export interface CustomPolicy {
  readonly name: string;
  decide(snapshot: PolicySnapshot): PolicyPlan;
}

/** The two settings of the score. */
export interface PolicyOptions {
  readonly beta: number;
  readonly efficiency: number;
}

/** A policy module's default export. It is called once for each run. */
export type CustomPolicyFactory = (options: PolicyOptions) => CustomPolicy;

/** A policy, with the score that its results are judged by. */
export interface Policy extends CustomPolicy {
  readonly options: PolicyOptions;
}

export type PolicyFactory = (options: PolicyOptions) => Policy;
