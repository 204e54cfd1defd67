import { constants } from "node:os";
import type { FixedScope } from "../../model/job.js";
import { printable } from "../../model/text.js";
import type { ControlledJob, ProcessCounters } from "../processes.js";
import { MemoryGauge } from "./memory-gauge.js";
import type { SupervisorLink } from "./supervisor-link.js";

/** A job that is told to end gets this long unthrottled, so that it can act on the signal however low its weight. */
const UNTHROTTLED_AFTER_TERM_MS = 1000;
/** A supervisor gets CONT this often. If a pause or a kill is this late, the daemon signals the job itself. */
const CHECK_GAP_MS = 1000;
const SMOOTHING_SECONDS = 0.25;

export interface RunIdentity {
  id: string;
  runDirectory: string;
  supervisorPid: number;
  /**
   * Started by an earlier daemon, so its supervisor is not our child and its first sample includes all its earlier use.
   */
  adopted: boolean;
  watchedMemoryBytes: number;
}

/** One running job: what has been measured of it, and what its supervisor has been told. */
export class SupervisedRun implements ControlledJob {
  readonly id: string;
  readonly supervisorPid: number;
  counters: ProcessCounters = { cpuSeconds: 0, cpuWaitedSeconds: 0, memoryBytes: 0 };
  readonly memory: MemoryGauge;
  runnableThreads = 1;
  hasBegun: boolean;
  private paused = false;
  private pausedAtMs = 0;
  private ranWhilePaused = false;
  private killDueAtMs = Number.POSITIVE_INFINITY;
  private checkDueAtMs: number = performance.now() + CHECK_GAP_MS;
  private terminatedAtMs: number | null = null;
  private sampled = false;
  private queuedSeconds = 0;

  constructor(
    readonly identity: RunIdentity,
    readonly link: SupervisorLink,
  ) {
    this.id = identity.id;
    this.memory = new MemoryGauge(identity.watchedMemoryBytes, identity.adopted);
    this.hasBegun = identity.adopted;
    this.supervisorPid = identity.supervisorPid;
  }

  get isExemptFromThrottling(): boolean {
    return (
      this.paused ||
      (this.terminatedAtMs !== null && performance.now() < this.terminatedAtMs + UNTHROTTLED_AFTER_TERM_MS)
    );
  }

  /** Takes the addon's totals, and returns the CPU time used since the last sample. */
  record(totals: ProcessCounters, throttledSeconds: number, elapsedSeconds: number): number {
    const usedSeconds = totals.cpuSeconds - this.counters.cpuSeconds;
    // Older kernels count throttled time as time in the run queue, and newer ones do not.
    const waitedSeconds = Math.max(totals.cpuWaitedSeconds - this.queuedSeconds, throttledSeconds);
    this.queuedSeconds = totals.cpuWaitedSeconds;
    if (this.memory.sample(totals.memoryBytes, usedSeconds > 0, performance.now())) this.link.send("check-memory");
    this.counters = {
      cpuSeconds: totals.cpuSeconds,
      cpuWaitedSeconds: this.counters.cpuWaitedSeconds + waitedSeconds,
      memoryBytes: this.memory.bytes,
    };

    // Without a freezer, a pause can miss a process, such as one that its shell continues later.
    if (this.paused && usedSeconds > 0) {
      this.link.send("pause");
      this.ranWhilePaused = performance.now() > this.pausedAtMs + CHECK_GAP_MS;
    }

    const includesEarlierUse = this.identity.adopted && !this.sampled;
    this.sampled = true;
    if (includesEarlierUse) return 0;
    this.runnableThreads =
      (this.runnableThreads * SMOOTHING_SECONDS + usedSeconds + waitedSeconds) / (SMOOTHING_SECONDS + elapsedSeconds);
    return usedSeconds;
  }

  /** CPU time that no sample has seen, given the final total. */
  unsampledSeconds(finalCpuSeconds: number): number {
    return this.identity.adopted && !this.sampled ? 0 : Math.max(0, finalCpuSeconds - this.counters.cpuSeconds);
  }

  signal(signal: NodeJS.Signals, scope: FixedScope): void {
    this.link.send(`signal-${scope} ${constants.signals[signal]}`);
  }

  note(sentence: string): void {
    // A line break would begin another command.
    this.link.send(`note ${printable(sentence)}`);
  }

  terminate(signal: NodeJS.Signals, graceSeconds: number): void {
    this.paused = false;
    this.terminatedAtMs = performance.now();
    this.killDueAtMs = Math.min(this.killDueAtMs, this.terminatedAtMs + graceSeconds * 1000);
    const graceMs = Math.min(Math.ceil(graceSeconds * 1000), Number.MAX_SAFE_INTEGER);
    this.link.send(`terminate ${constants.signals[signal]} ${graceMs}`);
  }

  setPaused(paused: boolean): void {
    this.paused = paused && this.terminatedAtMs === null;
    this.pausedAtMs = performance.now();
    this.ranWhilePaused = false;
    this.link.send(this.paused ? "pause" : "resume");
  }

  takeCheckIfDue(nowMs: number): boolean {
    if (nowMs < this.checkDueAtMs) return false;
    this.checkDueAtMs = nowMs + CHECK_GAP_MS;
    return true;
  }

  /** Keeps a job from escaping its end or its pause by stopping its supervisor. */
  checkSupervisor(): void {
    if (performance.now() > this.killDueAtMs + CHECK_GAP_MS) this.link.bypass("SIGKILL");
    // A program under a debugger may defy a pause too, but SIGSTOP would derail the debugger.
    if (this.paused && this.ranWhilePaused && this.link.isStopped()) {
      // The supervisor is told first, so that it will continue the job if the daemon dies.
      this.link.send("pause");
      this.link.send("bypassed");
      this.link.bypass("SIGSTOP");
    }
    this.ranWhilePaused = false;
    this.link.wake();
  }

  resumeWatching(watchCommand: string): void {
    this.link.send(watchCommand);
    if (this.paused) this.link.send("pause");
  }
}
