import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { JobHost, RunOutcome } from "../../host/job-host.js";
import { LinuxHost } from "../../host/linux.js";
import type { CpuControlChoice } from "../../host/processes.js";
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

/** This machine with a host of its own, apart from any daemon, and all its state in a folder that `close` removes. */
export class Lab {
  readonly host: JobHost;
  private readonly directory: string = mkdtempSync(join(tmpdir(), "fairwarp-compare-"));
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
    try {
      this.host = new LinuxHost({ cpuControl, stateDirectory: this.directory, events });
    } catch (error) {
      rmSync(this.directory, { recursive: true, force: true });
      throw error;
    }
  }

  /** Returns the id by which the host knows the job. */
  start(job: LabJob): string {
    const id = String(++this.started);
    const runDirectory = join(this.directory, `run-${id}`);
    for (const folder of [runDirectory, this.logDirectoryOf(id)]) mkdirSync(folder);
    const gpuUuids = job.device === null ? [] : [this.host.hooks.gpus[job.device]!.uuid];
    const common = { id, runDirectory, owner: null };
    this.host.start(
      {
        ...common,
        command: job.command.map((word) => Buffer.from(word)),
        environment: Object.entries(process.env).map(([name, value]) => Buffer.from(`${name}=${value}`)),
        cwd: Buffer.from(process.cwd()),
        umask: process.umask(),
        logDirectory: this.logDirectoryOf(id),
        logLimitBytes: LOG_LIMIT_BYTES,
        stdoutPath: null,
        stderrPath: null,
        appendOutput: false,
        attached: false,
        memoryLimitBytes: null,
      },
      { ...common, gpuUuids, gpuMemoryBytes: null, frames: job.frames, profiling: false },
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
    this.host.close();
    rmSync(this.directory, { recursive: true, force: true });
  }

  private logDirectoryOf(id: string): string {
    return join(this.directory, `log-${id}`);
  }

  private ended(id: string, { exit }: RunOutcome): void {
    const job = this.running.get(id)!;
    this.running.delete(id);
    if (this.stopping.delete(id)) return;
    const folder = this.logDirectoryOf(id);
    const log = readdirSync(folder).map((file) => readFileSync(join(folder, file), "utf8"));
    const lastLines = log.join("").trimEnd().split("\n").slice(-SHOWN_LOG_LINES).join("\n");
    const cause = exit.failure ?? `It exited with status ${exit.exitCode}.`;
    const output = lastLines === "" ? "" : ` Its last output was:\n${lastLines}`;
    this.failure.abort(new RefusedError(`The workload ${quoted(job.name)} failed. ${cause}${output}`));
  }
}
