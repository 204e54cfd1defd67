import type { Readable, Writable } from "node:stream";
import type { AdoptedProcess, SignalScope } from "../model/job.js";
import type { Inheritance } from "../model/resource-limits.js";
import type { WindowSize } from "../model/window.js";
import type { Cgroup } from "./cpu/own-cgroup.js";

export type CpuControlChoice = "auto" | "cgroup" | "signals";
export type CpuMechanism = "cgroup-v2" | "cgroup-v1" | "signals";

export interface ControlledJob {
  readonly id: string;
  readonly supervisorPid: number;
  /** How many of its threads have lately been running or waiting to. */
  readonly runnableThreads: number;
  /** True while its supervisor needs it left alone: when it is paused, or has just been told to end. */
  readonly isExemptFromThrottling: boolean;
}

/** Without limits or a nice value, the job has the daemon's. Root grants whatever they say. */
export interface ProcessLaunch extends Inheritance {
  id: string;
  /** A new folder for this run, writable only by the daemon. It holds all that adoption needs. */
  runDirectory: string;
  /** Bytes, because arguments, paths and variables need not be UTF-8. The program is looked up in the job's PATH. */
  command: Buffer[];
  environment: Buffer[];
  cwd: Buffer;
  umask: number;
  /** Null runs the job as the daemon's own user. */
  owner: { uid: number; gid: number } | null;
  /** Appended to, so that it carries on over restarts. Both streams go here unless redirected. */
  logDirectory: string;
  logLimitBytes: number;
  /** Files opened as the owner, relative to `cwd`. Equal paths share one descriptor. */
  stdoutPath: string | null;
  stderrPath: string | null;
  appendOutput: boolean;
  /** Also connects the job's three streams to the caller, without loss for as long as the caller reads. */
  attached: boolean;
  stream?: StreamLaunch;
  memoryLimitBytes: number | null;
  /** A running process to take in with its descendants. No command is then run. */
  adopted?: AdoptedProcess;
  /** The container image to run the command in. `JobHost` sees to it. */
  image?: string;
}

/** Offers a run's input and output to clients (src/host/stream), beside its log. */
export interface StreamLaunch {
  /** Where its socket is made. The supervisor removes it, and may stay after the run until its client has caught up. */
  path: string;
  /** Null for pipes. */
  terminal: WindowSize | null;
  /** A client is on its way, so output is kept for it from the first byte. */
  awaitsClient: boolean;
}

export interface AttachedStreams {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
}

export interface ProcessExit {
  /** The job's own status, 128 + signal, 126 or 127 when it could not start, or null if its supervisor was killed. */
  exitCode: number | null;
  signal: string | null;
  /** Why the program could not be started, or why its status is unknown. */
  failure: string | null;
  /** The run was given up before anything of the job's was touched, so another is safe. */
  unstarted?: boolean;
  /** Whose memory ran out, if it was killed for that. The machine's can be told only with cgroup v2. */
  memoryKill: "own-limit" | "machine" | null;
  endedAtMs: number;
  cpuSeconds: number;
  peakMemoryBytes: number;
}

export type Adoption =
  { state: "running"; pid: number } | { state: "ended"; exit: ProcessExit } | { state: "unstarted" };

export interface ProcessCounters {
  cpuSeconds: number;
  /** As `JobCounters.waitedSeconds`. */
  cpuWaitedSeconds: number;
  /** What the memory limit counts. It may be a few seconds old. */
  memoryBytes: number;
}

export interface CpuControl {
  /** Null leaves the job as it would be without Fairwarp. */
  weight: number | null;
  ceilingCores: number | null;
}

export interface ProcessEvents {
  /** The program has been executed. */
  started(id: string, pid: number): void;
  /** The whole tree has gone and its output is on disk. Called once, also when the program could not start. */
  ended(id: string, exit: ProcessExit): void;
}

/** Jobs as process trees, each under a supervisor that outlives the daemon. No call blocks for long. */
export interface Processes {
  readonly mechanism: CpuMechanism;
  /** Why this mechanism and not a better one, in a sentence for `doctor`. */
  readonly mechanismReason: string;
  /** What affinity and quota leave us. */
  readonly cores: number;
  start(launch: ProcessLaunch): AttachedStreams | null;
  /** Takes over a run from an earlier daemon. After "unstarted" that run can never begin, so a new one is safe. */
  adopt(id: string, runDirectory: string): Adoption;
  signal(id: string, signal: NodeJS.Signals, scope: SignalScope): void;
  /** Adds the line "fairwarp: SENTENCE" to wherever the job's standard error goes. */
  note(id: string, sentence: string): void;
  /**
   * Adds the note, if there is one, sends the tree `signal`, and sends KILL after the grace, even if the daemon dies
   * meanwhile. Wakes a paused job.
   */
  terminate(id: string, signal: NodeJS.Signals, graceSeconds: number, note?: string): void;
  /** A paused job runs again if the daemon dies. */
  setPaused(id: string, paused: boolean): void;
  pidsOf(id: string): number[];
  supervisorPids(): Set<number>;
  /** The cgroup that the jobs' own are made in. Null without cgroups. */
  readonly jobsCgroupPath: string | null;
  /** How many of a job's threads have lately been running or waiting to. */
  runnableThreads(id: string): number | undefined;
  /** Makes an empty cgroup beside the jobs', which `enforce` weights with them. Null without cgroups. */
  placeLogin(id: string, uid: number): Cgroup | null;
  removeLogin(id: string): void;
  measure(): { outsideCpuSeconds: number; jobs: ReadonlyMap<string, ProcessCounters> };
  /** Also the heartbeat: two seconds after the last call, every limit and pause is lifted. */
  enforce(controls: ReadonlyMap<string, CpuControl>, logins?: readonly ControlledJob[]): void;
  /** Lifts all limits and lets go of the jobs, which run on. Removes whatever no running job needs. */
  close(): void;
}
