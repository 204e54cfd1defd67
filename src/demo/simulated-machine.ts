import { constants } from "node:os";
import type { HostSample, JobControl } from "../control/host.js";
import type { HookRequest } from "../host/hooks.js";
import type { JobHost, JobHostEvents, RunAdoption } from "../host/job-host.js";
import type { ProcessExit, ProcessLaunch } from "../host/processes.js";
import type { GpuDevice, GpuStatus, JobGpuDetail } from "../model/gpu.js";
import type { JobUsage } from "../model/job.js";
import { gpuResource, type PerResource, type ResourceId } from "../model/resources.js";
import { sumOf } from "../model/statistics.js";
import { quoted } from "../model/text.js";
import { GIB } from "../model/units.js";
import { SimulatedHost } from "../sim/host/host.js";
import type { SimulatedWorkload } from "../sim/host/workload.js";

const GPU_MEMORY_BYTES = 24 * GIB;
const KERNEL_SECONDS = 0.002;
const NOT_FOUND = 127;

/** A model that stands in for a program. */
export interface SimulatedProgram {
  workload: SimulatedWorkload;
  /** The work after which it exits. Without it, it runs until it is ended. */
  units?: number;
  exitCode?: number;
  /** How long it takes to leave when told to. */
  leaveSeconds?: number;
  memoryBytes?: number;
  gpuMemoryBytes?: number;
  /** Each kernel's fraction of its GPU time, costliest first. */
  kernels?: Record<string, number>;
}

export interface SimulatedMachineOptions {
  cores: number;
  gpus: number;
  /** By the first word of a job's command. */
  programs: Record<string, SimulatedProgram>;
}

interface SimulatedRun {
  program: SimulatedProgram;
  gpu: ResourceId | undefined;
}

/** The simulated host, kept in step with the clock, so that a whole daemon can run on it. It starts no process. */
export class SimulatedMachine implements JobHost {
  readonly simulated: boolean = true;
  readonly capacity: PerResource;
  readonly processes: JobHost["processes"];
  readonly hooks: JobHost["hooks"];
  private readonly model: SimulatedHost;
  private readonly runs: Map<string, SimulatedRun> = new Map();
  private readonly timers: Set<NodeJS.Timeout> = new Set();
  private readonly openedAtMs: number = performance.now();
  private utilization: PerResource = {};
  private nextPid: number = 1000;

  constructor(
    private readonly options: SimulatedMachineOptions,
    private readonly events: JobHostEvents,
  ) {
    this.model = new SimulatedHost(options);
    this.capacity = this.model.capacity;
    this.processes = {
      cores: options.cores,
      mechanism: "simulation",
      mechanismReason: "The machine and its jobs are simulated.",
      signal: () => {},
      note: () => {},
      terminate: (id, _signal, graceSeconds) => this.terminate(id, graceSeconds),
      setPaused: (id, paused) => this.setPaused(id, paused),
    };
    const gpus = Array.from({ length: options.gpus }, (_, index) => simulatedGpu(index));
    this.hooks = {
      gpus,
      gpuProblem: null,
      gpuStatus: () => gpus.map((gpu) => this.statusOf(gpu)),
      detail: (id) => this.detailOf(id),
      setGpuSwapped: () => {},
    };
  }

  start({ id, command }: ProcessLaunch, { gpuUuids }: HookRequest): null {
    const { programs } = this.options;
    const name = String(command[0]);
    const gpu = this.hooks.gpus.find(({ uuid }) => uuid === gpuUuids[0])?.resource;
    const program = Object.hasOwn(programs, name) ? programs[name]! : null;
    const fits = program !== null && (gpu !== undefined || program.workload.gpuSeconds === 0);
    this.runs.set(id, { program: program ?? { workload: { cpuSeconds: 1, gpuSeconds: 0 } }, gpu });
    if (fits) {
      this.setPaused(id, false);
      this.after(0, () => this.events.started(id, this.nextPid++));
    } else {
      const failure = program
        ? `${quoted(name)} needs a GPU.`
        : `This machine is simulated. Its programs are ${Object.keys(programs).join(", ")}.`;
      this.endAfter(0, id, { exitCode: NOT_FOUND, failure });
    }
    return null;
  }

  /** Simulated runs end with the daemon that ran them. */
  adopt(): RunAdoption {
    return { state: "unstarted" };
  }

