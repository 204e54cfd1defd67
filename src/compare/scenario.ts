import type { JobTerms } from "../control/report.js";
import { CPU, gpuResource, type PerResource } from "../model/resources.js";
import type { SimulatedWorkload } from "../sim/host/workload.js";

/** What a workload is like from a moment on. */
export interface WorkloadPhase {
  atSeconds: number;
  model: SimulatedWorkload;
}

export interface ScenarioWorkload {
  name: string;
  /** What the control loop is told. Its id is the name. */
  terms: JobTerms;
  startSeconds: number;
  stopSeconds: number;
  /** In order, the first at the start. Empty for a command whose cost the scenario does not state. */
  phases: WorkloadPhase[];
  /** What a live run starts in place of the built-in workload. */
  command: string[] | null;
  frames: boolean;
  /** The index of its GPU, if it uses one. */
  device: number | null;
}

export interface Scenario {
  name: string;
  cores: number;
  gpus: number;
  noise: number;
  delaySeconds: number;
  durationSeconds: number;
  workloads: ScenarioWorkload[];
}

/** A stretch of a scenario in which nothing starts, stops or changes phase. */
export interface Epoch {
  startSeconds: number;
  endSeconds: number;
  /** The indexes of the workloads that run in it. */
  running: number[];
}

export function capacityOf({ cores, gpus }: Scenario): PerResource {
  return { [CPU]: cores, ...Object.fromEntries(Array.from({ length: gpus }, (_, index) => [gpuResource(index), 1])) };
}

export function epochsOf({ workloads, durationSeconds }: Scenario): Epoch[] {
  const moments = workloads.flatMap(({ startSeconds, stopSeconds, phases }) => [
    startSeconds,
    stopSeconds,
    ...phases.map((phase) => phase.atSeconds),
  ]);
  const bounds = [...new Set([0, ...moments, durationSeconds])]
    .filter((seconds) => seconds <= durationSeconds)
    .sort((a, b) => a - b);
  return bounds.slice(1).map((endSeconds, at) => {
    const startSeconds = bounds[at]!;
    const running = workloads.flatMap((workload, index) =>
      workload.startSeconds <= startSeconds && startSeconds < workload.stopSeconds ? [index] : [],
    );
    return { startSeconds, endSeconds, running };
  });
}

/** The model in force at a moment of the workload's run. */
export function modelAt({ phases }: ScenarioWorkload, atSeconds: number): SimulatedWorkload {
  return phases.findLast((phase) => phase.atSeconds <= atSeconds)!.model;
}
