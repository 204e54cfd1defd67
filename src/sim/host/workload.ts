import type { UnitKind } from "../../control/host.js";
import type { ResourceId } from "../../model/resources.js";

/** What a simulated program is really like. No policy ever sees this. */
export interface SimulatedWorkload {
  /** Core-seconds and GPU-seconds for one unit of work. At least one is above 0. */
  cpuSeconds: number;
  gpuSeconds: number;
  /** Which GPU it uses: "gpu0" unless given. */
  gpu?: ResourceId;
  /** The cores that it can use at once, and its GPU contexts. Uncontrolled, these decide what it gets. 1 unless given. */
  threads?: number;
  processes?: number;
  /** The rate past which it has nothing to do. */
  maxRate?: number;
  /** Its CPU and GPU stages take turns, where they would otherwise overlap. */
  alternates?: boolean;
  /** It keeps a core busy while it waits for the GPU. */
  spins?: boolean;
  /** The standard deviation of a unit's cost from moment to moment, as a fraction. */
  variation?: number;
  /** What its units are: "frames" unless given. The host cannot pace "progress". */
  unitKind?: UnitKind | null;
}

/** Units a second with `cores` cores and a GPU to itself. */
export function soloRate(workload: SimulatedWorkload, cores: number): number {
  const cpuStage = workload.cpuSeconds / Math.min(workload.threads ?? 1, cores);
  const unitSeconds = workload.alternates ? cpuStage + workload.gpuSeconds : Math.max(cpuStage, workload.gpuSeconds);
  return Math.min(1 / unitSeconds, workload.maxRate ?? Infinity);
}
