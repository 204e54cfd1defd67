// Why a job is as it is, kept as data. Only this file puts it into words.
import { describeGpuSwap, type GpuSwap, type GpuWait } from "../model/gpu.js";
import { projectOfAccount } from "../model/project.js";
import { plural, sentence } from "../model/text.js";
import { formatDuration, formatSize } from "../model/units.js";
import { describeNeverFits, describePreemption, describeWait } from "../schedule/explain.js";
import type { Preemption, WaitReason } from "../schedule/plan.js";
import type { Condition } from "../slurm/syntax.js";

/** Each kind is also the short code that scripts read as a job's `cause`, so a released one keeps its name. */
type Cause =
  | { kind: "exit-status"; exitCode: number }
  | { kind: "killed"; signal: string }
  | { kind: "start-failed"; failure: string }
  /** The limit is null where it was the machine that ran out. */
  | { kind: "out-of-memory"; limitBytes: number | null }
  | { kind: "out-of-gpu-memory"; usedBytes: number; limitBytes: number }
  | { kind: "account-memory-limit"; account: string; limitBytes: number; heldBytes: number; usedBytes: number }
  | { kind: "account-gpu-limit"; account: string; limit: number }
  | { kind: "idle"; quietSeconds: number }
  | { kind: "restored" }
  | { kind: "time-limit"; limitSeconds: number }
  /** In a pool it is unconfirmed until etcd has been told. */
  | { kind: "cancelled"; by: string; unconfirmed?: true }
  | { kind: "interrupted"; signal: string }
  | { kind: "client-gone" }
  | { kind: "client-lost" }
  | { kind: "paused"; by: string | null }
  | { kind: "requeued"; by: string }
  | { kind: "preempted"; preemption: Preemption }
  | { kind: "dependency-failed"; condition: Condition }
  | { kind: "reservation-over"; reservation: string }
  | { kind: "status-unknown"; failure: string | null }
  | { kind: "moved"; machine: string }
  | { kind: "machine-silent"; machine: string; requeued: boolean }
  /** With no machine, it needs more of them than are left. */
  | { kind: "machine-forgotten"; machine: string | null; hadStarted: boolean }
  /** Of a job on several machines. */
  | { kind: "part-failed"; machine: string; cause: Reason | null; isSilent: boolean }
  | { kind: "part-suspended"; machine: string }
  | { kind: "given-up" }
  | { kind: "run-forgotten" }
  | { kind: "left-pool" }
  | { kind: "login-ended" }
  | { kind: "adopted-ended" }
  /** Format 1 stored only the sentence. */
  | { kind: "recorded"; code: string; text: string };

export type Reason = Cause & { retry?: { number: number; of: number } };

/** Why a queued job is not yet offered to the planner. */
export type Hold =
  | { kind: "held" }
  | { kind: "begin"; at: string }
  | { kind: "client" }
  | { kind: "dependency"; condition: Condition; others: number }
  | { kind: "dependency"; namesake: string }
  | { kind: "dependency-failed"; condition: Condition }
  | { kind: "array-limit"; limit: number }
  | { kind: "etcd-restored"; machines: string[] }
  | Obstacle;

/** A fault of the machine's that keeps jobs from starting. It is no job's fault, so they wait. */
export type Obstacle =
  | { kind: "machine-fault"; fault: "database" }
  | { kind: "machine-fault"; fault: "home-gone"; home: string }
  | { kind: "machine-fault"; fault: "start"; failure: string };

/** Why a queued or suspended job is not running. A machine that is down looks to the planner like one that drains. */
export type Wait = Hold | WaitReason | { kind: "draining"; downMachine: string };

/** Why a running job has no GPU to work on. */
export type GpuLack =
  { kind: "no-gpu" } | ({ kind: "gpu-taken" } & GpuWait) | { kind: "gpu-swapped"; swap: GpuSwap; wait: Wait | null };

const START_FAILED = "It could not be started";

const NEEDED: Record<Condition["kind"], string> = {
  after: "start",
  afterany: "end",
  afterok: "complete",
  aftercorr: "complete",
  afternotok: "fail",
};

