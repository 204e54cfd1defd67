// What can happen to a job, and what `transition` can ask to be done about it.
import type { JobGpuDetail } from "../model/gpu.js";
import type { JobChanges, JobUsage, SignalScope } from "../model/job.js";
import type { MissedStep, StepOutcome, StepRequest } from "../model/steps.js";
import type { Preemption } from "../schedule/plan.js";
import type { Reason } from "./reasons.js";
import type { Fate, Filing, Gang, JobRecord, Part, PoolPlace } from "./record.js";

/** A time on both clocks. The monotonic one means the same to the next daemon, but nothing on another machine. */
export interface Moment {
  wallMs: number;
  uptimeMs: number;
}

/** How a run's processes ended. */
export interface Exit {
  /** Null if nobody saw it. */
  exitCode: number | null;
  signal: string | null;
  /** Why the program could not be started, or why its status is unknown. */
  failure: string | null;
  memoryKill: "own-limit" | "machine" | null;
  endedAtMs: number;
}

/** What people do to jobs. It is plain data, so that it can be sent to the machine that has the job. */
export type JobAction =
  | { kind: "cancel"; by: string; force: boolean }
  /** A job that has not started is held in the queue instead. */
  | { kind: "pause"; by: string }
  | { kind: "resume" }
  /** With `warn`, a job that has a warning signal gets that in place of TERM. */
  | { kind: "requeue"; by: string; hold: boolean; warn: boolean }
  | { kind: "step-start"; step: StepRequest }
  | { kind: "step-end"; number: number; outcome: StepOutcome }
  | { kind: "change"; changes: JobChanges }
  | { kind: "signal"; signal: NodeJS.Signals; scope: SignalScope }
  /** A signal from the terminal of `run`. It cancels a job that has not started. */
  | { kind: "interrupt"; signal: NodeJS.Signals };

/** What the daemon decides. */
export type QueueEvent =
  | { kind: "start"; node: string; gpuUuids: string[]; nodeHasGpus?: boolean; hasProlog?: boolean }
  | { kind: "prolog-done" }
  /** The run has been found in a backup, and nothing is known of its end. */
  | { kind: "restored" }
  | { kind: "preempt"; preemption: Preemption }
  | { kind: "unsuspend" }
  /** Names a machine on which a part of the job is suspended, or says that there is none. */
  | { kind: "stall"; machine: string | null }
  /** The gang that this part belongs to is gone. */
  | { kind: "part-released" }
  /** Ends a queued job at once, and tells a placed one to go. */
  | { kind: "end"; fate: Fate; reason: Reason; graceSeconds?: number };

/** What the host reports of a run. */
export type RunEvent =
  | { kind: "executed"; pid: number }
  /** A new daemon has found the run still going. */
  | { kind: "taken-over"; pid: number }
  /** The run's totals so far. */
  | { kind: "measured"; usage: JobUsage }
  | { kind: "over-gpu-memory"; usedBytes: number; fatal: boolean }
  /** All that the run has reported while no daemon was there, including what an earlier event has brought. */
  | { kind: "steps-missed"; steps: readonly MissedStep[] }
  | { kind: "waited-for-gpu" }
  | { kind: "holds-memory"; bytes: number }
  | { kind: "holds-gpu-memory"; bytes: number }
  | { kind: "idle"; quietSeconds: number }
  | { kind: "busy" }
  | { kind: "exited"; exit: Exit; usage: JobUsage; gpu: JobGpuDetail | null }
  /** Nothing of the job's was touched, so this attempt does not count as a run. */
  | { kind: "never-began" };

/** What a pool's machines decide about a job. */
export type PoolEvent =
  /** A job that this machine had before it joined has been shown to the pool. */
  | { kind: "shared"; place: PoolPlace }
  /** It is being written to etcd. */
  | ({ kind: "filed"; version: number } & Filing)
  | { kind: "passed-on"; group: number }
  | { kind: "offered"; machine: string; gpuUuids: string[]; gang?: Gang }
  | { kind: "declined" }
  | { kind: "claimed"; home: string; gang?: Gang }
  /** This machine's copy of the job becomes a part of it, or a mere copy again. */
  | { kind: "part-taken"; part: Pick<Part, "key" | "rank" | "address" | "port"> }
  | { kind: "part-committed"; owner: string | null }
  | { kind: "part-dropped" }
  | { kind: "handed-back"; group: number; offeredTo: string | null }
  | { kind: "owner-silent"; machine: string }
  /** The machine on which it was presumed lost has been removed from the pool. */
  | { kind: "owner-forgotten" }
  /** It is cancelled in one machine's copy, since etcd is out of reach. */
  | { kind: "cancelled-offline"; by: string }
  /** Its owner finds that the pool gives it a job of which its own database knows nothing newer. */
  | { kind: "reclaimed"; canStart: boolean }
  /** It is gone from etcd, and no machine knows how it ended. */
  | { kind: "vanished" }
  /** Something is done to a job that no machine answers for, by whichever machine was asked. */
  | { kind: "unowned"; event: JobAction | Extract<QueueEvent, { kind: "end" }> };

export type JobEvent = JobAction | QueueEvent | RunEvent | PoolEvent;

export type Effect =
  /** The new record must be on disk first. A crash then finds a run that never began, and not a job to run twice. */
  | { kind: "launch" }
  /** Tells the job's owner in its output, and the operator in the daemon's log. */
  | { kind: "note"; text: string }
  | { kind: "freeze"; frozen: boolean }
  | { kind: "signal"; signal: NodeJS.Signals; scope: SignalScope }
  /** Sends the signal, and KILL after the grace. */
  | { kind: "terminate"; signal: NodeJS.Signals; graceSeconds: number; note?: string }
  /** For the stretch since the last charge. `heldSeconds` counts pauses too, and the memory is what it holds now. */
  | ({ kind: "charge"; runSeconds: number; heldSeconds: number } & JobUsage)
  | { kind: "discard-folder"; attempt: number };

export interface Transition<Next extends JobRecord = JobRecord> {
  /** The very same object if the event changed nothing. */
  job: Next;
  effects: Effect[];
}
