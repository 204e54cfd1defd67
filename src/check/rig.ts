import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { HostSample, JobControl, JobCounters } from "../control/host.js";
import { ControlLoop, PERIOD_SECONDS } from "../control/loop.js";
import { createPolicy, type PolicyName } from "../control/policies.js";
import type { JobTerms } from "../control/report.js";
import type { HookRequest } from "../host/hooks.js";
import type { JobHost, JobHostEvents } from "../host/job-host.js";
import { ScratchHost } from "../host/scratch-host.js";
import { RefusedError } from "../model/errors.js";
import type { GpuDevice, GpuStatus } from "../model/gpu.js";
import type { JobUsage } from "../model/job.js";
import { CPU, type ResourceId } from "../model/resources.js";
import { MIB } from "../model/units.js";
import { CheckRun } from "./run.js";

const POLL_SECONDS = 0.02;
/** A process that is stuck in the driver cannot be killed, and must not cost the rest of the results. */
const LONGEST_DEATH_SECONDS = 5;
/** The driver's figures for memory are up to a second old. */
const SAMPLE_AGE_SECONDS = 1.5;
const NO_TERMS = {
  group: null,
  groupWeight: 1,
  weight: 1,
  targetRate: null,
  maxRate: null,
  maxCpus: null,
  reserved: {},
};

export interface RunOptions extends Partial<Pick<HookRequest, "frames" | "gpuClaim" | "gpuNames">> {
  /** Runs without the CUDA hook, as it would without Fairwarp. */
  bare?: boolean;
  /** By default, the one that is being checked. */
  gpus?: GpuDevice[];
  terms?: Partial<Pick<JobTerms, "weight" | "targetRate" | "maxRate">>;
  /** The most of the GPU's time that it may have. */
  ceiling?: number;
  capBytes?: number;
  environment?: Record<string, string>;
}

/** One GPU under the daemon's own host and control loop, apart from any daemon. */
export class Rig {
  readonly host: JobHost;
  /** Waiting throws once this is aborted. */
  signal: AbortSignal = new AbortController().signal;
  readonly scratch: ScratchHost;
  /** Units a second with no hook and no rival, by command. Starting Python again for each trial would take too long. */
  readonly ratesAlone: Map<string, number> = new Map();
  private readonly running: Map<string, { run: CheckRun; options: RunOptions }> = new Map();
  private readonly loop: ControlLoop;
  private readonly timer: NodeJS.Timeout;
  private sample: HostSample | null = null;
  private started: number = 0;

  /** The jobs' output and a trace of the control loop go to `traceFolder`. */
  constructor(
    readonly traceFolder: string,
    private readonly gpuIndex?: number,
  ) {
    const events: JobHostEvents = {
      started: (id, pid) => {
        this.running.get(id)!.run.pid = pid;
      },
      overGpuMemory: (id, usedBytes) => {
        this.running.get(id)!.run.bytesOverCap = usedBytes;
      },
      ended: (id, outcome) => {
        this.running.get(id)!.run.outcome = outcome;
        this.running.delete(id);
      },
    };
    this.scratch = new ScratchHost("auto", events);
    this.host = this.scratch.host;
    const measure = (): HostSample => (this.sample = this.host.measure());
    const enforce = (controls: ReadonlyMap<string, JobControl>): void => this.enforce(controls);
    const { capacity, dividesGpusExactly } = this.host;
    this.loop = new ControlLoop({ capacity, dividesGpusExactly, measure, enforce }, createPolicy("fea"));
    this.timer = setInterval(() => this.step(), PERIOD_SECONDS * 1000);
  }

  get gpu(): GpuDevice {
    const { gpus, gpuProblem } = this.host.hooks;
    if (gpus.length === 0) throw new RefusedError(`There is no GPU to check. ${gpuProblem}`);
    const gpu = gpus.find(({ index }) => index === (this.gpuIndex ?? index));
    if (gpu) return gpu;
    throw new RefusedError(
      `There is no GPU ${this.gpuIndex}. Choose from ${gpus.map(({ index }) => index).join(", ")}.`,
    );
  }

  get simulated(): boolean {
    return this.gpu.name.startsWith("Simulated");
  }

  gpuStatus(): GpuStatus {
    return this.host.hooks.gpuStatus().find(({ uuid }) => uuid === this.gpu.uuid)!;
  }

  /** As of the last control period. */
  countersOf(run: CheckRun): JobCounters | undefined {
    return this.sample?.jobs.get(run.id);
  }

