import type { FixedScope } from "../../model/job.js";
import type { RunCgroups } from "../cpu/enforcer.js";
import type { Cgroup } from "../cpu/own-cgroup.js";
import type {
  Adoption,
  AttachedStreams,
  ControlledJob,
  ProcessCounters,
  ProcessExit,
  ProcessLaunch,
} from "../processes.js";

export interface RunEvents {
  started(pid: number): void;
  /** The heartbeat had run out and the run's limits were lifted, so they must be set afresh. */
  limitsLost(): void;
  /** Comes once and last. The run has stopped running, and `exit` resolves once nothing is left of it. */
  ended(exit: ProcessExit | Promise<ProcessExit>): void;
}

export type Recovery<Handle> =
  Exclude<Adoption, { state: "running" }> | { state: "running"; pid: number; cgroup: Cgroup | null; handle: Handle };

/**
 * A way of running a job's processes. It knows nothing of shares or of other jobs. The caller may read only a
 * handle's `ControlledJob` fields. A run can be recovered from its folder alone.
 */
export interface RunDriver<Handle extends ControlledJob = ControlledJob> {
  /** Throws if nothing was started. No event is called before it returns. */
  start(
    launch: ProcessLaunch,
    placement: RunCgroups,
    events: RunEvents,
  ): { handle: Handle; streams: AttachedStreams | null };
  /** After "unstarted" that run can never begin. */
  recover(id: string, runDirectory: string, events: RunEvents): Recovery<Handle>;
  signal(handle: Handle, signal: NodeJS.Signals, scope: FixedScope): void;
  note(handle: Handle, sentence: string): void;
  terminate(handle: Handle, signal: NodeJS.Signals, graceSeconds: number): void;
  freeze(handle: Handle, frozen: boolean): void;
  pids(handle: Handle): number[];
  /** Samples all runs at once. `throttledSeconds` is how long a ceiling has held one back since the last call. */
  usage(throttledSeconds: (handle: Handle) => number): DriverUsage;
  /** The heartbeat. Two seconds after the last, every limit and pause is lifted. */
  beat(): void;
  /** Lets go of the runs, which carry on. No event follows. */
  close(): void;
}

export interface DriverUsage {
  /** By job id. */
  runs: Map<string, ProcessCounters>;
  /** What all runs have used since the driver was opened, ended ones included. */
  totalCpuSeconds: number;
}