function holderOf(account: string): string {
  return projectOfAccount(account) === null ? "its user's" : "its project's";
}

export function describeIdleness(quietSeconds: number): string {
  return `It has been idle for ${formatDuration(quietSeconds)}. If it is no longer needed, cancel it to free what it holds.`;
}

export function codeOfReason(reason: Reason): string {
  if (reason.kind === "account-memory-limit") return "out-of-memory";
  return reason.kind === "recorded" ? reason.code : reason.kind;
}

/** Null where the exit status says it all. The reason for a failed start quotes the command, so it is private. */
export function describeReason(reason: Reason, mayBePrivate: boolean): string | null {
  const { retry } = reason;
  if (reason.kind === "exit-status" && !retry) return null;
  const cause = codeOfReason(reason) === "start-failed" && !mayBePrivate ? `${START_FAILED}.` : describeCause(reason);
  return retry && cause ? `${cause} Retry ${retry.number} of ${retry.of}.` : cause;
}

/** A line for the job's own output as it is told to go, unless its owner asked for that and so knows why. */
export function farewellNote(reason: Reason, owner: string): string | undefined {
  const isOwnDoing = reason.kind === "interrupted" || ("by" in reason && reason.by === owner);
  return isOwnDoing ? undefined : `The job is being ended. ${describeCause(reason) ?? ""}`.trim();
}

function describeCause(cause: Cause): string | null {
  switch (cause.kind) {
    case "exit-status":
      return `It exited with ${cause.exitCode}.`;
    case "killed":
      return `Killed by ${cause.signal}.`;
    case "start-failed":
      return `${START_FAILED}: ${cause.failure}`;
    case "out-of-memory":
      return cause.limitBytes === null
        ? "The machine ran out of memory, and the kernel killed it."
        : `It passed its memory limit of ${formatSize(cause.limitBytes)} (--mem).`;
    case "out-of-gpu-memory":
      return `It held ${formatSize(cause.usedBytes)} of GPU memory, over its limit of ${formatSize(cause.limitBytes)} (--gpu-memory).`;
    case "account-memory-limit":
      return (
        `It held ${formatSize(cause.usedBytes)} with no --mem, which took ${holderOf(cause.account)} jobs to ` +
        `${formatSize(cause.heldBytes)}, over their limit of ${formatSize(cause.limitBytes)} (--max-mem).`
      );
    case "account-gpu-limit":
      return `It began to use a GPU when ${holderOf(cause.account)} jobs had their limit of ${plural(cause.limit, "GPU")} already (--max-gpus). Submit it with --gpus 1 to wait for one.`;
    case "idle":
      return `It had been idle for ${formatDuration(cause.quietSeconds)}, and the site ends idle jobs (--idle-after).`;
    case "restored":
      return "It was running when the backup that this home was restored from was taken, so its end is unknown.";
    case "time-limit":
      return `It reached its time limit of ${formatDuration(cause.limitSeconds)}.`;
    case "cancelled":
      return `Cancelled by ${cause.by}.${cause.unconfirmed ? " The pool will be told once etcd can be reached." : ""}`;
    case "interrupted":
      return `Interrupted by ${cause.signal}.`;
    case "client-gone":
      return "Its `run` client went away.";
    case "client-lost":
      return "The daemon restarted, and its `run` client was lost.";
    case "paused":
      return `Paused by ${cause.by ?? "its user"}.`;
    case "requeued":
      return `Requeued by ${cause.by}.`;
    case "preempted":
      return sentence(describePreemption(cause.preemption));
    case "dependency-failed":
      return `It depends on job ${cause.condition.target}, which did not ${NEEDED[cause.condition.kind]}.`;
    case "reservation-over":
      return sentence(`can never start: ${describeNeverFits(cause)}`);
    case "status-unknown":
      return cause.failure;
    case "moved":
      return `Requeued to move it to ${cause.machine}, as this machine was under stress.`;
    case "machine-silent":
      return cause.requeued
        ? `Requeued, as ${cause.machine} stopped answering.`
        : `Its machine ${cause.machine} stopped answering. It may still run there, and is brought up to date if that returns.`;
    case "machine-forgotten":
      if (cause.machine === null) return "Machines were removed from the pool, and no group has enough left for it.";
      return cause.hadStarted
        ? `Its machine ${cause.machine} stopped answering, and was removed from the pool.`
        : `It needs ${cause.machine}, which was removed from the pool.`;
    case "part-failed":
      if (cause.isSilent) return `Its machine ${cause.machine} stopped answering.`;
      return `Its part on ${cause.machine} ended. ${(cause.cause && describeReason(cause.cause, false)) ?? ""}`.trim();
    case "part-suspended":
      return `It waits for its part on ${cause.machine}, which was suspended to make room.`;
    case "given-up":
      return "The pool gave this run up while its machine was away.";
    case "run-forgotten":
      return "Its machine came back with no record of its run.";
    case "left-pool":
      return "It left the pool while this machine was away, and no machine that is up knows how.";
    case "login-ended":
      return "Its user has nothing left running outside jobs, or is no longer governed.";
    case "adopted-ended":
      return "Its processes have ended. It was adopted, so its exit status and output cannot be known.";
    case "recorded":
      return cause.text;
  }
}

