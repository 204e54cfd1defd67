import { ForbiddenError } from "../model/errors.js";
import type { JobSettings } from "../model/job.js";
import type { UserSettings } from "../model/lab.js";
import { formatDuration } from "../model/units.js";
import type { Caller } from "./identity.js";

/** A victim keeps its room for its grace, so a long one would defeat preemption and time limits. */
const MAX_GRACE_SECONDS = 300;

export function requireGuarantees(caller: Caller, user: UserSettings, what: string): void {
  if (caller.admin || user.guarantees) return;
  throw new ForbiddenError(
    `${what} takes from other users, so it needs permission. An administrator gives it with \`fairwarp users set ${caller.user} --guarantees\`.`,
  );
}

/** Refuses the settings by which users could raise their own standing. A job's weight only divides its user's share. */
export function checkStanding(caller: Caller, user: UserSettings, asked: Partial<JobSettings>): void {
  if (caller.admin) return;
  if ((asked.priority ?? Number.NEGATIVE_INFINITY) > user.maxPriority) {
    throw new ForbiddenError(
      `Your highest priority is ${user.maxPriority}. An administrator raises it with \`fairwarp users set ${caller.user} --max-priority N\`.`,
    );
  }
  if (asked.targetRate) requireGuarantees(caller, user, "--target-rate");
  if (asked.preempt === "never") requireGuarantees(caller, user, "--preempt never");
  if (asked.profiling && !asked.exclusive) requireGuarantees(caller, user, "--profiling without --exclusive");
  if ((asked.graceSeconds ?? 0) > MAX_GRACE_SECONDS)
    requireGuarantees(caller, user, `A grace of over ${formatDuration(MAX_GRACE_SECONDS)}`);
}
