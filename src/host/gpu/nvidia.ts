import {
  CONTEXT_HEADROOM_BYTES,
  type GpuDevice,
  type GpuStatus,
  type GpuWait,
  type JobGpuDetail,
} from "../../model/gpu.js";
import type { PerResource } from "../../model/resources.js";
import { sumOf } from "../../model/statistics.js";
import type { JobChannel } from "../channel/job-channel.js";
import { type MeterState, meterOf, UNUSED, unmetered } from "../channel/meter.js";
import type { GpuProcess, HookRequest, VariableReader } from "../hooks.js";
import { type GpuBackend, type GpuOptions, type HookedJob, NO_DETAIL, noGpus } from "./backend.js";
import { Census, type CensusJob } from "./census.js";
import { type CudaHook, cudaEnvironment, findCudaHook, HOOK_NOT_BUILT } from "./environment.js";
import { type DeviceSample, type NvmlDriver, openDriver } from "./nvml.js";
import { JobSwap } from "./swap.js";
import { Tenancy } from "./tenancy.js";
import { MemoryWatchdog } from "./watchdog.js";

interface WatchedJob extends HookedJob {
  watchdog: MemoryWatchdog | null;
  givenGpus: number[];
  frozen: boolean;
  swap: JobSwap;
}

/** NVIDIA's GPUs: the CUDA hook meters each job from inside, and NVML shows what the hook cannot. */
class NvidiaBackend implements GpuBackend {
  readonly gpus: readonly GpuDevice[];
  readonly uuids: readonly string[];
  readonly problem: string | null;
  private readonly cudaHook: CudaHook;
  private readonly census: Census;
  private readonly jobs = new Map<string, WatchedJob>();
  private readonly tenancy = new Tenancy();
  private bars = new Map<string, GpuWait[]>();
  private readonly outsideGpuSeconds: PerResource = {};
  private outsideCountedAtMs = performance.now();
  private pidsOf: (id: string) => number[] = () => [];
  private sampler: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly driver: NvmlDriver,
    private readonly options: GpuOptions,
  ) {
    this.gpus = driver.gpus;
    this.uuids = driver.uuids;
    this.cudaHook = findCudaHook(driver.cudaMajor);
    this.problem = this.cudaHook.built ? driver.problem : HOOK_NOT_BUILT;
    this.census = new Census(driver.gpus);
    this.takeCensus(driver.firstSamples, []);
  }

  environment(request: HookRequest, variable: VariableReader): Record<string, string> {
    return cudaEnvironment(request, this.givenTo(request), this.cudaHook, variable);
  }

  private givenTo({ gpuUuids }: HookRequest): GpuDevice[] {
    return gpuUuids.flatMap((uuid) => this.gpus.filter((gpu) => gpu.uuid === uuid));
  }

  watch(job: HookedJob): void {
    const { id, gpuMemoryBytes } = job.request;
    const watchdog = gpuMemoryBytes === null ? null : new MemoryWatchdog(id, gpuMemoryBytes, this.options.events);
    const givenGpus = this.givenTo(job.request).map(({ index }) => index);
    this.jobs.set(id, { ...job, watchdog, givenGpus, frozen: false, swap: new JobSwap(job.channel) });
    // The bars go up before the job's first instruction, and not a control period later.
    this.setBars();
  }

  enforceTenancy(isFrozen: (id: string) => boolean): void {
    for (const [id, job] of this.jobs) job.frozen = isFrozen(id);
    this.setBars();
  }

  private setBars(): void {
    const cards = this.census.status.map(({ index, exclusiveMode }) => ({
      index,
      exclusiveMode: exclusiveMode !== undefined,
      hasOutsideContext: exclusiveMode === "taken",
    }));
    const tenants = [...this.jobs].map(([id, { request, channel, givenGpus, frozen, swap }]) => ({
      id,
      claim: request.gpuClaim ?? "shared",
      frozen: frozen || swap.isAway,
      givenGpus,
      occupiedGpus: this.census.holdingsOf(id).map(({ gpu }) => gpu),
      askedGpus: channel.askedGpus,
    }));
    this.bars = this.tenancy.bars(cards, tenants);
    for (const [id, { channel }] of this.jobs) channel.bar(this.bars.get(id)!.map(({ gpu }) => gpu));
  }

  forget(id: string): void {
    this.jobs.delete(id);
  }

  outsideSeconds(pidsOf: (id: string) => number[]): PerResource {
    this.pidsOf = pidsOf;
    this.countOutsideTime();
    return { ...this.outsideGpuSeconds };
  }

  status(): GpuStatus[] {
    return this.census.status;
  }

  processes(): readonly GpuProcess[] {
    return this.census.processes;
  }

  detail(job: HookedJob): JobGpuDetail {
    const meter = this.meterOf(job);
    const { kernelCount, kernelSeconds, copiedBytes } = job.channel.reading ?? NO_DETAIL;
    const costliestKernels = job.channel.costliestKernels();
    const memoryLayer = this.memoryLayerOf(job, meter);
    const kernels = { kernelCount, kernelSeconds, costliestKernels, estimated: !!job.channel.reading?.untracedCount };
    return { ...meter, memoryLayer, ...kernels, copiedBytes, ...this.waitOf(job), ...this.swapOf(job, meter) };
  }

  setSwapped(id: string, away: boolean): void {
    this.jobs.get(id)?.swap.order(away);
    this.setBars();
  }

  swappedBytesOf({ request }: HookedJob): number {
    return this.jobs.get(request.id)?.swap.copiedBytes ?? 0;
  }

  private swapOf({ request }: HookedJob, { meter }: MeterState): Pick<JobGpuDetail, "swap"> {
    const holdings = this.census.holdingsOf(request.id);
    const isUnshared = this.census.status.some(
      ({ index, exclusiveMode }) => exclusiveMode && holdings.some(({ gpu }) => gpu === index),
    );
    const obstacle = [
      meter === "unmetered" && "The job is unmetered.",
      request.frames && "The job draws frames.",
      isUnshared && "Its GPU is in exclusive compute mode.",
    ].find(Boolean);
    const swap = this.jobs.get(request.id)?.swap.describe(obstacle || null);
    return swap ? { swap } : {};
  }

  private waitOf({ request, channel }: HookedJob): Pick<JobGpuDetail, "waitingFor"> {
    const waitingFor = this.bars.get(request.id)?.find(({ gpu }) => channel.askedGpus.includes(gpu));
    return waitingFor && channel.liveProcesses.length > 0 ? { waitingFor } : {};
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.sampler);
    this.jobs.clear();
    this.driver.close();
  }

  private meterOf({ request, channel }: HookedJob): MeterState {
    if (request.profiling) return unmetered("It is a profiling run, which leaves CUPTI free for the profiler.");
    const seen = Math.max(0, ...this.census.holdingsOf(request.id).map((holding) => holding.processes));
    if (seen <= (channel.reading?.processes.length ?? 0)) return channel.reading ? meterOf(channel.reading) : UNUSED;
    if (channel.unreadable) return unmetered("Its channel is damaged, or was made by another version of Fairwarp.");
    if (!this.cudaHook.built) return unmetered(HOOK_NOT_BUILT);
    return unmetered(
      "A process of the job uses a GPU without the hook. It may have changed CUDA_INJECTION64_PATH, " +
        "run in a container, or draw graphics without --frames.",
    );
  }

  private memoryLayerOf({ request, channel }: HookedJob, { meter }: MeterState): JobGpuDetail["memoryLayer"] {
    if (request.gpuMemoryBytes === null) return null;
    if (this.cudaHook.built && meter !== "unmetered" && channel.reading?.capHonoured !== false) return "allocation";
    return this.census.pidsMatch ? "watchdog" : "advisory";
  }

  memoryBytesOf({ request, channel }: HookedJob): number {
    const reported = sumOf(this.census.holdingsOf(request.id), (holding) => holding.bytes);
    return reported || (this.jobs.get(request.id)?.swap.isAway ? 0 : this.allocatedBytesOf(channel));
  }

  private allocatedBytesOf(channel: JobChannel): number {
    return sumOf(this.gpus, (gpu) => Math.min(channel.allocatedBytes(gpu.index), gpu.memoryBytes));
  }

  private countOutsideTime(): void {
    const seconds = (performance.now() - this.outsideCountedAtMs) / 1000;
    this.outsideCountedAtMs += seconds * 1000;
    for (const [position, { resource }] of this.gpus.entries()) {
      const load = this.census.outsideLoads[position] ?? 0;
      this.outsideGpuSeconds[resource] = (this.outsideGpuSeconds[resource] ?? 0) + load * seconds;
    }
  }

  private async sampleDriver(): Promise<void> {
    // Counted before the sample is taken, so that the driver is sure to have seen these processes.
    const earlier = new Map([...this.jobs].map(([id, job]) => [id, cudaProcessesOf(job)]));
    const samples = await this.driver.sample();
    if (this.closed) return;
    const jobs = [...this.jobs].map(([id, job]) => ({
      id,
      metered: this.meterOf(job).meter !== "unmetered",
      isLogin: job.request.isLogin,
      cudaProcesses: earlier.get(id) ?? 0,
      allocatedBytes: (gpu: number) => job.channel.allocatedBytes(gpu),
      promisedBytes: (gpu: number) => promisedBytesOf(job, gpu),
    }));
    this.takeCensus(samples, jobs);
  }

  private takeCensus(samples: DeviceSample[], jobs: CensusJob[]): void {
    this.sampler = setTimeout(() => this.sampleDriver(), (this.options.sampleSeconds ?? 1) * 1000).unref();
    this.countOutsideTime();
    this.census.take(samples, jobs, this.pidsOf);
    for (const [id, { channel, watchdog, swap }] of this.jobs) {
      const holdings = this.census.holdingsOf(id);
      for (const { gpu, load } of holdings) channel.noteLoad(gpu, load);
      watchdog?.check(holdings, (gpu) => this.census.isShort(gpu));
      swap.follow(holdings, this.allocatedBytesOf(channel) + CONTEXT_HEADROOM_BYTES);
    }
  }
}

function promisedBytesOf({ request: { gpuMemoryBytes }, givenGpus, swap }: WatchedJob, gpu: number): number | null {
  return gpuMemoryBytes !== null && givenGpus.includes(gpu) && !swap.isAway
    ? gpuMemoryBytes + CONTEXT_HEADROOM_BYTES
    : null;
}

function cudaProcessesOf({ channel, swap }: WatchedJob): number {
  if (swap.isOffCard) return 0;
  const hasContext = channel.liveProcesses.some((process) => process.memoryBytes.some((bytes) => bytes > 0));
  return hasContext || channel.reading?.launches ? channel.liveProcesses.length : 0;
}

export function openNvidia(options: GpuOptions): GpuBackend {
  const driver = openDriver(options.nvmlLibrary ?? "libnvidia-ml.so.1", process.env.CUDA_VISIBLE_DEVICES);
  if (driver.gpus.length > 0) return new NvidiaBackend(driver, options);
  driver.close();
  return noGpus(driver.problem);
}
