import { sumOf } from "../../model/statistics.js";
import type { Cgroup } from "../cpu/own-cgroup.js";
import type { ProcessDescription, ProcessSource } from "../outside/proc.js";
import type { KnownProcess } from "../outside/process-watch.js";
import type { ControlledJob, ProcessCounters } from "../processes.js";
import type { LoginLane } from "./orders.js";

const SMOOTHING_SECONDS = 0.5;
/** A process's lane is chosen afresh after watching it for this long. */
const WINDOW_SECONDS = 0.9;
/**
 * A process is busy if it uses this much of a core, keeps several threads ready to run, or is ready and never sleeps.
 */
const BUSY_CORES = 0.6;
const SEVERAL_THREADS = 1.5;
const FEWEST_SLEEPS = 2;
/** So is one, such as make, whose ended children come to this much of a core in two windows running. */
const BUSY_CHILDREN_CORES = 0.1;

/** A process that has lately used the CPU. */
interface LaneWindow {
  queuedTotalSeconds: number;
  windowStartSeconds: number;
  usedSeconds: number;
  queuedSeconds: number;
  /** As it was at the start of the window. */
  before: ProcessDescription;
  hadBusyChildren: boolean;
}

/** All that one user runs outside jobs, measured as one workload. */
export class Login implements ControlledJob {
  readonly lanes: Map<KnownProcess, LoginLane> = new Map();
  runnableThreads: number = 0;
  /** Null under systemd. */
  cgroup: Cgroup | null = null;
  occupiedAtSeconds: number;
  readonly supervisorPid: number = 0;
  readonly isExemptFromThrottling: boolean = false;
  private readonly active: Map<KnownProcess, LaneWindow> = new Map();
  private readonly usedNow: Map<KnownProcess, number> = new Map();
  private cpuSeconds: number = 0;
  private cpuWaitedSeconds: number = 0;
  private recentUsedSeconds: number = 0;
  private recentQueuedSeconds: number = 0;

  constructor(
    readonly id: string,
    readonly uid: number,
    private readonly source: ProcessSource,
    private measuredAtSeconds: number,
  ) {
    this.occupiedAtSeconds = measuredAtSeconds;
  }

  get counters(): ProcessCounters {
    const { cpuSeconds, cpuWaitedSeconds } = this;
    return { cpuSeconds, cpuWaitedSeconds, memoryBytes: sumOf(this.lanes.keys(), ({ facts }) => facts.memoryBytes) };
  }

  /** The kernel starts a process in its parent's lane. */
  add(process: KnownProcess): LoginLane {
    const lane = this.lanes.get(process) ?? (process.parent && this.lanes.get(process.parent)) ?? "prompt";
    this.lanes.set(process, lane);
    if (lane === "busy") this.charge(process, 0);
    return lane;
  }

  remove(process: KnownProcess): void {
    this.lanes.delete(process);
    this.active.delete(process);
  }

  charge(process: KnownProcess, cpuSeconds: number): void {
    this.usedNow.set(process, (this.usedNow.get(process) ?? 0) + cpuSeconds);
  }

