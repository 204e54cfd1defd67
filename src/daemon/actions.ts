// What people do to jobs.
import { constants } from "node:os";
import { RefusedError } from "../model/errors.js";
import { isActive, type JobChanges, type JobRequest } from "../model/job.js";
import type { JobRecord } from "../store/records.js";
import { Attachment } from "./attachments.js";
import { type Caller, ForbiddenError, mayControl } from "./identity.js";
import { checkRates, prepareSubmissions } from "./intake.js";
import { markCancelled } from "./outcome.js";
import type { RunningJob } from "./runner.js";
import type { Services } from "./services.js";
import { checkStanding } from "./standing.js";

/** Plain data, so that it can be sent to the machine that has the job. */
export type JobAction =
  | { kind: "cancel"; force: boolean }
  /** A job that has not started is held in the queue instead. */
  | { kind: "pause"; paused: boolean }
  | { kind: "change"; changes: JobChanges }
  /** A signal from the terminal of `run`. It cancels a job that is not running. */
  | { kind: "interrupt"; signal: NodeJS.Signals };

/** The job or array that a reference names, if the caller may change it or read its private parts. */
export function controlledJobs({ jobs }: Services, reference: string, caller: Caller): JobRecord[] {
  const named = jobs.named(jobs.resolve(reference, caller.user));
  const { id, submission } = named[0]!;
  if (!mayControl(caller, submission)) {
    throw new ForbiddenError(`Job ${id} belongs to ${submission.user}. Only they or an administrator can do that.`);
  }
  return named;
}

export function submit(services: Services, requests: readonly JobRequest[], caller: Caller): JobRecord[] {
  const { jobs, dispatcher } = services;
  const added = jobs.add(prepareSubmissions(requests, caller, dispatcher.snapshot([], Date.now()), services));
  for (const job of added) if (job.submission.attached) awaitClient(services, job);
  dispatcher.pass();
  return added;
}

/** Keeps a foreground job from starting until its `run` client reads its streams. */
export function awaitClient({ runner, dispatcher, stopping }: Services, job: JobRecord): void {
  const attachment = new Attachment({
    connected: () => dispatcher.pass(),
    abandoned: () => {
      if (!stopping.signal.aborted) runner.cancel([job], "Its `run` client went away.");
    },
  });
  runner.attachments.set(job.id, attachment);
}

/** Refuses the action for all the jobs or for none. */
export function checkAction(
  { users }: Services,
  targets: readonly JobRecord[],
  caller: Caller,
  action: JobAction,
): void {
  // Ending what has already ended is no error, so that scripts can tidy up without a race.
  if (action.kind === "cancel" || action.kind === "interrupt") return;
  const active = targets.filter(isActive);
  if (active.length === 0) throw new RefusedError(`Job ${targets[0]!.id} has already ended (${targets[0]!.state}).`);
  if (action.kind !== "change") return;

  const { changes } = action;
  checkStanding(caller, users.settingsOf(caller.user), changes);
  for (const { settings, run } of active) {
    checkRates({ ...settings, ...changes });
    // The limit may be why the job was let past others, or in ahead of a reservation.
    const extended =
      changes.timeLimitSeconds !== undefined &&
      (changes.timeLimitSeconds ?? Infinity) > (settings.timeLimitSeconds ?? Infinity);
    if (extended && run && !caller.admin) {
      throw new ForbiddenError("Only an administrator can extend the time limit of a job that has started.");
    }
  }
}

/** Carries a checked action out on those of the jobs that are this machine's. Returns them. */
export function perform(
  services: Services,
  targets: readonly JobRecord[],
  caller: Caller,
  action: JobAction,
): JobRecord[] {
  const { jobs, runner, dispatcher } = services;
  const here = targets.filter((job) => jobs.isHere(job));
  const queued = here.filter((job) => job.state === "queued");
  for (const job of queued) performOnQueued(job, caller, action);
  runner.saveQueued(queued);
  for (const { id } of here) {
    const job = runner.placed.get(id);
    if (job) performOnPlaced(services, job, caller, action);
  }
  dispatcher.pass();
  return here;
}

/** Changes only the record. */
export function performOnQueued(job: JobRecord, caller: Caller, action: JobAction): void {
  if (action.kind === "pause") job.held = action.paused;
  else if (action.kind === "change") job.settings = { ...job.settings, ...action.changes };
  else markCancelled(job, cancellationReason(caller, action));
  if (action.kind === "interrupt") job.exitCode = 128 + constants.signals[action.signal];
}

function performOnPlaced({ jobs, runner }: Services, job: RunningJob, caller: Caller, action: JobAction): void {
  if (action.kind === "pause") {
    if (job.run.ending || job.run.pausedByUser === action.paused) return;
    const pauseReason = action.paused ? `Paused by ${caller.user}.` : null;
    runner.setPaused(job, { pausedByUser: action.paused }, job.run.suspended ? job.reason : pauseReason);
  } else if (action.kind === "change") {
    job.settings = { ...job.settings, ...action.changes };
    if (action.changes.timeLimitSeconds !== undefined) job.run.warned = false;
    jobs.save(job);
  } else if (action.kind === "interrupt" && job.state === "running") {
    runner.interrupt(job, action.signal);
  } else {
    runner.cancel([job], cancellationReason(caller, action), action.kind === "cancel" && action.force);
  }
}

function cancellationReason(caller: Caller, action: JobAction): string {
  return action.kind === "interrupt" ? `Interrupted by ${action.signal}.` : `Cancelled by ${caller.user}.`;
}
