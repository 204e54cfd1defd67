import type { ControlledJob, CpuControl, CpuMechanism } from "../processes.js";
import { type Enforcer, LEASE_SECONDS, type Placement } from "./enforcer.js";
import { freezerPaths } from "./freezer.js";
import type { JobTrees } from "./native.js";

/** A ceiling of zero must still be a ceiling, and a weight of zero the lowest. */
const SMALLEST = 1e-6;

/** Hands the controls to the addon, which has jobs held and released many times a second: see native/addon/turns.cc. */
export class SignalEnforcer implements Enforcer {
  readonly mechanism: CpuMechanism = "signals";

  constructor(
    private readonly trees: JobTrees,
    private readonly freezerParents: readonly string[],
  ) {}

  place(_id: string, runDirectory: string): Placement {
    return { cgroup: null, kernelLimitsMemory: false, freezerPaths: freezerPaths(this.freezerParents, runDirectory) };
  }

  apply(jobs: readonly ControlledJob[], controls: ReadonlyMap<string, CpuControl>): void {
    const rows = new Float64Array(jobs.length * 3);
    jobs.forEach((job, index) => {
      const control = job.handsOff ? undefined : controls.get(job.id);
      rows[index * 3] = job.supervisorPid;
      rows[index * 3 + 1] = zeroForNone(control?.weight ?? null);
      rows[index * 3 + 2] = zeroForNone(control?.ceilingCores ?? null);
    });
    this.trees.throttle(rows, LEASE_SECONDS);
  }

  takeThrottledSeconds(): number {
    return 0;
  }

  // Nothing is kept for a job here, and the addon stops again a job that runs when it should not.
  adopt(): void {}
  invalidate(): void {}
  remove(): void {}
  close(): void {}
}

function zeroForNone(value: number | null): number {
  return value !== null && Number.isFinite(value) ? Math.max(value, SMALLEST) : 0;
}