export function describeJobWait(wait: Wait): string {
  if ("downMachine" in wait) return `It needs ${wait.downMachine}, which is down.`;
  switch (wait.kind) {
    case "held":
      return "It is held. `fairwarp resume` releases it.";
    case "begin":
      return `It may not start before ${wait.at} (--begin).`;
    case "client":
      return "It waits for its `run` client to connect.";
    case "dependency": {
      if ("namesake" in wait) return `It is a singleton, and waits for job ${wait.namesake} of the same name to end.`;
      const others = wait.others > 0 ? ` and ${plural(wait.others, "other")}` : "";
      return `It waits for its dependency, job ${wait.condition.target}${others}, to ${NEEDED[wait.condition.kind]}.`;
    }
    case "dependency-failed":
      return describeCause(wait)!;
    case "array-limit":
      return `Its array runs at most ${plural(wait.limit, "task")} at a time.`;
    case "etcd-restored":
      return (
        `etcd was restored or wiped, and the job may have run since on ${wait.machines.join(", ")}. ` +
        "It waits until each has rejoined the pool, or has been removed with `fairwarp nodes --forget`."
      );
    case "machine-fault":
      return describeObstacle(wait);
    default:
      return sentence(describeWait(wait));
  }
}

export function describeGpuLack(lack: GpuLack): string {
  if (lack.kind === "gpu-swapped") {
    const wait = lack.swap.state === "wanted" && lack.wait;
    return `${describeGpuSwap(lack.swap)}${wait ? ` ${describeJobWait(wait)}` : ""}`;
  }
  if (lack.kind === "no-gpu") {
    return (
      "It sees no GPU, since each was held exclusively, reserved or past its user's limit when it started. " +
      "Submit it with --gpus 1 to wait for one, or with --gpus 0 if it needs none."
    );
  }
  return lack.heldBy === null
    ? `It waits for GPU ${lack.gpu}, which is in exclusive compute mode and is in use outside Fairwarp.`
    : `It waits for GPU ${lack.gpu}, which job ${lack.heldBy} has to itself.`;
}

export function describeObstacle(obstacle: Obstacle): string {
  switch (obstacle.fault) {
    case "database":
      return "No job can start until the database can be written. The disk may be full.";
    case "home-gone":
      return `The daemon's home, ${obstacle.home}, has been removed or replaced, so no job can start. Restart the daemon.`;
    case "start":
      return `This machine cannot start jobs just now, and keeps trying: ${obstacle.failure.replace(/\.?$/, ".")}`;
  }
}

/** When a waiting job is expected to start, where that is known. */
export function expectedStartMsOf(wait: Wait): number | null {
  if (wait.kind === "begin") return Date.parse(wait.at);
  const seconds = "expectedStartSeconds" in wait ? wait.expectedStartSeconds : null;
  return seconds && seconds * 1000;
}
