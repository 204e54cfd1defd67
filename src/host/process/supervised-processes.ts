import { closeSync } from "node:fs";
import type { SignalScope } from "../../model/job.js";
import type { OutsideLoad } from "../cpu/capacity.js";
import { type Enforcer, LEASE_SECONDS } from "../cpu/enforcer.js";
import { type JobTrees, MEASURED_COLUMNS } from "../cpu/native.js";
import { packagePath } from "../install.js";
import type {
  Adoption,
  AttachedStreams,
  CpuControl,
  CpuMechanism,
  ProcessCounters,
  ProcessEvents,
  ProcessExit,
  Processes,
  ProcessLaunch,
} from "../processes.js";
import { encodeLaunch, watchedMemoryBytes } from "./launch.js";
import { endLeftovers } from "./leftovers.js";
import { type Greeting, nativeSupervisors } from "./native.js";
import { Run, type RunIdentity } from "./run.js";
import {
  bootId,
  failedStartExit,
  permitStart,
  readExit,
  readStart,
  revokeIfUnstarted,
  unrecordedExit,
} from "./run-files.js";
import { attachedStreams, reapSoon, SupervisorLink } from "./supervisor-link.js";

export interface ProcessParts {
  cores: number;
  trees: JobTrees;
  enforcer: Enforcer;
  mechanismReason: string;
  outside: OutsideLoad;
  events: ProcessEvents;
}

const SUPERVISOR = packagePath("build/Release/fairwarp-supervisor");
const SUPERVISOR_KILLED = "The job's supervisor was killed, so the job was ended and its exit status is unknown.";
const MACHINE_RESTARTED = "The machine went down while the job was running.";

export class SupervisedProcesses implements Processes {
  readonly mechanism: CpuMechanism;
  readonly mechanismReason: string;
  readonly cores: number;
  private readonly runs = new Map<string, Run>();
  private readonly runsBySupervisor = new Map<number, Run>();
  private readonly watchCommand: string;
  private readonly greeting: Greeting;
  private jobCpuSeconds = 0;
  private measuredAtSeconds: number = performance.now() / 1000;
  private closed = false;

  constructor(private readonly parts: ProcessParts) {
    this.mechanism = parts.enforcer.mechanism;
    this.mechanismReason = parts.mechanismReason;
    this.cores = parts.cores;
    this.watchCommand = `watch ${Number(this.mechanism === "signals")}`;
    this.greeting = { text: `${this.watchCommand}\n`, heartbeat: nativeSupervisors().createHeartbeat() };
  }

  start(launch: ProcessLaunch): AttachedStreams | null {
    const { id, runDirectory } = launch;
    if (this.closed || this.runs.has(id)) throw new Error(`Job ${id} was started twice, or after closing.`);
    try {
      const placement = this.parts.enforcer.place(id, runDirectory, launch.memoryLimitBytes);
      const encoded = encodeLaunch(launch, placement);
      permitStart(runDirectory);
      const spawned = nativeSupervisors().spawnSupervisor(
        SUPERVISOR,
        runDirectory,
        encoded,
        launch.attached,
        this.greeting,
      );
      const watched = watchedMemoryBytes(launch, placement);
      this.track(
        { id, runDirectory, supervisorPid: spawned.pid, adopted: false, watchedMemoryBytes: watched },
        spawned.connection,
      );
      return launch.attached ? attachedStreams(spawned.streams) : null;
    } catch (error) {
      this.parts.enforcer.remove(id);
      setImmediate(() => this.emitEnded(id, failedStartExit(error)));
      return null;
    }
  }

  adopt(id: string, runDirectory: string): Adoption {
    if (revokeIfUnstarted(runDirectory)) return { state: "unstarted" };
    const start = readStart(runDirectory);
    if (start && this.runs.has(id)) return { state: "running", pid: start.pid };
    // The exit file is read again after the attempt to connect, since the job may end in between.
    const connection =
      start && !readExit(runDirectory) ? nativeSupervisors().connectSupervisor(runDirectory, this.greeting) : null;
    if (start && connection !== null) {
      const { supervisorPid, watchedMemoryBytes } = start;
      this.track({ id, runDirectory, supervisorPid, adopted: true, watchedMemoryBytes }, connection);
      this.parts.enforcer.adopt(id, start.cgroup);
      this.parts.trees.add(supervisorPid, start.pid, runDirectory);
      return { state: "running", pid: start.pid };
    }
    const exit = readExit(runDirectory);
    if (exit) return { state: "ended", exit };
    if (start) void endLeftovers(runDirectory, start, []);
    const failure = start?.bootId === bootId() ? SUPERVISOR_KILLED : MACHINE_RESTARTED;
    return { state: "ended", exit: unrecordedExit(null, failure) };
  }

  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void {
    this.runs.get(id)?.signal(signal, scope);
  }

