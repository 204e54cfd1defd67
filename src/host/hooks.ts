import type { JobControl, UnitKind } from "../control/host.js";
import type { GpuDevice, GpuNames, GpuStatus, JobGpuDetail } from "../model/gpu.js";
import type { PerResource } from "../model/resources.js";

/** Reads a variable that the job already has. */
export type VariableReader = (name: string) => string | undefined;

/** "optional" is a job with no GPU flags, which is shown a GPU but does not hold it until it uses it. */
export type GpuClaim = "optional" | "shared" | "exclusive";

export interface HookRequest {
  id: string;
  /** The run's folder. The job's owner can pass through it but not list or change it. */
  runDirectory: string;
  owner: { uid: number; gid: number } | null;
  /** The GPUs that the job may see, in the order that it sees them. */
  gpuUuids: string[];
  /** "shared" by default. */
  gpuClaim?: GpuClaim;
  /** "uuid" by default. */
  gpuNames?: GpuNames;
  /** The cap on each of those GPUs. */
  gpuMemoryBytes: number | null;
  frames: boolean;
  /** Leaves CUPTI free for a profiler. The job is then unmetered. */
  profiling: boolean;
  /** Admission has set nothing aside for a login, so its GPU memory counts as held outside. */
  isLogin?: boolean;
  /** For an adopted run, which has no hook: the GPU time that it has been charged so far. */
  adopted?: { earlierGpuSeconds: number };
}

/** The parts of `JobCounters` that come from inside the job. */
export interface HookCounters {
  gpuSeconds: PerResource;
  gpuWaitedSeconds: PerResource;
  spinSeconds: number;
  units: number;
  unitKind: UnitKind | null;
  sleptSeconds: number;
  takesLongTurns?: boolean;
  gpuMemoryBytes: number;
  /** GPU memory that has been copied to the host, at the daemon's wish. */
  swappedBytes?: number;
}

/** A process on one GPU, by the driver's latest sample. */
export interface GpuProcess {
  pid: number;
  /** False while the driver's process ids seem to be another namespace's. */
  isPidOurs: boolean;
  gpu: number;
  memoryBytes: number;
  /** The fraction of the time that it had a kernel running, or 0 where the driver will not say. */
  load: number;
}

export interface HookEvents {
  /** The watchdog saw the job over its GPU memory cap: first as a warning, and then `fatal` if it stayed too far over. */
  overGpuMemory(id: string, usedBytes: number, fatal: boolean): void;
}

/** The GPUs, and the channel to the libraries loaded into each job. It also works on a machine with no GPU. */
export interface Hooks {
  readonly gpus: readonly GpuDevice[];
  /** Why there are no GPUs or they cannot be metered, with the remedy; null when all is well. */
  readonly gpuProblem: string | null;
  /**
   * Makes the job's channel. Returns the variables to set.
   * Throws a RefusedError if a hook that was asked for has not been built.
   */
  prepare(request: HookRequest, variable: VariableReader): Record<string, string>;
  /** Takes over the channel of a run that an earlier daemon prepared. Totals carry on. */
  adopt(request: HookRequest): void;
  /** Lets go of a job that has ended, and returns its final totals. */
  release(id: string): HookCounters;
  measure(pidsOf: (id: string) => number[]): {
    outsideGpuSeconds: PerResource;
    jobs: ReadonlyMap<string, HookCounters>;
  };
  /** Reads the GPU keys of weights and ceilings, and the pacing by unit. Also the heartbeat. */
  enforce(controls: ReadonlyMap<string, JobControl>): void;
  /** Has the job move its GPU memory to the host, or lets it bring that back. `detail` says how far it has got. */
  setGpuSwapped(id: string, away: boolean): void;
  gpuStatus(): GpuStatus[];
  gpuProcesses(): readonly GpuProcess[];
  detail(id: string): JobGpuDetail;
  close(): void;
}
