// The planner's reasons in plain words. Each is a phrase without a capital or a full stop, to fit a cell or a sentence.

import { plural, quoted } from "../model/text.js";
import { formatDuration, formatSize } from "../model/units.js";
import type { Misfit, NeverFits, Preemption, ReservationConflict, Shortage, WaitReason } from "./plan.js";
import type { UserLimits } from "./snapshot.js";

function describeShortage({ resource, needed, available }: Shortage, state: string): string {
  switch (resource) {
    case "slots":
      return `${plural(needed, "running slot")} (${available} ${state})`;
    case "cores":
      return `${plural(needed, "core")} (${Number(available.toFixed(3))} ${state})`;
    case "memory":
      return `${formatSize(needed)} of memory (${formatSize(available)} ${state})`;
    case "gpus":
      return `${plural(needed, "GPU")} (${available} ${state})`;
    case "gpu-memory":
      return `${formatSize(needed)} of GPU memory (${formatSize(available)} ${state} on the next best GPU)`;
  }
}

/** `state` says what the available amount is, such as "free". */
export function describeShortages(shortages: readonly Shortage[], state: string): string {
  const gpus = shortages.find(({ resource }) => resource === "gpus");
  const gpuMemory = shortages.find(({ resource }) => resource === "gpu-memory");
  if (!gpus || !gpuMemory) return shortages.map((shortage) => describeShortage(shortage, state)).join(" and ");
  const others = shortages.filter((shortage) => shortage !== gpus && shortage !== gpuMemory);
  const found = gpus.available === 0 ? "the best has" : `${gpus.available} would do, and the next best has`;
  const wanted = `${plural(gpus.needed, "GPU")} with ${formatSize(gpuMemory.needed)} of GPU memory`;
  return [
    ...others.map((shortage) => describeShortage(shortage, state)),
    `${wanted} (${found} ${formatSize(gpuMemory.available)} ${state})`,
  ].join(" and ");
}

function describeAmount(limit: keyof UserLimits, amount: number): string {
  if (limit === "memoryBytes") return `${formatSize(amount)} of memory`;
  return plural(amount, limit === "gpus" ? "GPU" : "running job");
}

function holderOf({ projectAccount }: { projectAccount?: string }): string {
  return projectAccount === undefined ? "its user's" : "its project's";
}

export function describeNeverFits(cause: NeverFits): string {
  switch (cause.kind) {
    case "too-large":
      return `it needs ${describeShortages(cause.shortages, "in all")}, which is more than ${cause.machine} can give`;
    case "too-few-machines":
      return `it needs ${cause.needed} machines at once, and only ${cause.available} could take it`;
    case "no-such-machine":
      return cause.machine === null ? "there is no machine" : `there is no machine called ${quoted(cause.machine)}`;
    case "over-limit":
      return `it needs ${describeAmount(cause.limit, cause.needed)}, and ${holderOf(cause)} limit is ${describeAmount(cause.limit, cause.allowed)}`;
    case "reservation-over":
      return `reservation ${quoted(cause.reservation)} has ended or does not exist`;
    case "reservation-elsewhere":
      return `reservation ${cause.reservation} is on ${cause.machine}, and the job asks for another machine`;
  }
}

function describeCause(reason: WaitReason): string {
  switch (reason.kind) {
    case "never-fits":
      return `can never start: ${describeNeverFits(reason.cause)}`;
    case "no-room":
      return `waiting for ${describeShortages(reason.shortages, "free")} on ${reason.machine}${machinesWithRoom(reason)}`;
    case "preemption-cannot-help":
      return `waiting for ${describeShortages(reason.shortages, "free")} on ${reason.machine}${machinesWithRoom(reason)}; preemption cannot help, because the jobs that may be taken would not free enough${hintAbout(reason.shortages)}`;
    case "clearing":
      if (reason.isSwapping) return `waiting for other jobs' GPU memory on ${reason.machine} to be moved to the host`;
      return `waiting for jobs that are ending on ${reason.machine} to leave`;
    case "held-for-job":
      return `room on ${reason.machine} is held for job ${reason.job}, which is ahead in the queue; a short enough --time lets a job go first`;
    case "held-for-reservation":
      return `room on ${reason.machine} is held for reservation ${reason.reservation}`;
    case "reservation-not-started":
      return `waiting for reservation ${reason.reservation} to begin`;
    case "user-limit":
      return `at ${holderOf(reason)} limit of ${describeAmount(reason.limit, reason.allowed)} (${reason.limit === "memoryBytes" ? formatSize(reason.held) : reason.held} in use)`;
    case "draining":
      return `machine ${reason.machine} is draining, and no other can take it`;
    case "cooling-down":
      return `preempted ${reason.preemptions} times, so it pauses before it starts again`;
  }
}

function machinesWithRoom({ machines }: Misfit): string {
  return machines
    ? `, as it has room on only ${machines.available} of the ${machines.needed} machines that it needs`
    : "";
}

function hintAbout(shortages: readonly Shortage[]): string {
  const lacksMemory = shortages.some(({ resource }) => resource === "memory" || resource === "gpu-memory");
  return lacksMemory ? " (suspending a job frees no memory)" : "";
}

/** With the time, it also says when the job is expected to start, where that is known. */
export function describeWait(reason: WaitReason, nowSeconds?: number): string {
  const startSeconds = "expectedStartSeconds" in reason ? reason.expectedStartSeconds : null;
  if (startSeconds === null || nowSeconds === undefined) return describeCause(reason);
  return `${describeCause(reason)}; expected to start in ${formatDuration(Math.max(0, startSeconds - nowSeconds))}`;
}

const FATES: Record<Preemption["mode"], string> = { suspend: "suspended", requeue: "requeued", cancel: "cancelled" };

export function describePreemption({ mode, for: beneficiary, ground }: Preemption): string {
  if (ground === "first-job")
    return `suspended so that job ${beneficiary.id}, whose user had nothing running, could have a slot`;
  if (ground === "overstay") {
    const fate = mode === "cancel" ? "ended" : FATES[mode];
    return `${fate} to make room for job ${beneficiary.id}, since pauses had kept it past the end that its time limit promised`;
  }
  const cause =
    beneficiary.kind === "job"
      ? `job ${beneficiary.id}, which has the higher priority ${beneficiary.priority}`
      : `reservation ${beneficiary.id}`;
  return `preempted (${FATES[mode]}) to make room for ${cause}`;
}

export function describeConflict({ reservation, machine, jobs }: ReservationConflict): string {
  const named = `${jobs.slice(0, 10).join(", ")}${jobs.length > 10 ? ` and ${jobs.length - 10} more` : ""}`;
  return `reservation ${reservation} may lack room on ${machine} while job${jobs.length > 1 ? "s" : ""} ${named} ${jobs.length > 1 ? "run" : "runs"}: a job with --preempt never cannot be moved, and a suspended job keeps its memory`;
}
