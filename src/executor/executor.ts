import type { EventEmitter } from "node:events";
import type { ControlReport, JobTerms } from "../control/report.js";
import type { HookRequest } from "../host/hooks.js";
import type { RunAdoption, RunOutcome } from "../host/job-host.js";
import type { OutsideReport } from "../host/outside/outside-work.js";
import type { AttachedStreams, ProcessLaunch } from "../host/processes.js";
import type { GpuDevice, GpuStatus, JobGpuDetail } from "../model/gpu.js";
import type { JobUsage, SignalScope } from "../model/job.js";
import type { PolicySettings } from "../model/lab.js";
import type { PerResource } from "../model/resources.js";

/** What stays true of the machine for as long as the executor is open. */
export interface MachineFacts {
  simulated: boolean;
  cores: number;
  capacity: PerResource;
  mechanism: string;
  mechanismReason: string;
  gpus: readonly GpuDevice[];
  gpuProblem: string | null;
  policyNames: string[];
}

export interface ExecutorReport {
  control: ControlReport;
  /** The time since the report before. Steps that a busy reader has missed are included. */
  elapsedSeconds: number;
  /** How late each control period has begun since the report before. */
  slipsSeconds: number[];
  /** Each run's totals, paused runs included. A run's entry goes when it ends. */
  usage: ReadonlyMap<string, JobUsage>;
  gpus: GpuStatus[];
  /** Up to a second old. A run that is younger than that may have no entry. */
  gpuDetails: ReadonlyMap<string, JobGpuDetail>;
  /** On how many GPUs each login has a process. */
  loginGpus: ReadonlyMap<string, number>;
}

/** `reservation` is null unless it is in force. The executor divides its cores among the runs inside it. */
export type RunTerms = Omit<JobTerms, "reserved"> & {
  reservation: { id: string; cores: number } | null;
  /** The most cores that all the runs of its user may use together. */
  userCores?: number | null;
  /** A level of fair share above its user, with the same kind of limit. */
  project?: { account: string; weight: number; cores: number | null } | null;
};

export interface ExecutorEvents {
  /** The streams of a launch that is `attached`. They come before `started`, and the listener must close them. */
  attached: [id: string, streams: AttachedStreams];
  started: [id: string, pid: number];
  ended: [id: string, outcome: RunOutcome];
  overGpuMemory: [id: string, usedBytes: number, fatal: boolean];
  report: [report: ExecutorReport];
  /** Comes about once a second, and none is ever dropped. */
  outside: [report: OutsideReport];
  /** With `--govern`: an ordinary user who has no login is running something outside jobs. */
  userArrived: [uid: number];
  loginProblem: [message: string];
  policyFault: [message: string];
  /** The executor has stopped for good. Its jobs run on, with no limits. */
  failed: [error: Error];
}

/**
 * Runs jobs on this machine and shares the machine among them. Commands for one run take effect in order, and those
 * for a run that has ended are ignored. No event is emitted from within a command.
 */
export interface Executor extends EventEmitter<ExecutorEvents> {
  readonly facts: MachineFacts;
  readonly latest: ExecutorReport | null;
  readonly policy: PolicySettings;
  /** Never throws. A failure comes as `ended`, with `exit.failure`, and `exit.unstarted` if the machine is at fault. */
  start(launch: ProcessLaunch, hooks: HookRequest, terms: RunTerms): void;
  /** Takes over a run from an earlier daemon. It resolves before any event of that run. */
  recover(hooks: HookRequest, terms: RunTerms): Promise<RunAdoption>;
  /**
   * Makes one run of all that the user runs outside jobs, whose totals carry on from `earlier`.
   * It has no `started`, and ends a while after its last process.
   */
  govern(owner: { uid: number; gid: number }, terms: RunTerms, earlier: JobUsage): void;
  /** Ends a login at once. Its processes run on, as outside load. */
  endLogin(id: string): void;
  /** The users and @groups whose login shells get the hook. Every user outside jobs then arrives afresh. */
  setGoverned(names: readonly string[]): void;
  setTerms(terms: RunTerms): void;
  setPaused(id: string, paused: boolean): void;
  /** Moves the run's GPU memory to the host, or lets it come back. A paused run is woken while it copies. */
  setGpuSwapped(id: string, away: boolean): void;
  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void;
  /** Adds a line to the run's standard error. */
  note(id: string, sentence: string): void;
  /**
   * Adds the note to the run's standard error, sends `signal`, and KILL after the grace.
   * It wakes a paused run, which cannot be paused again.
   */
  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void;
  /** Throws an InputError for an unknown name. */
  setPolicy(policy: PolicySettings): void;
  /** Lifts all limits and lets go of the runs. One that has yet to begin is left for `recover` to find unstarted. */
  close(): Promise<void>;
}