  chargedGpus(run: CheckRun): ResourceId[] {
    return Object.keys(this.countersOf(run)?.usedSeconds ?? {}).filter((resource) => resource !== CPU);
  }

  /** For a job that is still running. */
  usageNow(run: CheckRun): JobUsage {
    this.step();
    return this.host.usageOf(run.id)!;
  }

  waitForFreshSample(): Promise<void> {
    return this.wait(SAMPLE_AGE_SECONDS);
  }

  setPolicy(name: PolicyName): void {
    this.loop.setPolicy(createPolicy(name));
  }

  start(command: readonly (string | number)[], options: RunOptions = {}): CheckRun {
    const id = String(++this.started);
    const run = new CheckRun(id, join(this.traceFolder, `job-${id}`));
    this.scratch.start(
      id,
      {
        command: command.map(String),
        environment: {
          ...process.env,
          FAIRWARP_JOB_ID: id,
          TRITON_CACHE_DIR: join(this.scratch.folder, "triton"),
          CUPY_CACHE_DIR: join(this.scratch.folder, "cupy"),
          ...(this.simulated ? { FAIRWARP_CHECK_REHEARSAL: "1" } : {}),
          ...options.environment,
        },
        cwd: this.scratch.folder,
        umask: 0o022,
        logLimitBytes: MIB,
        stdoutPath: run.outputPath,
        stderrPath: run.errorPath,
      },
      {
        gpuUuids: (options.gpus ?? [this.gpu]).map(({ uuid }) => uuid),
        gpuClaim: options.gpuClaim,
        gpuNames: options.gpuNames,
        gpuMemoryBytes: options.capBytes ?? null,
        frames: options.frames ?? false,
        profiling: options.bare ?? false,
      },
    );
    this.running.set(id, { run, options });
    this.trace({ started: id, command, options });
    this.step();
    return run;
  }

  async wait(seconds: number): Promise<void> {
    await sleep(seconds * 1000, undefined, { signal: this.signal }).catch(() => this.signal.throwIfAborted());
  }

  /** Waits for `probe` to give something while `run` lasts. Returns undefined if the run ends well before then. */
  async until<T>(run: CheckRun, probe: () => T, pollSeconds: number = POLL_SECONDS): Promise<T | undefined> {
    for (; ; await this.wait(pollSeconds)) {
      run.throwIfFailed();
      const found = probe();
      if (found || run.outcome) return found || undefined;
    }
  }

  /** Returns the time of the run's first unit of work. */
  async working(run: CheckRun): Promise<number> {
    const first = await this.until(run, () => run.ticks()[0]);
    if (!first) throw new RefusedError("The job ended without doing any work.");
    return first.atSeconds;
  }

  /** Waits for a run that must end well. */
  async finished(run: CheckRun): Promise<NonNullable<CheckRun["outcome"]>> {
    return (await this.until(run, () => run.outcome))!;
  }

  kill(run: CheckRun): void {
    this.host.processes.terminate(run.id, "SIGKILL", 0);
  }

  async stopAll(): Promise<void> {
    for (const { run } of this.running.values()) this.kill(run);
    for (let waited = 0; this.running.size > 0 && waited < LONGEST_DEATH_SECONDS; waited += POLL_SECONDS) {
      await sleep(POLL_SECONDS * 1000);
    }
  }

  async close(): Promise<void> {
    await this.stopAll();
    clearInterval(this.timer);
    this.scratch.close();
  }

  trace(entry: object): void {
    appendFileSync(join(this.traceFolder, "trace.jsonl"), `${JSON.stringify(entry)}\n`);
  }

  private step(): void {
    this.loop.step([...this.running].map(([id, { options }]) => ({ ...NO_TERMS, ...options.terms, id })));
  }

  private enforce(planned: ReadonlyMap<string, JobControl>): void {
    const controls = new Map(planned);
    for (const [id, control] of planned) {
      const { ceiling } = this.running.get(id)!.options;
      if (ceiling !== undefined) controls.set(id, { ...control, ceilings: { [this.gpu.resource]: ceiling } });
    }
    this.host.enforce(controls);
    const { atSeconds, jobs } = this.sample!;
    const gpus = this.host.hooks.gpuStatus();
    this.trace({ atSeconds, jobs: Object.fromEntries(jobs), controls: Object.fromEntries(controls), gpus });
  }
}
