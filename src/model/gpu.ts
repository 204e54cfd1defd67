import type { ResourceId } from "./resources.js";
import { GIB } from "./units.js";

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
  utilization: number | null;
  powerWatts: number | null;
  temperatureCelsius: number | null;
  /** Hardware counters, as fractions, where the card and permissions allow. */
  smActivity: number | null;
  memoryActivity: number | null;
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
}
