// Whether a caller may do something to some jobs.
import { type Caller, mayControl } from "../accounts/identity.js";
import { checkMaxTime } from "../accounts/site-rules.js";
import { checkStanding } from "../accounts/standing.js";
import type { Users } from "../accounts/users.js";
import type { JobAction } from "../jobs/events.js";
import { hasEnded, isLogin, isPlaced, type JobRecord, stateOf } from "../jobs/record.js";
import { ForbiddenError, RefusedError } from "../model/errors.js";
import { type JobChanges, QUEUED_CHANGES } from "../model/job.js";
import type { SiteRules } from "../model/lab.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import { checkFit, checkSettings } from "./intake.js";

export interface ActionParts {
  config: SiteRules;
  users: Users;
  /** Every machine that the jobs could run on. */
  snapshot(): QueueSnapshot;
}

/** Refuses a caller who may neither change the jobs nor read their private parts. They are one submission's. */
export function checkControl(jobs: readonly JobRecord[], caller: Caller): void {
  const { id, submission } = jobs[0]!;
  if (mayControl(caller, submission)) return;
  throw new ForbiddenError(`Job ${id} belongs to ${submission.user}. Only they or an administrator can do that.`);
}

/** Refuses the action for all the jobs or for none. */
export function checkAction(
  targets: readonly JobRecord[],
  caller: Caller,
  action: JobAction,
  parts: ActionParts,
): void {
  checkControl(targets, caller);
  checkKind(targets[0]!, action);
  // Ending what has already ended is no error, so that scripts can tidy up without a race.
  if (action.kind === "cancel" || action.kind === "interrupt") return;
  const active = targets.filter((job) => !hasEnded(job));
  if (active.length === 0) throw new RefusedError(`Job ${targets[0]!.id} has already ended (${stateOf(targets[0]!)}).`);
  if ((action.kind === "signal" || action.kind === "step-start") && !active.some(isPlaced))
    throw new RefusedError(`Job ${active[0]!.id} has not started, so it has no processes.`);
  if (action.kind === "change") checkChanges(active, caller, action.changes, parts);
}

/** Refuses what cannot be done to work that Fairwarp did not start. */
function checkKind(job: JobRecord, action: JobAction): void {
  const changed = action.kind === "change" ? Object.keys(action.changes) : null;
  if (isLogin(job) && !changed?.every((key) => key === "weight")) {
    throw new RefusedError(
      `${job.id} is a login, which is never ended, paused or signalled. Only its weight can change.`,
    );
  }
  const restarts = action.kind === "requeue" || (action.kind === "change" && action.changes.preempt === "requeue");
  if (job.submission.kind === "adopted" && restarts) {
    throw new RefusedError(`Job ${job.id} was adopted, so it could not be started again.`);
  }
}

function checkChanges(jobs: readonly JobRecord[], caller: Caller, changes: JobChanges, parts: ActionParts): void {
  checkStanding(caller, parts.users.settingsOf(caller.user), changes);
  if (changes.timeLimitSeconds !== undefined && !caller.admin) checkMaxTime(parts.config, changes.timeLimitSeconds);
  const movesJob = QUEUED_CHANGES.some((key) => key in changes);
  for (const job of jobs) {
    const { settings } = job;
    checkSettings({ ...settings, ...changes });
    if (!isPlaced(job)) continue;
    if (movesJob) throw new RefusedError(`Job ${job.id} has started, so its memory, GPUs and start cannot change.`);
    // The limit may be why the job was let past others, or in ahead of a reservation.
    const extended =
      changes.timeLimitSeconds !== undefined &&
      (changes.timeLimitSeconds ?? Infinity) > (settings.timeLimitSeconds ?? Infinity);
    if (extended && !caller.admin) {
      throw new ForbiddenError("Only an administrator can extend the time limit of a job that has started.");
    }
  }
  if (movesJob) checkFit({ ...jobs[0]!, settings: { ...jobs[0]!.settings, ...changes } }, parts.snapshot(), "changed");
}
