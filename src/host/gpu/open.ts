import type { JobControl } from "../../control/host.js";
import type { GpuDevice, GpuStatus, JobGpuDetail } from "../../model/gpu.js";
import type { PerResource } from "../../model/resources.js";
import { sumOf } from "../../model/statistics.js";
import { JobChannel, NO_COUNTERS } from "../channel/job-channel.js";
import { type MeterState, meterOf, UNUSED, unmetered } from "../channel/meter.js";
import { type Channels, openChannels } from "../channel/native.js";
import type { HookCounters, HookEvents, HookRequest, Hooks } from "../hooks.js";
import { Census, type CensusJob } from "./census.js";
import { type CudaHook, findCudaHook, HOOK_NOT_BUILT, hookEnvironment } from "./environment.js";
import { type DeviceSample, type Driver, openDriver } from "./nvml.js";
import { MemoryWatchdog } from "./watchdog.js";

export interface HookOptions {
  events: HookEvents;
  /** The NVML library, where it is not the one that the dynamic loader would find. */
  nvmlLibrary?: string;
  /** How often the driver is asked for memory, load and sensors. One second by default. */
  sampleSeconds?: number;
}

interface HookedJob {
  request: HookRequest;
  channel: JobChannel;
  watchdog: MemoryWatchdog | null;
}

const NO_DETAIL: JobGpuDetail = {
  ...UNUSED,
  memoryLayer: null,
  kernelCount: 0,
  kernelSeconds: 0,
  copiedBytes: 0,
  costliestKernels: [],
};

class LinuxHooks implements Hooks {
  readonly gpus: readonly GpuDevice[];
  readonly gpuProblem: string | null;
  private readonly cudaHook: CudaHook | null;
  private readonly channels: Channels;
  private readonly census: Census;
  private readonly jobs = new Map<string, HookedJob>();
  private readonly outsideGpuSeconds: PerResource = {};
  private outsideCountedAtMs = performance.now();
  private pidsOf: (id: string) => number[] = () => [];
  private sampler: NodeJS.Timeout | undefined;
  private closed = false;

  constructor(
    private readonly driver: Driver,
    private readonly options: HookOptions,
  ) {
    this.gpus = driver.gpus;
    this.cudaHook = driver.gpus.length > 0 ? findCudaHook(driver.cudaMajor) : null;
    this.gpuProblem = this.cudaHook?.built === false ? HOOK_NOT_BUILT : driver.problem;
    this.channels = openChannels(driver.uuids);
    this.census = new Census(driver.gpus);
    if (driver.gpus.length > 0) this.takeCensus(driver.firstSamples, []);
  }

  prepare(request: HookRequest, variable: (name: string) => string | undefined): Record<string, string> {
    const environment = hookEnvironment(request, this.cudaHook, variable);
    const firstGpu = this.gpus.find((gpu) => gpu.uuid === request.gpuUuids[0])?.index ?? -1;
    this.add(request, JobChannel.create(this.channels, request, firstGpu));
    return environment;
  }

  adopt(request: HookRequest): void {
    const channel = JobChannel.adopt(this.channels, request);
    channel.refresh();
    this.add(request, channel);
  }

  private add(request: HookRequest, channel: JobChannel): void {
    const { id, gpuMemoryBytes } = request;
    this.release(id);
    const watchdog = gpuMemoryBytes === null ? null : new MemoryWatchdog(id, gpuMemoryBytes, this.options.events);
    this.jobs.set(id, { request, channel, watchdog });
  }

  release(id: string): HookCounters {
    const job = this.jobs.get(id);
    if (!job) return NO_COUNTERS;
    this.jobs.delete(id);
    job.channel.close();
    return job.channel.counters(this.memoryBytesOf(job));
  }

  measure(pidsOf: (id: string) => number[]): ReturnType<Hooks["measure"]> {
    this.pidsOf = pidsOf;
    this.countOutsideTime();
    const jobs = new Map<string, HookCounters>();
    for (const [id, job] of this.jobs) {
      job.channel.refresh();
      jobs.set(id, job.channel.counters(this.memoryBytesOf(job)));
    }
    return { outsideGpuSeconds: { ...this.outsideGpuSeconds }, jobs };
  }

  enforce(controls: ReadonlyMap<string, JobControl>): void {
    for (const [id, job] of this.jobs) job.channel.control(controls.get(id));
  }

  gpuStatus(): GpuStatus[] {
    return this.census.status;
  }

  detail(id: string): JobGpuDetail {
    const job = this.jobs.get(id);
    if (!job) return NO_DETAIL;
    job.channel.refresh();
    const meter = this.meterOf(job);
    const { kernelCount, kernelSeconds, copiedBytes } = job.channel.reading ?? NO_DETAIL;
    const costliestKernels = job.channel.costliestKernels();
    const memoryLayer = this.memoryLayerOf(job, meter);
    return { ...meter, memoryLayer, kernelCount, kernelSeconds, copiedBytes, costliestKernels };
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.sampler);
    this.jobs.clear();
    this.channels.close();
    this.driver.close();
  }

  private meterOf({ request, channel }: HookedJob): MeterState {
    if (!this.cudaHook) return UNUSED;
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
    if (!this.cudaHook) return "advisory";
    if (this.cudaHook.built && meter !== "unmetered" && channel.reading?.capHonoured !== false) return "allocation";
    return this.census.pidsMatch ? "watchdog" : "advisory";
  }

  private memoryBytesOf({ request, channel }: HookedJob): number {
    const reported = sumOf(this.census.holdingsOf(request.id), (holding) => holding.bytes);
    return reported || sumOf(this.gpus, (gpu) => Math.min(channel.allocatedBytes(gpu.index), gpu.memoryBytes));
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
    const earlier = new Map([...this.jobs].map(([id, { channel }]) => [id, cudaProcessesOf(channel)]));
    const samples = await this.driver.sample();
    if (this.closed) return;
    const jobs = [...this.jobs].map(([id, job]) => ({
      id,
      metered: this.meterOf(job).meter !== "unmetered",
      cudaProcesses: earlier.get(id) ?? 0,
      allocatedBytes: (gpu: number) => job.channel.allocatedBytes(gpu),
    }));
    this.takeCensus(samples, jobs);
  }

  private takeCensus(samples: DeviceSample[], jobs: CensusJob[]): void {
    this.sampler = setTimeout(() => this.sampleDriver(), (this.options.sampleSeconds ?? 1) * 1000).unref();
    this.countOutsideTime();
    this.census.take(samples, jobs, this.pidsOf);
    for (const { id } of jobs) this.jobs.get(id)?.watchdog?.check(this.census.holdingsOf(id));
  }
}

function cudaProcessesOf(channel: JobChannel): number {
  const hasContext = channel.liveProcesses.some((process) => process.memoryBytes.some((bytes) => bytes > 0));
  return hasContext || channel.reading?.launches ? channel.liveProcesses.length : 0;
}

export function openHooks(options: HookOptions): Hooks {
  const driver = openDriver(options.nvmlLibrary ?? "libnvidia-ml.so.1", process.env.CUDA_VISIBLE_DEVICES);
  return new LinuxHooks(driver, options);
}
