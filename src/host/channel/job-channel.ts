import { join } from "node:path";
import type { JobControl } from "../../control/host.js";
import { MachineError, messageOf } from "../../model/errors.js";
import type { KernelCost } from "../../model/gpu.js";
import { gpuResource, type PerResource } from "../../model/resources.js";
import { sumOf } from "../../model/statistics.js";
import { printable } from "../../model/text.js";
import type { HookCounters, HookRequest } from "../hooks.js";
import type { ChannelReading, Channels, ProcessReading } from "./native.js";

const COSTLIEST_KERNELS = 10;
const SWAP_ORDERS = { leave: 1, return: 2 };

export const NO_COUNTERS: HookCounters = Object.freeze({
  gpuSeconds: Object.freeze({}),
  gpuWaitedSeconds: Object.freeze({}),
  spinSeconds: 0,
  units: 0,
  unitKind: null,
  sleptSeconds: 0,
  gpuMemoryBytes: 0,
});

const COUNTERS = [
  "frames",
  "progress",
  "launches",
  "sleptSeconds",
  "spinSeconds",
  "kernelCount",
  "untracedCount",
  "kernelSeconds",
  "copiedBytes",
] as const;

export function channelPath(request: HookRequest): string {
  return join(request.runDirectory, "channel");
}

export function progressPath(request: HookRequest): string {
  return join(request.runDirectory, "progress");
}

/** Whatever a job writes to its channel, and however estimates are revised, no counter goes back. */
function notBelow(earlier: ChannelReading | null, reading: ChannelReading): ChannelReading {
  for (const name of COUNTERS) reading[name] = Math.max(reading[name], earlier?.[name] ?? 0);
  for (const name of ["usedSeconds", "waitedSeconds"] as const) {
    reading[name] = reading[name].map((seconds, gpu) => Math.max(seconds, earlier?.[name][gpu] ?? 0));
  }
  return reading;
}

function perGpu(amounts: readonly number[]): PerResource {
  return Object.fromEntries(amounts.flatMap((amount, gpu) => (amount > 0 ? [[gpuResource(gpu), amount]] : [])));
}

/** The daemon's view of one job's channel. */
export class JobChannel {
  /** The latest reading, or null while the job has reported nothing. */
  reading: ChannelReading | null = null;
  private controlled = false;
  private barredGpuBits = 0;

  private constructor(
    private readonly channels: Channels,
    private readonly handle: number | null,
  ) {}

  static create(channels: Channels, request: HookRequest, firstGpu: number): JobChannel {
    const { uid, gid } = request.owner ?? { uid: -1, gid: -1 };
    try {
      const handle = channels.create(channelPath(request), firstGpu, request.gpuMemoryBytes ?? 0, uid, gid);
      return new JobChannel(channels, handle);
    } catch (error) {
      throw new MachineError(`The job's channel could not be made (${messageOf(error)}). Check the state folder.`);
    }
  }

  static adopt(channels: Channels, request: HookRequest): JobChannel {
    return new JobChannel(channels, channels.adopt(channelPath(request)));
  }

  get unreadable(): boolean {
    return this.handle === null;
  }

  get liveProcesses(): ProcessReading[] {
    return this.reading?.processes.filter((process) => process.alive) ?? [];
  }

  refresh(): void {
    if (this.handle !== null) this.accept(this.channels.read(this.handle));
  }

  close(): void {
    if (this.handle !== null) this.accept(this.channels.remove(this.handle));
  }

  private accept(reading: ChannelReading | null): void {
    if (reading) this.reading = notBelow(this.reading, reading);
  }

  counters(gpuMemoryBytes: number): HookCounters {
    const { reading } = this;
    if (!reading) return gpuMemoryBytes === 0 ? NO_COUNTERS : { ...NO_COUNTERS, gpuMemoryBytes };
    const unitKind = (["frames", "progress", "launches"] as const).find((kind) => reading[kind] > 0) ?? null;
    return {
      gpuSeconds: perGpu(reading.usedSeconds),
      gpuWaitedSeconds: perGpu(reading.waitedSeconds),
      spinSeconds: reading.spinSeconds,
      units: unitKind ? reading[unitKind] : 0,
      unitKind,
      sleptSeconds: reading.sleptSeconds,
      takesLongTurns: reading.takesLongTurns,
      gpuMemoryBytes,
    };
  }

  /** What the hooks have seen the job allocate on one GPU, which leaves out contexts, modules and pool slack. */
  allocatedBytes(gpu: number): number {
    return sumOf(this.liveProcesses, ({ memoryBytes }) => Math.max(0, memoryBytes[gpu] ?? 0));
  }

  costliestKernels(): KernelCost[] {
    if (this.handle === null) return [];
    return this.channels
      .readKernels(this.handle)
      .sort((a, b) => b.seconds - a.seconds)
      .slice(0, COSTLIEST_KERNELS)
      .map((kernel) => ({ ...kernel, name: printable(kernel.name) }));
  }

  /** The GPUs, by index, that the job has tried to use while barred from them. */
  get askedGpus(): number[] {
    const { usedSeconds = [], askedGpuBits = 0 } = this.reading ?? {};
    return [...usedSeconds.keys()].filter((gpu) => (askedGpuBits >> gpu) & 1);
  }

  /** Keeps the job off these GPUs, by index. Like its other controls, this lapses unless it is repeated. */
  bar(gpus: readonly number[]): void {
    const bits = sumOf(gpus, (gpu) => 1 << gpu);
    if (this.handle !== null && (bits !== 0 || this.barredGpuBits !== 0)) this.channels.bar(this.handle, bits);
    this.barredGpuBits = bits;
  }

  orderSwap(away: boolean): void {
    if (this.handle !== null) this.channels.orderSwap(this.handle, away ? SWAP_ORDERS.leave : SWAP_ORDERS.return);
  }

  noteLoad(gpu: number, load: number): void {
    if (this.handle !== null) this.channels.noteLoad(this.handle, gpu, load);
  }

  control(control: JobControl | undefined): void {
    const gpuCount = this.reading?.usedSeconds.length ?? 0;
    const applies = control !== undefined && (gpuCount > 0 || control.sleepSeconds > 0 || control.intervalSeconds > 0);
    if (this.handle === null || !(applies || this.controlled)) return;
    this.controlled = applies;
    const byGpu = (amounts: PerResource | undefined, absent: number): Float64Array =>
      Float64Array.from({ length: gpuCount }, (_, gpu) => amounts?.[gpuResource(gpu)] ?? absent);
    this.channels.setControls(
      this.handle,
      byGpu(control?.weights, 0),
      byGpu(control?.ceilings, Infinity),
      control?.sleepSeconds ?? 0,
      control?.intervalSeconds ?? 0,
    );
  }
}
