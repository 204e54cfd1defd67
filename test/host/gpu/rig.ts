import { type ChildProcess, spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "vitest";
import type { JobControl } from "../../../src/control/host.js";
import type { HookRequest, Hooks } from "../../../src/host/hooks.js";
import { openHooks } from "../../../src/host/job-hooks.js";
import {
  DOUBLE_BUILT,
  DOUBLE_NEEDS,
  type DoubleOptions,
  type Faults,
  faultsEnvironment,
  GpuDouble,
  gpuJob,
  type JobOptions,
} from "../../gpu-double/double.js";
import { finish } from "../../support/lab.js";
import { need } from "../../support/tools.js";

export interface RigJobOptions extends Partial<HookRequest> {
  faults?: Faults;
  /** What the job was submitted with, and what it sets for itself afterwards. */
  submitted?: Record<string, string>;
  overrides?: Record<string, string>;
}

export interface RigJob {
  id: string;
  request: HookRequest;
  environment: Record<string, string>;
  child: ChildProcess;
  /** Its lines of JSON. Rejects unless it exits with 0. */
  output(): Promise<Record<string, number>[]>;
}

/** The daemon's GPU side on the double, with the test in place of the control loop. One at a time. */
export class Rig {
  hooks: Hooks;
  readonly controls: Map<string, JobControl> = new Map();
  readonly overCap: { id: string; fatal: boolean }[] = [];
  heartbeat: boolean = true;
  private readonly jobs: RigJob[] = [];
  private readonly outsiders: ChildProcess[] = [];
  private readonly folder = mkdtempSync(join(tmpdir(), "fairwarp-"));
  private readonly timer = setInterval(() => this.step(), 50);

  private constructor(readonly double: GpuDouble) {
    this.hooks = this.open();
  }

  /** It lasts until the end of the test. */
  static async start(context: TestContext, options: DoubleOptions = {}): Promise<Rig> {
    need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
    const rig = new Rig(await GpuDouble.start(options));
    context.onTestFinished(() => rig.close());
    return rig;
  }

  open(): Hooks {
    const { GPU_DOUBLE, GPU_DOUBLE_FAULTS } = this.double.environment;
    Object.assign(process.env, { GPU_DOUBLE, GPU_DOUBLE_FAULTS });
    delete process.env.CUDA_VISIBLE_DEVICES;
    delete process.env.FAIRWARP_CUPTI;
    return openHooks({
      nvmlLibrary: this.double.nvmlLibrary,
      sampleSeconds: 0.05,
      events: { overGpuMemory: (id, _, fatal) => this.overCap.push({ id, fatal }) },
    });
  }

  step(): ReturnType<Hooks["measure"]> {
    const sample = this.hooks.measure((id) => this.jobs.filter((job) => job.id === id).map((job) => job.child.pid!));
    if (this.heartbeat) this.hooks.enforce(this.controls);
    return sample;
  }

  /** On the first GPU, unless told otherwise. */
  run(options: JobOptions, { faults, submitted = {}, overrides, ...settings }: RigJobOptions = {}): RigJob {
    const request: HookRequest = {
      id: `job${this.jobs.length}`,
      runDirectory: mkdtempSync(join(this.folder, "run-")),
      owner: null,
      gpuUuids: [this.hooks.gpus[0]!.uuid],
      gpuMemoryBytes: null,
      frames: false,
      profiling: false,
      ...settings,
    };
    const prepared = this.hooks.prepare(request, (name) => submitted[name]);
    const environment = { ...submitted, ...prepared, ...(faults && faultsEnvironment(faults)), ...overrides };
    return this.spawn(options, request, environment);
  }

  /** Another process for the same job. */
  join({ request, environment }: RigJob, options: JobOptions): RigJob {
    return this.spawn(options, request, environment);
  }

  /** A process that the daemon knows nothing of. */
  runOutside(options: JobOptions): ChildProcess {
    const [program, ...args] = gpuJob(options);
    const child = spawn(program!, args, { env: { ...this.double.environment, CUDA_VISIBLE_DEVICES: "0" } });
    this.outsiders.push(child);
    return child;
  }

  control(job: RigJob, control: Partial<JobControl>): void {
    this.controls.set(job.id, { weights: {}, ceilings: {}, sleepSeconds: 0, intervalSeconds: 0, ...control });
  }

  private async close(): Promise<void> {
    clearInterval(this.timer);
    for (const child of [...this.jobs.map((job) => job.child), ...this.outsiders]) child.kill("SIGKILL");
    this.hooks.close();
    await this.double.stop();
    rmSync(this.folder, { recursive: true });
  }

  private spawn(options: JobOptions, request: HookRequest, environment: Record<string, string>): RigJob {
    const [program, ...args] = gpuJob(options);
    const env = { ...this.double.environment, GPU_DOUBLE_LABEL: request.id, ...environment };
    const child = spawn(program!, args, { env });
    const finished = finish(child);
    const output = async (): Promise<Record<string, number>[]> => {
      const { status, stdout, stderr } = await finished;
      if (status !== 0) throw new Error(`gpu-job ended with ${status ?? child.signalCode}: ${stderr}`);
      return JSON.parse(`[${stdout.trim().replaceAll("\n", ",")}]`);
    };
    this.jobs.push({ id: request.id, request, environment, child, output });
    return this.jobs.at(-1)!;
  }
}
