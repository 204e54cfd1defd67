/** A set of tasks that `srun` is about to start inside a run. */
export interface StepRequest {
  name: string;
  tasks: number;
  cpus: number;
  /** How many of the job's GPUs it wants to itself. Without a number it sees them all. */
  gpus?: number;
  /** Of the `srun` whose children the tasks are. */
  pid: number;
  /** It neither waits for the job's cores nor keeps them from other steps. */
  overlaps: boolean;
}

export interface StepOutcome {
  /** The highest of its tasks', with 128 + the signal for one that was killed. */
  exitCode: number;
  signal: number | null;
  cpuSeconds: number;
  /** The peak of its largest task, without that task's children. */
  memoryBytes: number;
}

export interface JobStep extends StepRequest, Omit<StepOutcome, "exitCode"> {
  /** Counts from 0 in each run. */
  number: number;
  /** Which of the job's GPUs it was given, counting from 0. */
  gpuPositions?: number[];
  exitCode: number | null;
  startedAt: string;
  /** Also null if its run ended before its `srun` could report. */
  endedAt: string | null;
}
