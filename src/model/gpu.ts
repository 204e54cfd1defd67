import type { ResourceId } from "./resources.js";
import { formatSize, GIB } from "./units.js";

/**
 * What each process of a job may hold on a GPU beyond `--gpu-memory`: its context and loaded modules, which no
 * allocation call shows. The watchdog allows it, so admission should set it aside.
 */
export const CONTEXT_HEADROOM_BYTES: number = GIB;

export interface GpuDevice {
  resource: ResourceId;
  index: number;
  uuid: string;
  name: string;
  /** What jobs can be promised: the card's memory less what the driver keeps. */
  memoryBytes: number;
}

/** The driver's latest view of a GPU. A reading that is missing or absurd is null. */
export interface GpuStatus extends GpuDevice {
  usedMemoryBytes: number | null;
  /** Held by processes that are not jobs. */
  outsideMemoryBytes: number;
  outsidePids: number[];
  /** Held by jobs with a cap, beyond what admission set aside for them. Absent where it is 0. */
  overrunMemoryBytes?: number;
  /** Present where the card's compute mode lets one process use it at a time: "taken" if that one is not a job. */
  exclusiveMode?: "open" | "taken";
  utilization: number | null;
  powerWatts: number | null;
  temperatureCelsius: number | null;
  /** Hardware counters, as fractions, where the card and permissions allow. */
  smActivity: number | null;
  memoryActivity: number | null;
}

/** How `CUDA_VISIBLE_DEVICES` names a job's GPUs. */
export const GPU_NAMES = ["uuid", "index"] as const;
export type GpuNames = (typeof GPU_NAMES)[number];

/** A GPU, by index, that a job may not use for now. */
export interface GpuWait {
  gpu: number;
  /** The job that has it to itself, or null if no job does. */
  heldBy: string | null;
}

/** Where a job's GPU memory is. */
export interface GpuSwap {
  /** It is "wanted" while it is on the host and the job is waiting for it. */
  state: "resident" | "leaving" | "away" | "wanted" | "returning";
  /** On all its GPUs together. */
  bytes: number;
  /** Why it cannot be moved, as a sentence. */
  obstacle: string | null;
}

export function describeGpuSwap({ state, bytes, obstacle }: GpuSwap): string {
  const whereabouts = {
    resident: obstacle ? "cannot be moved to the host" : "can be moved to the host",
    leaving: "is being moved to the host",
    away: "is on the host until the job next uses the GPU",
    wanted: "is on the host, and the job needs it back",
    returning: "is being brought back from the host",
  };
  return `Its ${formatSize(bytes)} of GPU memory ${whereabouts[state]}.${obstacle ? ` ${obstacle}` : ""}`;
}

export interface KernelCost {
  name: string;
  count: number;
  seconds: number;
}

export interface JobGpuDetail {
  /** "unused" until the job starts CUDA. A degraded job is paced on estimates; an unmetered one is not paced. */
  meter: "unused" | "metered" | "degraded" | "unmetered";
  meterReason: string | null;
  /** The first layer that holds `--gpu-memory`: refusing allocations, stopping the job, or nothing beyond admission. */
  memoryLayer: "allocation" | "watchdog" | "advisory" | null;
  kernelCount: number;
  kernelSeconds: number;
  copiedBytes: number;
  costliestKernels: KernelCost[];
  /** True where the kernels' times are estimates, because the job was traced only in samples while it was alone. */
  estimated?: boolean;
  /** Present while the job is stopped at a GPU that is not its to use yet. */
  waitingFor?: GpuWait;
  /** Present under `--gpu-swap` while the job has GPU memory. */
  swap?: GpuSwap;
}
