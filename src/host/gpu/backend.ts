import type { GpuDevice, GpuStatus, JobGpuDetail } from "../../model/gpu.js";
import type { PerResource } from "../../model/resources.js";
import type { JobChannel } from "../channel/job-channel.js";
import { UNUSED } from "../channel/meter.js";
import type { GpuProcess, HookEvents, HookRequest, VariableReader } from "../hooks.js";

export interface GpuOptions {
  events: HookEvents;
  /** The NVML library, where it is not the one that the dynamic loader would find. */
  nvmlLibrary?: string;
  /** How often the driver is asked for memory, load and sensors. One second by default. */
  sampleSeconds?: number;
}

export interface HookedJob {
  request: HookRequest;
  channel: JobChannel;
}

/** All that depends on who made the machine's GPUs. Frames and progress lines are counted without it. */
export interface GpuBackend {
  /** Those that Fairwarp shares out. */
  readonly gpus: readonly GpuDevice[];
  /** Every GPU of the machine, by index, since a job may pick one that it was not given. */
  readonly uuids: readonly string[];
  /** Why there are no GPUs or they cannot be metered, with the remedy; null when all is well. */
  readonly problem: string | null;
  /** The variables that show a job its GPUs and load the hook that meters them. */
  environment(request: HookRequest, variable: VariableReader): Record<string, string>;
  /** Follows the job's processes and memory until `forget`. */
  watch(job: HookedJob): void;
  forget(id: string): void;
  /** Keeps jobs off the GPUs that others have to themselves. It must be repeated, as a heartbeat. */
  enforceTenancy(isFrozen: (id: string) => boolean): void;
  /** The time that no job was charged for, since the back end was opened. */
  outsideSeconds(pidsOf: (id: string) => number[]): PerResource;
  memoryBytesOf(job: HookedJob): number;
  /** Has the job move its GPU memory to the host, or lets it bring that back. */
  setSwapped(id: string, away: boolean): void;
  swappedBytesOf(job: HookedJob): number;
  detail(job: HookedJob): JobGpuDetail;
  status(): GpuStatus[];
  processes(): readonly GpuProcess[];
  close(): void;
}

export const NO_DETAIL: JobGpuDetail = {
  ...UNUSED,
  memoryLayer: null,
  kernelCount: 0,
  kernelSeconds: 0,
  copiedBytes: 0,
  costliestKernels: [],
};

/** A machine with no GPU to share, where a job's own GPU variables are left as they are. */
export function noGpus(problem: string | null): GpuBackend {
  return {
    gpus: [],
    uuids: [],
    problem,
    environment: () => ({}),
    watch: () => {},
    forget: () => {},
    enforceTenancy: () => {},
    outsideSeconds: () => ({}),
    memoryBytesOf: () => 0,
    setSwapped: () => {},
    swappedBytesOf: () => 0,
    detail: ({ request }) => ({ ...NO_DETAIL, memoryLayer: request.gpuMemoryBytes === null ? null : "advisory" }),
    status: () => [],
    processes: () => [],
    close: () => {},
  };
}
