import type { PerResource, ResourceId } from "../model/resources.js";
import type { UnitKind } from "./host.js";

/** What a running job has been promised, and what it may not pass. */
export interface JobTerms {
  id: string;
  /** Fairness is between groups first. A group is a user; null where a job stands for itself. */
  group: string | null;
  groupWeight: number;
  /** The job's weight within its group. */
  weight: number;
  /** A promised floor and a ceiling, in units of work a second. */
  targetRate: number | null;
  maxRate: number | null;
  maxCpus: number | null;
  /** Reserved cores or devices: the job gets this much whenever it wants it. */
  reserved: PerResource;
}

/** Why a job runs no faster. */
export type JobLimit =
  | { kind: "idle" }
  /** It gets all that it asks for. */
  | { kind: "satisfied" }
  /** Others want this resource too. With `outside`, the others are programs that are not jobs. */
  | { kind: "contended"; resource: ResourceId; outside?: true }
  | { kind: "max-cpus" }
  | { kind: "max-rate" }
  /** The policy holds it at a rate. */
  | { kind: "paced" };

/** One job in one period. Wanted, allocated and measured are smoothed fractions of each resource's capacity. */
export interface JobReport {
  id: string;
  wanted: PerResource;
  /** Empty under a policy that hands out no shares. */
  allocated: PerResource;
  measured: PerResource;
  rate: number | null;
  unitKind: UnitKind | null;
  limit: JobLimit;
  /** The floors did not all fit, so this job's was scaled down with the others. */
  floorScaled: boolean;
}

export interface ResourceReport {
  /** Fractions of capacity. */
  used: number;
  outside: number;
  /** The allocator's price, which is near 0 while the resource has room. */
  price: number;
}

/** What one step of the control loop saw and decided. */
export interface ControlReport {
  atSeconds: number;
  policy: string;
  resources: Record<ResourceId, ResourceReport>;
  jobs: JobReport[];
  /** The score of the measured shares, and the best that the estimated demands allow. Null with no busy job. */
  score: number | null;
  bestScore: number | null;
  /** Jain's index over the jobs that want more than they get, each against its optimal share. */
  fairness: number | null;
  gap: number;
  iterations: number;
}
