import type { Host } from "../control/host.js";
import type { JobGpuDetail } from "../model/gpu.js";
import type { JobUsage } from "../model/job.js";
import type { HookEvents, HookRequest, Hooks } from "./hooks.js";
import type { OutsideEvents, OutsideWork } from "./outside/outside-work.js";
import type { AttachedStreams, ProcessExit, Processes, ProcessLaunch } from "./processes.js";

export interface RunOutcome {
  exit: ProcessExit;
  usage: JobUsage;
  gpu: JobGpuDetail;
}

export type RunAdoption =
  { state: "running"; pid: number } | { state: "unstarted" } | ({ state: "ended" } & RunOutcome);

export interface JobHostEvents extends HookEvents, Partial<OutsideEvents> {
  started(id: string, pid: number): void;
  ended(id: string, outcome: RunOutcome): void;
}

/** A Host on which the daemon can also start and end jobs. */
export interface JobHost extends Host {
  readonly simulated: boolean;
  readonly processes: Pick<Processes, "cores" | "signal" | "note" | "terminate" | "setPaused" | "mechanismReason"> & {
    mechanism: string;
  };
  readonly hooks: Pick<Hooks, "gpus" | "gpuProblem" | "gpuStatus" | "detail" | "setGpuSwapped">;
  /** A simulated machine has nothing outside its jobs. */
  readonly outside?: Pick<OutsideWork, "beginLogin" | "endLogin" | "setGoverned" | "amendDetail" | "loginGpus">;
  start(launch: ProcessLaunch, hooks: HookRequest): AttachedStreams | null;
  /** As `Processes.adopt`, with the totals of a run that has ended meanwhile. */
  adopt(hooks: HookRequest): RunAdoption;
  /** A running job's totals at the last `measure`. */
  usageOf(id: string): JobUsage | undefined;
  close(): void;
}
