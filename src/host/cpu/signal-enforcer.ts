import type { ControlledJob, CpuControl, CpuMechanism } from "../processes.js";
import { type Enforcer, LEASE_SECONDS, type RunCgroups } from "./enforcer.js";
import { freezerPaths } from "./freezer.js";
import type { JobTrees } from "./native.js";

/** The addon reads 0 as none, so a weight or ceiling of zero is sent as this. */
const SMALLEST = 1e-6;

/** Hands the controls to the addon, which stops and continues jobs many times a second: see native/addon/turns.cc. */
export class SignalEnforcer implements Enforcer {
  readonly mechanism: CpuMechanism = "signals";

  constructor(
    private readonly trees: JobTrees,
    private readonly freezerParents: readonly string[],
  ) {}

  place(_id: string, runDirectory: string): RunCgroups {
    return { cgroup: null, kernelLimitsMemory: false, freezerPaths: freezerPaths(this.freezerParents, runDirectory) };
  }

  apply(jobs: readonly ControlledJob[], controls: ReadonlyMap<string, CpuControl>): void {
    const rows = new Float64Array(jobs.length * 3);
    jobs.forEach((job, index) => {
      const control = job.isExemptFromThrottling ? undefined : controls.get(job.id);
      rows[index * 3] = job.supervisorPid;
      rows[index * 3 + 1] = zeroForNone(control?.weight ?? null);
      rows[index * 3 + 2] = zeroForNone(control?.ceilingCores ?? null);
    });
    this.trees.throttle(rows, LEASE_SECONDS);
  }

  takeThrottledSeconds(): number {
    return 0;
  }

  // There is no state to keep for a job: the addon notices one that runs when it should not, and stops it again.
  adopt(): void {}
  invalidate(): void {}
  remove(): void {}
  close(): void {}
}

function zeroForNone(value: number | null): number {
  return value !== null && Number.isFinite(value) ? Math.max(value, SMALLEST) : 0;
}