  measure(): HostSample {
    const before = this.gpuSecondsByDevice();
    const seconds = (performance.now() - this.openedAtMs) / 1000 - this.model.nowSeconds;
    if (seconds > 0) {
      this.model.advance(seconds);
      const after = Object.entries(this.gpuSecondsByDevice());
      this.utilization = Object.fromEntries(after.map(([gpu, total]) => [gpu, (total - before[gpu]!) / seconds]));
    }
    for (const [id, { program }] of this.runs) {
      const done = (this.model.totalsOf(id)?.units ?? 0) >= (program.units ?? Infinity);
      if (done) this.endAfter(0, id, { exitCode: program.exitCode ?? 0 });
    }
    return this.model.measure();
  }

  enforce(controls: ReadonlyMap<string, JobControl>): void {
    this.model.enforce(controls);
  }

  usageOf(id: string): JobUsage | undefined {
    const run = this.runs.get(id);
    if (!run) return undefined;
    const { cpuSeconds = 0, spinSeconds = 0, gpuSeconds = 0 } = this.model.totalsOf(id) ?? {};
    const { memoryBytes = 0, gpuMemoryBytes = 0 } = run.program;
    return { cpuSeconds: cpuSeconds + spinSeconds, gpuSeconds, memoryBytes, gpuMemoryBytes };
  }

  close(): void {
    for (const timer of this.timers) clearTimeout(timer);
  }

  private setPaused(id: string, paused: boolean): void {
    const run = this.runs.get(id)!;
    // A rate this low does no work that counts, and unlike removal it keeps the job's totals.
    this.model.set(id, { ...run.program.workload, gpu: run.gpu, ...(paused && { maxRate: 1e-12, spins: false }) });
  }

  private terminate(id: string, graceSeconds: number): void {
    const { leaveSeconds = 0 } = this.runs.get(id)!.program;
    const signal = leaveSeconds > graceSeconds ? "SIGKILL" : "SIGTERM";
    this.setPaused(id, false);
    this.endAfter(Math.min(leaveSeconds, graceSeconds), id, { exitCode: 128 + constants.signals[signal], signal });
  }

  private endAfter(seconds: number, id: string, status: Partial<ProcessExit>): void {
    const run = this.runs.get(id);
    this.after(seconds, () => {
      // The job may have ended another way meanwhile, and even have been started again.
      if (this.runs.get(id) !== run) return;
      const [usage, gpu] = [this.usageOf(id)!, this.detailOf(id)];
      this.runs.delete(id);
      this.model.remove(id);
      const totals = { endedAtMs: Date.now(), cpuSeconds: usage.cpuSeconds, peakMemoryBytes: usage.memoryBytes };
      const exit = { exitCode: 0, signal: null, failure: null, memoryKill: null, ...totals, ...status };
      this.events.ended(id, { exit, usage, gpu });
    });
  }

  private after(seconds: number, action: () => void): void {
    const timer = setTimeout(() => {
      this.timers.delete(timer);
      action();
    }, seconds * 1000);
    this.timers.add(timer);
  }

  private idsOn(gpu: ResourceId): string[] {
    return [...this.runs].filter(([, run]) => run.gpu === gpu).map(([id]) => id);
  }

  private gpuSecondsByDevice(): PerResource {
    const secondsOn = (gpu: ResourceId): number => sumOf(this.idsOn(gpu), (id) => this.usageOf(id)!.gpuSeconds);
    return Object.fromEntries(this.hooks.gpus.map(({ resource }) => [resource, secondsOn(resource)]));
  }

  private statusOf(gpu: GpuDevice): GpuStatus {
    return {
      ...gpu,
      usedMemoryBytes: sumOf(this.idsOn(gpu.resource), (id) => this.usageOf(id)!.gpuMemoryBytes),
      outsideMemoryBytes: 0,
      outsidePids: [],
      utilization: Math.min(1, this.utilization[gpu.resource] ?? 0),
      powerWatts: null,
      temperatureCelsius: null,
      smActivity: null,
      memoryActivity: null,
    };
  }

  private detailOf(id: string): JobGpuDetail {
    const seconds = this.usageOf(id)?.gpuSeconds ?? 0;
    const countOf = (kernelSeconds: number): number => Math.round(kernelSeconds / KERNEL_SECONDS);
    return {
      meter: seconds > 0 ? "metered" : "unused",
      meterReason: null,
      memoryLayer: null,
      kernelCount: countOf(seconds),
      kernelSeconds: seconds,
      copiedBytes: 0,
      costliestKernels: Object.entries(this.runs.get(id)?.program.kernels ?? {}).map(([name, fraction]) => ({
        name,
        count: countOf(seconds * fraction),
        seconds: seconds * fraction,
      })),
    };
  }
}

function simulatedGpu(index: number): GpuDevice {
  const uuid = `GPU-simulated-${index}`;
  return { resource: gpuResource(index), index, uuid, name: "Simulated GPU", memoryBytes: GPU_MEMORY_BYTES };
}