  note(id: string, sentence: string): void {
    this.runs.get(id)?.note(sentence);
  }

  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void {
    const run = this.runs.get(id);
    if (!run) return;
    if (note) run.note(note);
    this.parts.trees.release(run.supervisorPid);
    run.terminate(signal, graceSeconds);
  }

  setPaused(id: string, paused: boolean): void {
    const run = this.runs.get(id);
    if (!run) return;
    this.beat();
    if (paused) this.parts.trees.release(run.supervisorPid);
    run.setPaused(paused);
  }

  pidsOf(id: string): number[] {
    const run = this.runs.get(id);
    return run ? this.parts.trees.pids(run.supervisorPid) : [];
  }

  measure(): { outsideCpuSeconds: number; jobs: ReadonlyMap<string, ProcessCounters> } {
    const { trees, enforcer, outside } = this.parts;
    const rows = trees.measure();
    const nowSeconds = performance.now() / 1000;
    const elapsedSeconds = nowSeconds - this.measuredAtSeconds;
    this.measuredAtSeconds = nowSeconds;
    for (let at = 0; at < rows.length; at += MEASURED_COLUMNS) {
      const run = this.runsBySupervisor.get(rows[at]!)!;
      const totals = { cpuSeconds: rows[at + 1]!, cpuWaitedSeconds: rows[at + 2]!, memoryBytes: rows[at + 3]! };
      this.jobCpuSeconds += run.record(totals, enforcer.takeThrottledSeconds(run.id), elapsedSeconds);
    }
    if (!this.closed) outside.update(nowSeconds, this.jobCpuSeconds);

    const jobs = new Map<string, ProcessCounters>();
    for (const run of this.runs.values()) jobs.set(run.id, run.counters);
    return { outsideCpuSeconds: outside.seconds, jobs };
  }

  enforce(controls: ReadonlyMap<string, CpuControl>): void {
    if (this.closed) return;
    this.beat();
    this.parts.enforcer.apply([...this.runs.values()], controls);
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    this.parts.trees.close();
    this.parts.enforcer.close();
    this.parts.outside.close();
    for (const run of this.runs.values()) {
      run.link.close();
      this.untrack(run);
    }
    closeSync(this.greeting.heartbeat);
  }

  /** Comes before any limit or pause, so that none is ever in force without a supervisor ready to lift it. */
  private beat(): void {
    nativeSupervisors().windHeartbeat(this.greeting.heartbeat, LEASE_SECONDS);
    for (const run of this.runs.values()) {
      if (!run.lifted) continue;
      run.regainTrust(this.watchCommand);
      this.parts.enforcer.invalidate(run.id);
    }
  }

  private track(identity: RunIdentity, connection: number): void {
    const link = new SupervisorLink(connection, {
      started: (pid) => {
        if (identity.adopted) return;
        this.parts.trees.add(identity.supervisorPid, pid, identity.runDirectory);
        this.parts.events.started(identity.id, pid);
      },
      lifted: () => {
        run.lifted = true;
      },
      ended: (exit) => this.finish(run, exit ?? readExit(identity.runDirectory)),
    });
    const run = new Run(identity, link);
    this.runs.set(run.id, run);
    this.runsBySupervisor.set(run.supervisorPid, run);
  }

  private untrack(run: Run): void {
    this.runs.delete(run.id);
    this.runsBySupervisor.delete(run.supervisorPid);
    this.parts.trees.remove(run.supervisorPid);
    this.parts.enforcer.remove(run.id);
    if (!run.identity.adopted) reapSoon(run.supervisorPid);
  }

  private finish(run: Run, recorded: ProcessExit | null): void {
    const { runDirectory } = run.identity;
    const unstarted = (recorded === null || recorded.failure !== null) && revokeIfUnstarted(runDirectory);
    const start = recorded ? null : readStart(runDirectory);
    const cleanup = start && endLeftovers(runDirectory, start, this.parts.trees.pids(run.supervisorPid));
    this.untrack(run);

    const exit = { ...(recorded ?? unrecordedExit(null, SUPERVISOR_KILLED)), unstarted };
    this.jobCpuSeconds += run.unsampledSeconds(exit.cpuSeconds);
    exit.cpuSeconds = Math.max(exit.cpuSeconds, run.counters.cpuSeconds);
    exit.peakMemoryBytes = Math.max(exit.peakMemoryBytes, run.peakMemoryBytes);
    if (cleanup) void cleanup.then(() => this.emitEnded(run.id, exit));
    else this.emitEnded(run.id, exit);
  }

  private emitEnded(id: string, exit: ProcessExit): void {
    if (!this.closed) this.parts.events.ended(id, exit);
  }
}