  /** Adds up what the sweep has charged. Returns the processes that must change lanes. */
  measure(nowSeconds: number): KnownProcess[] {
    const elapsedSeconds = nowSeconds - this.measuredAtSeconds;
    this.measuredAtSeconds = nowSeconds;
    if (this.lanes.size > 0) this.occupiedAtSeconds = nowSeconds;
    const kept = Math.exp(-elapsedSeconds / SMOOTHING_SECONDS);
    this.recentUsedSeconds *= kept;
    this.recentQueuedSeconds *= kept;

    let usedSeconds = 0;
    let queuedSeconds = 0;
    let unobservedSeconds = 0;
    for (const [process, seconds] of this.usedNow) {
      usedSeconds += seconds;
      const queued = this.observe(process, seconds, nowSeconds);
      if (queued === null) unobservedSeconds += seconds;
      else queuedSeconds += queued;
    }
    this.usedNow.clear();
    this.recentUsedSeconds += usedSeconds - unobservedSeconds;
    this.recentQueuedSeconds += queuedSeconds;
    // The kernel forgets how long an ended process waited. Assume that it waited as the observed ones have lately.
    const waitRatio = this.recentUsedSeconds > 0 ? this.recentQueuedSeconds / this.recentUsedSeconds : 0;
    queuedSeconds += Math.min(unobservedSeconds * waitRatio, this.active.size * elapsedSeconds);

    this.cpuSeconds += usedSeconds;
    this.cpuWaitedSeconds += queuedSeconds;
    this.runnableThreads =
      (this.runnableThreads * SMOOTHING_SECONDS + usedSeconds + queuedSeconds) / (SMOOTHING_SECONDS + elapsedSeconds);
    return this.chooseLanes(nowSeconds);
  }

  /** Returns how long the process has waited since it was last read, or null if that is not known. */
  private observe(process: KnownProcess, usedSeconds: number, nowSeconds: number): number | null {
    const lane = this.lanes.get(process);
    if (!lane || (lane === "prompt" && nowSeconds >= process.busyUntilSeconds)) return null;
    const queuedTotalSeconds = this.source.queuedSeconds(process.pid, process.facts.threads);
    const activity = this.active.get(process);
    if (!activity) {
      const window = { windowStartSeconds: nowSeconds, usedSeconds: 0, queuedSeconds: 0 };
      this.active.set(process, { ...window, queuedTotalSeconds, before: process.facts, hadBusyChildren: false });
      return null;
    }
    // The total falls when a thread ends.
    const queuedSeconds = Math.max(0, queuedTotalSeconds - activity.queuedTotalSeconds);
    activity.queuedTotalSeconds = queuedTotalSeconds;
    activity.usedSeconds += usedSeconds;
    activity.queuedSeconds += queuedSeconds;
    return queuedSeconds;
  }

  private chooseLanes(nowSeconds: number): KnownProcess[] {
    const moved: KnownProcess[] = [];
    for (const [process, activity] of this.active) {
      const seconds = nowSeconds - activity.windowStartSeconds;
      if (seconds < WINDOW_SECONDS) continue;
      // The sweep's description can be a window old.
      const now = this.source.describe(process.pid) ?? process.facts;
      const hadBusyChildren = hasBusyChildren(activity, now, seconds);
      const lane = isBusy(activity, now, seconds) || (hadBusyChildren && activity.hadBusyChildren) ? "busy" : "prompt";
      if (lane !== this.lanes.get(process)) moved.push(process);
      this.lanes.set(process, lane);
      Object.assign(activity, {
        windowStartSeconds: nowSeconds,
        usedSeconds: 0,
        queuedSeconds: 0,
        before: now,
        hadBusyChildren,
      });
      if (lane === "prompt" && nowSeconds >= process.busyUntilSeconds) this.active.delete(process);
    }
    return moved;
  }
}

/** Children that live for less than a window can be kept apart only by being born in the busy lane. */
function hasBusyChildren({ before }: LaneWindow, now: ProcessDescription, seconds: number): boolean {
  return now.reapedSeconds - before.reapedSeconds >= BUSY_CHILDREN_CORES * seconds;
}

function isBusy({ before, usedSeconds, queuedSeconds }: LaneWindow, now: ProcessDescription, seconds: number): boolean {
  if (usedSeconds >= BUSY_CORES * seconds || usedSeconds + queuedSeconds >= SEVERAL_THREADS * seconds) return true;
  // The kernel adds to a wait only when it ends, so a loop that is starved shows only in its state. A light process
  // that is starved is ready nearly all the time too, but it still sleeps.
  return now.isReady && now.sleeps - before.sleeps < FEWEST_SLEEPS;
}
