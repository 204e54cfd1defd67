import type { JobControl } from "../control/host.js";
import type { GpuDevice, GpuStatus, JobGpuDetail } from "../model/gpu.js";
import { channelPath, JobChannel, NO_COUNTERS, progressPath } from "./channel/job-channel.js";
import { type Channels, openChannels } from "./channel/native.js";
import { framesEnvironment } from "./frames.js";
import { type GpuBackend, type GpuOptions, type HookedJob, NO_DETAIL } from "./gpu/backend.js";
import { openNvidia } from "./gpu/nvidia.js";
import type { GpuProcess, HookCounters, HookRequest, Hooks, VariableReader } from "./hooks.js";

/** Each job's channel, which its progress pipe, frame hook and GPU hook all report through. */
class JobHooks implements Hooks {
  readonly gpus: readonly GpuDevice[];
  readonly gpuProblem: string | null;
  private readonly channels: Channels;
  private readonly jobs = new Map<string, HookedJob>();

  constructor(private readonly backend: GpuBackend) {
    this.gpus = backend.gpus;
    this.gpuProblem = backend.problem;
    this.channels = openChannels(backend.uuids);
  }

  prepare(request: HookRequest, variable: VariableReader): Record<string, string> {
    // A job submitted from another job inherits the path of that job's channel, which must be replaced.
    const needsChannel = this.gpus.length > 0 || request.frames || variable("FAIRWARP_CHANNEL");
    const environment = {
      FAIRWARP_PROGRESS: progressPath(request),
      ...(needsChannel ? { FAIRWARP_CHANNEL: channelPath(request) } : {}),
      ...this.backend.environment(request, variable),
      ...(request.frames ? framesEnvironment(variable) : {}),
    };
    const firstGpu = this.gpus.find((gpu) => gpu.uuid === request.gpuUuids[0])?.index ?? -1;
    this.add({ request, channel: JobChannel.create(this.channels, request, firstGpu) });
    return environment;
  }

  adopt(request: HookRequest): void {
    const channel = JobChannel.adopt(this.channels, request);
    channel.refresh();
    this.add({ request, channel });
  }

  private add(job: HookedJob): void {
    this.release(job.request.id);
    this.jobs.set(job.request.id, job);
    this.backend.watch(job);
  }

  release(id: string): HookCounters {
    const job = this.jobs.get(id);
    if (!job) return NO_COUNTERS;
    this.jobs.delete(id);
    job.channel.close();
    const counters = this.countersOf(job);
    this.backend.forget(id);
    return counters;
  }

  measure(pidsOf: (id: string) => number[]): ReturnType<Hooks["measure"]> {
    const outsideGpuSeconds = this.backend.outsideSeconds(pidsOf);
    const jobs = new Map<string, HookCounters>();
    for (const [id, job] of this.jobs) {
      job.channel.refresh();
      jobs.set(id, this.countersOf(job));
    }
    return { outsideGpuSeconds, jobs };
  }

  private countersOf(job: HookedJob): HookCounters {
    const counters = job.channel.counters(this.backend.memoryBytesOf(job));
    const swappedBytes = this.backend.swappedBytesOf(job);
    return swappedBytes > 0 ? { ...counters, swappedBytes } : counters;
  }

  enforce(controls: ReadonlyMap<string, JobControl>): void {
    for (const [id, job] of this.jobs) job.channel.control(controls.get(id));
    // The control loop leaves frozen jobs out.
    this.backend.enforceTenancy((id) => !controls.has(id));
  }

  setGpuSwapped(id: string, away: boolean): void {
    this.backend.setSwapped(id, away);
  }

  gpuStatus(): GpuStatus[] {
    return this.backend.status();
  }

  gpuProcesses(): readonly GpuProcess[] {
    return this.backend.processes();
  }

  detail(id: string): JobGpuDetail {
    const job = this.jobs.get(id);
    if (!job) return NO_DETAIL;
    job.channel.refresh();
    return this.backend.detail(job);
  }

  close(): void {
    this.jobs.clear();
    this.backend.close();
    this.channels.close();
  }
}

export function openHooks(options: GpuOptions): Hooks {
  return new JobHooks(openNvidia(options));
}
