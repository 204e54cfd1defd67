import { promisify } from "node:util";
import { messageOf } from "../../model/errors.js";
import type { GpuDevice, GpuStatus } from "../../model/gpu.js";
import { gpuResource } from "../../model/resources.js";
import { groupBy, mean } from "../../model/statistics.js";
import { loadAddon } from "../addon.js";
import { MAX_GPUS } from "../channel/native.js";

type PidAmounts = [pid: number, amount: number][];

/** What the driver said, or null where it would not say. */
export interface RawSample {
  totalBytes: number | null;
  reservedBytes: number | null;
  usedBytes: number | null;
  percent: number | null;
  milliwatts: number | null;
  celsius: number | null;
  smPercent: number | null;
  dramPercent: number | null;
  exclusiveMode: boolean;
  prohibitedMode: boolean;
  computeBytesByPid: PidAmounts | null;
  graphicsBytesByPid: PidAmounts | null;
  percentByPid: PidAmounts | null;
}

interface NativeNvml {
  describe(): {
    cudaMajor: number;
    devices: { uuid: string; name: string; partitioned: boolean }[];
    samples: RawSample[];
  };
  sample(done: (error: Error | null, samples: RawSample[]) => void): void;
  close(): void;
}

export interface DeviceSample {
  sensors: Pick<
    GpuStatus,
    "usedMemoryBytes" | "utilization" | "powerWatts" | "temperatureCelsius" | "smActivity" | "memoryActivity"
  >;
  /** The driver lets one process at a time compute on it. Any number may draw. */
  exclusiveMode: boolean;
  computePids: number[];
  /** Every process with a context. Its memory is null where the figure is missing or absurd. */
  bytesByPid: Map<number, number | null> | null;
  /** The fraction of the time that each busy process had a kernel running. */
  loadByPid: Map<number, number> | null;
}

export interface NvmlDriver {
  /** Every GPU of the machine, by index. */
  uuids: string[];
  /** Those that Fairwarp shares out. */
  gpus: GpuDevice[];
  problem: string | null;
  /** The newest CUDA that the driver supports. */
  cudaMajor: number;
  /** By index. */
  firstSamples: DeviceSample[];
  /** One call at a time. */
  sample(): Promise<DeviceSample[]>;
  close(): void;
}

const MOST_MEMORY_BYTES = 2 ** 44;

function within(value: number | null, most: number, scale = 1): number | null {
  return value !== null && value >= 0 && value <= most ? value / scale : null;
}

/** Drivers have been seen to report 37,100% use, and they say 2^64 - 1 for memory that they cannot attribute. */
function checkSample(raw: RawSample): DeviceSample {
  const totalBytes = within(raw.totalBytes, MOST_MEMORY_BYTES) ?? MOST_MEMORY_BYTES;
  const loads = raw.percentByPid?.filter(([pid, percent]) => pid > 0 && percent <= 100);
  const loadByPid = new Map<number, number>();
  for (const [pid, samples] of groupBy(loads ?? [], ([pid]) => pid)) {
    loadByPid.set(pid, mean(samples.map(([, percent]) => percent / 100)));
  }
  const processes = raw.computeBytesByPid?.concat(raw.graphicsBytesByPid ?? []);
  return {
    exclusiveMode: raw.exclusiveMode,
    computePids: raw.computeBytesByPid?.map(([pid]) => pid) ?? [],
    sensors: {
      usedMemoryBytes: within(raw.usedBytes, totalBytes),
      utilization: within(raw.percent, 100, 100),
      powerWatts: within(raw.milliwatts, 5_000_000, 1000),
      temperatureCelsius: within(raw.celsius, 150),
      smActivity: within(raw.smPercent, 100, 100),
      memoryActivity: within(raw.dramPercent, 100, 100),
    },
    bytesByPid: processes ? new Map(processes.map(([pid, bytes]) => [pid, within(bytes, totalBytes)])) : null,
    loadByPid: loads ? loadByPid : null,
  };
}

/** A daemon that was itself given only some GPUs, as inside a Slurm job, shares out only those. */
function isVisible(gpu: GpuDevice, visible: string | undefined): boolean {
  const names = visible?.split(",").map((name) => name.trim());
  return names?.some((name) => name === String(gpu.index) || (name.length > 4 && gpu.uuid.startsWith(name))) ?? true;
}

function noDriver(error: unknown): NvmlDriver {
  const problem = /cannot open shared object/.test(messageOf(error))
    ? "No NVIDIA driver was found (libnvidia-ml.so.1), so only the CPUs are shared."
    : `The NVIDIA driver would not start (${messageOf(error)}), so only the CPUs are shared. See what nvidia-smi says.`;
  return { uuids: [], gpus: [], problem, cudaMajor: 0, firstSamples: [], sample: async () => [], close: () => {} };
}

export function openDriver(library: string, visibleDevices: string | undefined): NvmlDriver {
  const { Nvml } = loadAddon<{ Nvml: new (library: string) => NativeNvml }>();
  let nvml: NativeNvml;
  try {
    nvml = new Nvml(library);
  } catch (error) {
    return noDriver(error);
  }
  const { cudaMajor, devices, samples } = nvml.describe();
  const gpus: GpuDevice[] = [];
  const problems: string[] = [];
  for (const [index, { uuid, name, partitioned }] of devices.entries()) {
    const totalBytes = within(samples[index]!.totalBytes, MOST_MEMORY_BYTES) ?? 0;
    const memoryBytes = totalBytes - (within(samples[index]!.reservedBytes, totalBytes) ?? 0);
    const gpu = { resource: gpuResource(index), index, uuid, name, memoryBytes };
    if (!isVisible(gpu, visibleDevices)) continue;
    if (index >= MAX_GPUS) problems.push(`GPU ${index} is left out: the limit is ${MAX_GPUS} on one machine.`);
    else if (partitioned) problems.push(`GPU ${index} is left out because it is in MIG mode.`);
    else if (samples[index]!.prohibitedMode) problems.push(`GPU ${index} is left out: its compute mode is PROHIBITED.`);
    else if (!uuid || memoryBytes === 0) problems.push(`GPU ${index} is left out: the driver would not describe it.`);
    else gpus.push(gpu);
  }
  if (gpus.length === 0 && problems.length === 0) {
    const cause = devices.length === 0 ? "The NVIDIA driver sees no GPU" : "CUDA_VISIBLE_DEVICES hides every GPU";
    problems.push(`${cause}, so only the CPUs are shared.`);
  }
  const sample = promisify(nvml.sample.bind(nvml));
  return {
    uuids: devices.slice(0, MAX_GPUS).map((device) => device.uuid),
    gpus,
    problem: problems.join(" ") || null,
    cudaMajor,
    firstSamples: samples.map(checkSample),
    sample: async () => (await sample()).map(checkSample),
    close: () => nvml.close(),
  };
}
