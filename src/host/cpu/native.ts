import { loadAddon } from "../addon.js";

/** native/addon/job_trees.cc. A job is named by the PID of its supervisor. */
export interface JobTrees {
  add(supervisorPid: number, pid: number, runDirectory: string): void;
  remove(supervisorPid: number): void;
  /** Rows of supervisor PID, used seconds, waited seconds and resident bytes. */
  measure(): Float64Array;
  pids(supervisorPid: number): number[];
  /** Takes rows of supervisor PID, weight and ceiling, with 0 for none. They lapse after `leaseSeconds`. */
  throttle(rows: Float64Array, leaseSeconds: number): void;
  /** Lets one job run freely at once, until `throttle` next names it. */
  release(supervisorPid: number): void;
  close(): void;
}

export const MEASURED_COLUMNS = 4;

interface CpuExports {
  JobTrees: new (cores: number) => JobTrees;
  allowedCpus(): number[];
}

export function nativeCpu(): CpuExports {
  return loadAddon<CpuExports>();
}
