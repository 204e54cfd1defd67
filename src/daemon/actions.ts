import { RefusedError } from "../model/errors.js";
import { isActive, type JobChanges, type JobRequest } from "../model/job.js";
import type { JobRecord } from "../store/records.js";
import { Attachment } from "./attachments.js";
import { type Caller, ForbiddenError, mayControl } from "./identity.js";
import { checkRates, prepareSubmissions } from "./intake.js";
import type { Services } from "./services.js";
import { checkStanding } from "./standing.js";

// What people do to jobs. Each takes the jobs that `controlledJobs` has let through.

/** The job or array that a reference names, if the caller may change it or read its private parts. */
export function controlledJobs({ jobs }: Services, reference: string, caller: Caller): JobRecord[] {
  const named = jobs.named(jobs.resolve(reference, caller.user));
  const { id, submission } = named[0]!;
  if (!mayControl(caller, submission)) {
    throw new ForbiddenError(`Job ${id} belongs to ${submission.user}. Only they or an administrator can do that.`);
  }
  return named;
}

function unfinished(targets: readonly JobRecord[]): JobRecord[] {
  const active = targets.filter(isActive);
  if (active.length === 0) throw new RefusedError(`Job ${targets[0]!.id} has already ended (${targets[0]!.state}).`);
  return active;
}

export function submit(services: Services, requests: readonly JobRequest[], caller: Caller): JobRecord[] {
  const { jobs, runner, dispatcher } = services;
  const added = jobs.add(prepareSubmissions(requests, caller, dispatcher.snapshot([], Date.now()), services));
  for (const job of added.filter(({ submission }) => submission.attached)) {
    const attachment = new Attachment({
      connected: () => dispatcher.pass(),
      abandoned: () => {
        if (!services.stopping.signal.aborted) runner.cancel([job], "Its `run` client went away.");
      },
    });
    runner.attachments.set(job.id, attachment);
  }
  dispatcher.pass();
  return added;
}

/** Cancelling what has already ended is no error, so that scripts can tidy up without a race. */
export function cancel({ runner }: Services, targets: readonly JobRecord[], caller: Caller, force: boolean): void {
  runner.cancel(targets, `Cancelled by ${caller.user}.`, force);
}

/** A job that has not started is held in the queue instead. */
export function setPaused(
  { jobs, runner, dispatcher }: Services,
  targets: readonly JobRecord[],
  caller: Caller,
  paused: boolean,
): void {
  const active = unfinished(targets);
  const queued = active.filter((job) => job.state === "queued");
  for (const job of queued) job.held = paused;
  jobs.save(queued);
  for (const { id } of active) {
    const job = runner.placed.get(id);
    if (!job || job.run.ending || job.run.pausedByUser === paused) continue;
    const pauseReason = paused ? `Paused by ${caller.user}.` : null;
    runner.setPaused(job, { pausedByUser: paused }, job.run.suspended ? job.reason : pauseReason);
  }
  dispatcher.pass();
}

export function change(
  { jobs, users, dispatcher }: Services,
  targets: readonly JobRecord[],
  caller: Caller,
  changes: JobChanges,
): void {
  checkStanding(caller, users.settingsOf(caller.user), changes);
  const active = unfinished(targets);
  for (const { settings, run } of active) {
    checkRates({ ...settings, ...changes });
    // The limit may be why the job was let past others, or in ahead of a reservation.
    const extended =
      changes.timeLimitSeconds !== undefined &&
      (changes.timeLimitSeconds ?? Infinity) > (settings.timeLimitSeconds ?? Infinity);
    if (extended && run && !caller.admin)
      throw new ForbiddenError("Only an administrator can extend the time limit of a job that has started.");
  }
  for (const job of active) {
    job.settings = { ...job.settings, ...changes };
    if (job.run && changes.timeLimitSeconds !== undefined) job.run.warned = false;
  }
  jobs.save(active);
  dispatcher.pass();
}
