import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { JobHost, RunOutcome } from "../../host/job-host.js";
import type { CpuControlChoice } from "../../host/processes.js";
import { ScratchHost } from "../../host/scratch-host.js";
import { RefusedError } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import { KIB } from "../../model/units.js";

const LOG_LIMIT_BYTES = 64 * KIB;
const SHOWN_LOG_LINES = 5;
const GRACE_SECONDS = 1;

export interface LabJob {
  /** What messages call it. */
  name: string;
  command: string[];
  device: number | null;
  frames: boolean;
}

/** Runs the workloads of a live comparison. One that ends by itself fails the comparison. */
export class LiveWorkloads {
  readonly host: JobHost;
  private readonly scratch: ScratchHost;
  private readonly running: Map<string, LabJob> = new Map();
  private readonly stopping: Set<string> = new Set();
  private started: number = 0;
  private readonly failure: AbortController = new AbortController();
  private readonly signal: AbortSignal;

  constructor(cpuControl: CpuControlChoice, interruption?: AbortSignal) {
    this.signal = AbortSignal.any(interruption ? [this.failure.signal, interruption] : [this.failure.signal]);
    const events = {
      started(): void {},
      overGpuMemory(): void {},
      ended: (id: string, outcome: RunOutcome) => this.ended(id, outcome),
    };
    this.scratch = new ScratchHost(cpuControl, events);
    this.host = this.scratch.host;
  }

  /** Returns the id by which the host knows the job. */
  start(job: LabJob): string {
    const id = String(++this.started);
    const gpuUuids = job.device === null ? [] : [this.host.hooks.gpus[job.device]!.uuid];
    this.scratch.start(
      id,
      {
        command: job.command,
        environment: process.env,
        cwd: process.cwd(),
        umask: process.umask(),
        logLimitBytes: LOG_LIMIT_BYTES,
        stdoutPath: null,
        stderrPath: null,
      },
      { gpuUuids, gpuMemoryBytes: null, frames: job.frames, profiling: false },
    );
    this.running.set(id, job);
    return id;
  }

  stop(id: string): void {
    if (!this.running.has(id) || this.stopping.has(id)) return;
    this.stopping.add(id);
    this.host.processes.terminate(id, "SIGTERM", GRACE_SECONDS);
  }

  /** Throws if a job has ended by itself, or if the user has interrupted. */
  async wait(seconds: number): Promise<void> {
    await sleep(Math.max(0, seconds * 1000), undefined, { signal: this.signal }).catch(() =>
      this.signal.throwIfAborted(),
    );
  }

  async stopAll(): Promise<void> {
    for (const id of this.running.keys()) this.stop(id);
    while (this.running.size > 0) await sleep(10);
  }

  async close(): Promise<void> {
    await this.stopAll();
    this.scratch.close();
  }

  private ended(id: string, { exit }: RunOutcome): void {
    const job = this.running.get(id)!;
    this.running.delete(id);
    if (this.stopping.delete(id)) return;
    const folder = this.scratch.logDirectoryOf(id);
    const log = readdirSync(folder).map((file) => readFileSync(join(folder, file), "utf8"));
    const lastLines = log.join("").trimEnd().split("\n").slice(-SHOWN_LOG_LINES).join("\n");
    const cause = exit.failure ?? `It exited with status ${exit.exitCode}.`;
    const output = lastLines === "" ? "" : ` Its last output was:\n${lastLines}`;
    this.failure.abort(new RefusedError(`The workload ${quoted(job.name)} failed. ${cause}${output}`));
  }
}
