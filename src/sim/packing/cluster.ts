// Nodes and pods in the planner's terms. CPU and GPU count in thousandths, so that all the arithmetic is exact, and a
// share of a GPU stands where the planner has GPU memory: both are a part of one card that nobody else can have.
import { plural, printable } from "../../model/text.js";
import { type Machine, type Needs, NO_NEEDS } from "../../schedule/snapshot.js";

export const WHOLE_GPU = 1000;

export interface NodeSpec {
  name: string;
  cpuMilli: number;
  memoryMib: number;
  gpus: number;
  model: string;
}

export interface Pod {
  cpuMilli: number;
  memoryMib: number;
  gpus: number;
  /** The share that it needs of each of its GPUs. */
  gpuMilli: number;
  /** The GPU models that it accepts. It accepts any if this is empty. */
  models: string[];
}

export function machineOf({ name, cpuMilli, memoryMib, gpus, model }: NodeSpec): Machine {
  const card = { model, memoryBytes: WHOLE_GPU, outsideMemoryBytes: 0, load: 0 };
  return {
    name,
    draining: false,
    slots: Number.MAX_SAFE_INTEGER,
    cores: cpuMilli,
    memoryBytes: memoryMib,
    gpus: Array.from({ length: gpus }, (_, index) => ({ uuid: String(index), ...card })),
    cpuLoad: 0,
  };
}

export function needsOf({ cpuMilli, memoryMib, gpus, gpuMilli, models }: Pod): Needs {
  return { ...NO_NEEDS, cores: cpuMilli, memoryBytes: memoryMib, gpus, gpuMemoryBytes: gpuMilli, gpuModels: models };
}

export function describePod({ cpuMilli, memoryMib, gpus, models }: Pod): string {
  const ofModel = models.length > 0 ? ` of model ${printable(models.join(" or "))}` : "";
  return `${cpuMilli} milli-CPU, ${memoryMib} MiB and ${plural(gpus, "GPU")}${ofModel}`;
}

export function gpuMilliOf(pod: Pod): number {
  return pod.gpus * pod.gpuMilli;
}
