import { closeSync } from "node:fs";
import type { FixedScope } from "../../model/job.js";
import { Backlog } from "../backlog.js";
import { LEASE_SECONDS, type RunCgroups } from "../cpu/enforcer.js";
import { type JobTrees, MEASURED_COLUMNS } from "../cpu/native.js";
import { packagePath } from "../install.js";
import type { AttachedStreams, ProcessExit, ProcessLaunch } from "../processes.js";
import type { DriverUsage, Recovery, RunDriver, RunEvents } from "./driver.js";
import { encodeLaunch, watchedMemoryBytes } from "./launch.js";
import { endLeftovers } from "./leftovers.js";
import { type Greeting, nativeSupervisors } from "./native.js";
import { type RunIdentity, SupervisedRun } from "./run.js";
import { bootId, permitStart, readExit, readStart, revokeIfUnstarted, unrecordedExit } from "./run-files.js";
import { attachedStreams, reapSoon, SupervisorLink } from "./supervisor-link.js";

const SUPERVISOR = packagePath("build/Release/fairwarp-supervisor");
const SUPERVISOR_KILLED = "The job's supervisor was killed, so the job was ended and its exit status is unknown.";
const SUPERVISOR_DIED = `The supervisor ${SUPERVISOR} died before it could start the job.`;
const MACHINE_RESTARTED = "The machine went down while the job was running.";

/** Runs each job as the descendants of a supervisor that outlives the daemon. */
export class SupervisorDriver implements RunDriver<SupervisedRun> {
  private readonly runsBySupervisor = new Map<number, SupervisedRun>();
  /** The runs whose supervisors missed our heartbeat and lifted their limits. The next heartbeat sets those again. */
  private readonly lifted = new Map<SupervisedRun, RunEvents>();
  /** Supervisors' messages are handled in slices, since hundreds can arrive at once. */
  private readonly messages = new Backlog();
  private readonly watchCommand: string;
  private readonly greeting: Greeting;
  private totalCpuSeconds = 0;
  private measuredAtSeconds: number = performance.now() / 1000;

  /** With `throttlesBySignals`, a supervisor that fails open also undoes what the addon has done to its job. */
  constructor(
    private readonly trees: JobTrees,
    throttlesBySignals: boolean,
  ) {
    this.watchCommand = `watch ${Number(throttlesBySignals)}`;
    this.greeting = { text: `${this.watchCommand}\n`, heartbeat: nativeSupervisors().createHeartbeat() };
  }

  start(
    launch: ProcessLaunch,
    placement: RunCgroups,
    events: RunEvents,
  ): { handle: SupervisedRun; streams: AttachedStreams | null } {
    const { id, runDirectory, attached } = launch;
    const encoded = encodeLaunch(launch, placement);
    permitStart(runDirectory);
    const spawned = nativeSupervisors().spawnSupervisor(SUPERVISOR, runDirectory, encoded, attached, this.greeting);
    const watched = watchedMemoryBytes(launch, placement);
    const identity = { id, runDirectory, supervisorPid: spawned.pid, adopted: false, watchedMemoryBytes: watched };
    const handle = this.track(identity, spawned.connection, events);
    return { handle, streams: attached ? attachedStreams(spawned.streams) : null };
  }

  recover(id: string, runDirectory: string, events: RunEvents): Recovery<SupervisedRun> {
    if (revokeIfUnstarted(runDirectory)) return { state: "unstarted" };
    const start = readStart(runDirectory);
    // The exit file is read again after the attempt to connect, since the job may end in between.
    const connection =
      start && !readExit(runDirectory) ? nativeSupervisors().connectSupervisor(runDirectory, this.greeting) : null;
    if (start && connection !== null) {
      const { pid, cgroup, supervisorPid, watchedMemoryBytes } = start;
      const handle = this.track(
        { id, runDirectory, supervisorPid, adopted: true, watchedMemoryBytes },
        connection,
        events,
      );
      this.trees.add(supervisorPid, pid, runDirectory);
      return { state: "running", pid, cgroup, handle };
    }
    const exit = readExit(runDirectory);
    if (exit) return { state: "ended", exit };
    if (start) void endLeftovers(runDirectory, start, []);
    const failure = start?.bootId === bootId() ? SUPERVISOR_KILLED : MACHINE_RESTARTED;
    return { state: "ended", exit: unrecordedExit(null, failure) };
  }

  signal(run: SupervisedRun, signal: NodeJS.Signals, scope: FixedScope): void {
    run.signal(signal, scope);
  }

