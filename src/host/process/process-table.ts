import type { SignalScope } from "../../model/job.js";
import type { OutsideCpuMeter } from "../cpu/capacity.js";
import type { Enforcer } from "../cpu/enforcer.js";
import type { Cgroup } from "../cpu/own-cgroup.js";
import type {
  Adoption,
  AttachedStreams,
  ControlledJob,
  CpuControl,
  CpuMechanism,
  ProcessCounters,
  ProcessEvents,
  ProcessExit,
  Processes,
  ProcessLaunch,
} from "../processes.js";
import type { RunDriver, RunEvents } from "./driver.js";
import { isFixed, signalChosen } from "./recipients.js";
import { failedStartExit } from "./run-files.js";

export interface ProcessParts {
  cores: number;
  driver: RunDriver;
  enforcer: Enforcer;
  mechanismReason: string;
  outside: OutsideCpuMeter;
  events: ProcessEvents;
}

/** The machine's runs by job id. The driver runs them, and the enforcer holds them to their shares. */
export class ProcessTable implements Processes {
  readonly mechanism: CpuMechanism;
  readonly mechanismReason: string;
  readonly cores: number;
  private readonly runs = new Map<string, { handle: ControlledJob; pid: number | null }>();
  private closed = false;

  constructor(private readonly parts: ProcessParts) {
    this.mechanism = parts.enforcer.mechanism;
    this.mechanismReason = parts.mechanismReason;
    this.cores = parts.cores;
  }

  start(launch: ProcessLaunch): AttachedStreams | null {
    const { driver, enforcer } = this.parts;
    const { id, runDirectory } = launch;
    if (this.closed || this.runs.has(id)) throw new Error(`Job ${id} was started twice, or after closing.`);
    try {
      const placement = enforcer.place(id, runDirectory, launch.memoryLimitBytes);
      const { handle, streams } = driver.start(launch, placement, this.eventsOf(id));
      this.runs.set(id, { handle, pid: null });
      return streams;
    } catch (error) {
      enforcer.remove(id);
      setImmediate(() => this.emitEnded(id, failedStartExit(error)));
      return null;
    }
  }

  adopt(id: string, runDirectory: string): Adoption {
    const knownPid = this.runs.get(id)?.pid;
    if (knownPid) return { state: "running", pid: knownPid };
    const recovery = this.parts.driver.recover(id, runDirectory, this.eventsOf(id));
    if (recovery.state !== "running") return recovery;
    const { handle, pid, cgroup } = recovery;
    this.runs.set(id, { handle, pid });
    this.parts.enforcer.adopt(id, cgroup);
    return { state: "running", pid };
  }

  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void {
    const leaderPid = this.runs.get(id)?.pid ?? null;
    this.drive(id, (driver, handle) => {
      const fixed = isFixed(scope) ? scope : signalChosen(driver.pids(handle), leaderPid, signal, scope);
      if (fixed) driver.signal(handle, signal, fixed);
    });
  }

  note(id: string, sentence: string): void {
    this.drive(id, (driver, handle) => driver.note(handle, sentence));
  }

  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void {
    if (note) this.note(id, note);
    this.drive(id, (driver, handle) => driver.terminate(handle, signal, graceSeconds));
  }

  setPaused(id: string, paused: boolean): void {
    this.drive(id, (driver, handle) => driver.freeze(handle, paused));
  }

  pidsOf(id: string): number[] {
    return this.drive(id, (driver, handle) => driver.pids(handle)) ?? [];
  }

  get jobsCgroupPath(): string | null {
    return this.parts.enforcer.parent?.path ?? null;
  }

  supervisorPids(): Set<number> {
    return new Set(Array.from(this.runs.values(), ({ handle }) => handle.supervisorPid));
  }

  runnableThreads(id: string): number | undefined {
    return this.runs.get(id)?.handle.runnableThreads;
  }

  placeLogin(id: string, uid: number): Cgroup | null {
    return this.parts.enforcer.placeLogin?.(id, uid) ?? null;
  }

  removeLogin(id: string): void {
    this.parts.enforcer.remove(id);
  }

  measure(): { outsideCpuSeconds: number; jobs: ReadonlyMap<string, ProcessCounters> } {
    const { driver, enforcer, outside } = this.parts;
    const { runs, totalCpuSeconds } = driver.usage(({ id }) => enforcer.takeThrottledSeconds(id));
    if (!this.closed) outside.update(performance.now() / 1000, totalCpuSeconds);
    return { outsideCpuSeconds: outside.seconds, jobs: runs };
  }

  enforce(controls: ReadonlyMap<string, CpuControl>, logins: readonly ControlledJob[] = []): void {
    if (this.closed) return;
    this.parts.driver.beat();
    this.parts.enforcer.apply([...Array.from(this.runs.values(), ({ handle }) => handle), ...logins], controls);
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.runs.clear();
    this.parts.enforcer.close();
    this.parts.driver.close();
    this.parts.outside.close();
  }

  private drive<Result>(id: string, act: (driver: RunDriver, handle: ControlledJob) => Result): Result | undefined {
    const run = this.runs.get(id);
    return run && act(this.parts.driver, run.handle);
  }

  private eventsOf(id: string): RunEvents {
    const { enforcer, events } = this.parts;
    return {
      started: (pid) => {
        this.runs.get(id)!.pid = pid;
        events.started(id, pid);
      },
      limitsLost: () => enforcer.invalidate(id),
      ended: (exit) => {
        this.runs.delete(id);
        enforcer.remove(id);
        if (exit instanceof Promise) void exit.then((final) => this.emitEnded(id, final));
        else this.emitEnded(id, exit);
      },
    };
  }

  private emitEnded(id: string, exit: ProcessExit): void {
    if (!this.closed) this.parts.events.ended(id, exit);
  }
}
