import { loadAddon } from "../addon.js";

/** The limits in native/channel/layout.h. */
export const MAX_GPUS: number = 16;
export const MAX_PROCESSES: number = 128;

/** A process that has loaded a hook, or the last one to have had its slot. */
export interface ProcessReading {
  alive: boolean;
  /** `Meter` in native/channel/layout.h. */
  meter: number;
  meterDetail: string;
  /** What it has allocated on each GPU. */
  memoryBytes: number[];
  /** `SwapState` in native/channel/layout.h, and the driver's code for the last checkpoint call that failed. */
  swapState: number;
  swapError: number;
}

/** The job can write to its channel, so these are finite numbers and strings, and nothing more can be assumed. */
export interface ChannelReading {
  frames: number;
  progress: number;
  launches: number;
  sleptSeconds: number;
  spinSeconds: number;
  kernelCount: number;
  /** The kernels whose time is an estimate, because they ran between samples. */
  untracedCount: number;
  /** The job has its GPUs in turns with another, because one of them is a gang. */
  takesLongTurns: boolean;
  kernelSeconds: number;
  copiedBytes: number;
  processesWithoutSlot: number;
  capHonoured: boolean;
  /** A bit for each GPU that the job has tried to use while barred from it. */
  askedGpuBits: number;
  /** By GPU index. */
  usedSeconds: number[];
  waitedSeconds: number[];
  processes: ProcessReading[];
}

export interface Channels {
  /** Returns a handle. -1 means no GPU and no change of owner, and 0 no cap. */
  create(path: string, firstGpu: number, memoryCapBytes: number, uid: number, gid: number): number;
  /** Null if the file is missing, damaged or of another version. */
  adopt(path: string): number | null;
  /** Null while the job has reported nothing. */
  read(handle: number): ChannelReading | null;
  readKernels(handle: number): { name: string; count: number; seconds: number }[];
  /** By GPU index; a missing weight is 0 and a missing ceiling Infinity. They lapse within two seconds. */
  setControls(
    handle: number,
    weights: Float64Array,
    ceilings: Float64Array,
    sleepSeconds: number,
    intervalSeconds: number,
  ): void;
  /** Keeps the job off the GPUs whose bits are set. It lapses with the controls. */
  bar(handle: number, gpuBits: number): void;
  /** `SwapOrder` in native/channel/layout.h. It does not lapse. */
  orderSwap(handle: number, order: number): void;
  /** The fraction of a GPU that NVML has just seen the job use, which corrects the estimates of an untraced job. */
  noteLoad(handle: number, gpu: number, load: number): void;
  remove(handle: number): ChannelReading | null;
  close(): void;
}

/** `uuids` lists every GPU of the machine, by index. */
export function openChannels(uuids: readonly string[]): Channels {
  const bytes = Buffer.alloc(16 * uuids.length);
  for (const [index, uuid] of uuids.entries()) bytes.write(uuid.replace(/^GPU|-/g, ""), 16 * index, 16, "hex");
  return new (loadAddon<{ Channels: new (uuids: Buffer) => Channels }>().Channels)(bytes);
}