  note(run: SupervisedRun, sentence: string): void {
    run.note(sentence);
  }

  terminate(run: SupervisedRun, signal: NodeJS.Signals, graceSeconds: number): void {
    this.trees.release(run.supervisorPid);
    run.terminate(signal, graceSeconds);
  }

  freeze(run: SupervisedRun, frozen: boolean): void {
    this.beat();
    if (frozen) this.trees.release(run.supervisorPid);
    run.setPaused(frozen);
  }

  pids(run: SupervisedRun): number[] {
    return this.trees.pids(run.supervisorPid);
  }

  usage(throttledSeconds: (run: SupervisedRun) => number): DriverUsage {
    const rows = this.trees.measure();
    const nowSeconds = performance.now() / 1000;
    const elapsedSeconds = nowSeconds - this.measuredAtSeconds;
    this.measuredAtSeconds = nowSeconds;
    for (let at = 0; at < rows.length; at += MEASURED_COLUMNS) {
      const run = this.runsBySupervisor.get(rows[at]!)!;
      const totals = { cpuSeconds: rows[at + 1]!, cpuWaitedSeconds: rows[at + 2]!, memoryBytes: rows[at + 3]! };
      this.totalCpuSeconds += run.record(totals, throttledSeconds(run), elapsedSeconds);
    }
    const runs: DriverUsage["runs"] = new Map();
    for (const run of this.runsBySupervisor.values()) {
      runs.set(run.id, run.counters);
      if (run.takeCheckIfDue(nowSeconds * 1000)) this.messages.addForSpareTime(() => run.checkSupervisor());
    }
    return { runs, totalCpuSeconds: this.totalCpuSeconds };
  }

  /** Comes before any limit or pause, so that none is ever in force without a supervisor ready to lift it. */
  beat(): void {
    nativeSupervisors().windHeartbeat(this.greeting.heartbeat, LEASE_SECONDS);
    for (const [run, events] of this.lifted) {
      run.resumeWatching(this.watchCommand);
      events.limitsLost();
    }
    this.lifted.clear();
  }

  close(): void {
    this.messages.clear();
    this.trees.close();
    for (const run of this.runsBySupervisor.values()) {
      run.link.close();
      this.untrack(run);
    }
    closeSync(this.greeting.heartbeat);
  }

  private track(identity: RunIdentity, connection: number, events: RunEvents): SupervisedRun {
    const { supervisorPid, runDirectory, adopted } = identity;
    const link = new SupervisorLink(connection, supervisorPid, {
      started: (pid) =>
        this.messages.add(() => {
          if (adopted) return;
          run.hasBegun = true;
          this.trees.add(supervisorPid, pid, runDirectory);
          events.started(pid);
        }),
      measured: (memoryBytes) => run.memory.report(memoryBytes),
      lifted: () => this.lifted.set(run, events),
      ended: (exit) => this.messages.add(() => events.ended(this.finish(run, exit ?? readExit(runDirectory)))),
    });
    const run = new SupervisedRun(identity, link);
    this.runsBySupervisor.set(supervisorPid, run);
    return run;
  }

  private untrack(run: SupervisedRun): void {
    this.runsBySupervisor.delete(run.supervisorPid);
    this.lifted.delete(run);
    this.trees.remove(run.supervisorPid);
    if (!run.identity.adopted) reapSoon(run.supervisorPid);
  }

  private finish(run: SupervisedRun, recorded: ProcessExit | null): ProcessExit | Promise<ProcessExit> {
    const { runDirectory } = run.identity;
    // A run that was seen to begin has begun, even if its folder has been removed since.
    const unstarted =
      !run.hasBegun && (recorded === null || recorded.failure !== null) && revokeIfUnstarted(runDirectory);
    const start = recorded ? null : readStart(runDirectory);
    const cleanup = start && endLeftovers(runDirectory, start, this.pids(run));
    this.untrack(run);

    const exit = { ...(recorded ?? unrecordedExit(null, unstarted ? SUPERVISOR_DIED : SUPERVISOR_KILLED)), unstarted };
    this.totalCpuSeconds += run.unsampledSeconds(exit.cpuSeconds);
    exit.cpuSeconds = Math.max(exit.cpuSeconds, run.counters.cpuSeconds);
    exit.peakMemoryBytes = Math.max(exit.peakMemoryBytes, run.memory.peakBytes);
    return cleanup ? cleanup.then(() => exit) : exit;
  }
}
