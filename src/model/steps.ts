/** A set of tasks that `srun` is about to start inside a run. */
export interface StepRequest {
  name: string;
  tasks: number;
  /** On each of its machines. */
  cpus: number;
  /** How many of the job's GPUs it wants to itself. Without a number it sees them all. */
  gpus?: number;
  /** Its machines, in a job that has several. */
  nodeList?: string[];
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

/** A step whose end no daemon was there to hear of. */
export interface MissedStep extends StepRequest, StepOutcome {
  startedAt: string;
  endedAt: string;
}

/** For a step whose `srun` has gone without a report. */
export const ABANDONED: StepOutcome = { exitCode: 137, signal: 9, cpuSeconds: 0, memoryBytes: 0 };

/** Tasks are dealt out in blocks, and the first machines take any that are left over. */
export function tasksByMachine(tasks: number, machines: number): number[] {
  return Array.from({ length: machines }, (_, at) => Math.floor(tasks / machines) + Number(at < tasks % machines));
}
