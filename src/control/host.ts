import type { PerResource } from "../model/resources.js";

/** What a job's rate counts, best first. */
export type UnitKind = "frames" | "progress" | "launches";

/** A job's totals since it started. Every counter only grows. */
export interface JobCounters {
  /** Core-seconds and GPU-seconds consumed, by the whole process tree. */
  usedSeconds: PerResource;
  /**
   * Further core-seconds and GPU-seconds for which the job had work ready but was kept waiting: in a run queue,
   * throttled, paced, or behind another job's kernels. Used plus waited may pass the capacity when threads outnumber cores.
   */
  waitedSeconds: PerResource;
  /** The part of the used CPU time that was spent spinning in calls that wait for a GPU. It is not demand. */
  spinSeconds: number;
  /** Units of work finished. It restarts from that kind's own count when a better kind appears. */
  units: number;
  unitKind: UnitKind | null;
  /** Time held back by `sleepSeconds` and `intervalSeconds`, which is not part of `waitedSeconds`. */
  sleptSeconds: number;
  /** It has its GPUs in turns of some tenths of a second, because it or a rival has ranks that wait for each other. */
  takesLongTurns?: boolean;
}

export interface HostSample {
  /** When the counters were read, on a monotonic clock. */
  atSeconds: number;
  /** Core-seconds and GPU-seconds used by everything that is not a job. */
  outsideSeconds: PerResource;
  jobs: ReadonlyMap<string, JobCounters>;
  /** For now a weight on the CPU takes a second or two to act, as one that is set through systemd does. */
  cpuWeightsLag?: boolean;
}

/** How one job is to be treated until the next call of `enforce`. */
export interface JobControl {
  /**
   * Under contention a resource is divided in proportion to these, and what a job leaves goes to the others.
   * Only ratios matter. A resource with no key is left as it would be without Fairwarp.
   */
  weights: PerResource;
  /** Hard limits in cores or devices, which hold even when the resource is idle. */
  ceilings: PerResource;
  /** A pause added to every unit of work, or 0. */
  sleepSeconds: number;
  /** The shortest time from one unit of work to the next, or 0. */
  intervalSeconds: number;
}

/** A machine as the control loop sees it. There is a Linux one and a simulated one. */
export interface Host {
  readonly capacity: PerResource;
  /** It repays every error in dividing a GPU by weight, so that the loop need not correct for any. */
  readonly dividesGpusExactly?: boolean;
  measure(): HostSample;
  /** Jobs left out run uncontrolled. So does every job when this has not been called for two seconds. */
  enforce(controls: ReadonlyMap<string, JobControl>): void;
}
