import type { ControlledJob, CpuControl, CpuMechanism } from "../processes.js";
import type { Cgroup } from "./own-cgroup.js";

/** Controls hold this long after they were last renewed, which leaves time to lift them within two seconds. */
export const LEASE_SECONDS = 1.75;

export interface RunCgroups {
  cgroup: Cgroup | null;
  kernelLimitsMemory: boolean;
  /** Where the supervisor may make a group in which to pause the job, in order of preference. */
  freezerPaths: string[];
}

/** One way of making weights and ceilings hold. */
export interface Enforcer {
  readonly mechanism: CpuMechanism;
  /** With cgroups, the group above the jobs'. */
  readonly parent?: Cgroup;
  /** Prepares for a job that is about to start. */
  place(id: string, runDirectory: string, memoryLimitBytes: number | null): RunCgroups;
  /** Only cgroups can hold a login. */
  placeLogin?(id: string, uid: number): Cgroup;
  adopt(id: string, cgroup: Cgroup | null): void;
  apply(jobs: readonly ControlledJob[], controls: ReadonlyMap<string, CpuControl>): void;
  /** The job's supervisor has lifted its limits, so the next `apply` must set them afresh. */
  invalidate(id: string): void;
  /** Time held back by a ceiling since the last call, where the run-queue counters may not show it. */
  takeThrottledSeconds(id: string): number;
  /** The job has ended. */
  remove(id: string): void;
  close(): void;
}
