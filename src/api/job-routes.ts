import type { Response } from "express";
import type { Caller } from "../accounts/identity.js";
import type { JobAction } from "../jobs/events.js";
import { hasEnded, isQueued, type JobRecord, latestRunOf } from "../jobs/record.js";
import { NotFoundError } from "../model/errors.js";
import type { Job } from "../model/job.js";
import { wantsHistory } from "../queue/job-list.js";
import { withinCallersRights } from "./callers-rights.js";
import { closingOf } from "./closing.js";
import { type JobCall, namedJob, namedJobs } from "./named-jobs.js";
import {
  adoptionRequest,
  awaitedJobs,
  cancellation,
  jobChanges,
  jobQuery,
  MAX_PAGE_SIZE,
  requeueRequest,
  signalRequest,
  submission,
} from "./requests.js";
import { type Route, routesOn } from "./route.js";
import { scopeOfStep } from "./step-routes.js";

export type JobRouteParts = JobCall["parts"];

const route = routesOn<JobRouteParts>();

/** Does something to a job or a whole array, and answers with the jobs as they then stand. */
async function act(call: JobCall & { caller: Caller; response: Response }, action: JobAction): Promise<Iterable<Job>> {
  const targets = action.kind === "interrupt" ? [await namedJob(call)] : await namedJobs(call);
  call.response.locals.target = targets.length === 1 ? targets[0]!.id : targets[0]!.submission.id;
  return call.parts.lab.act(targets, call.caller, action);
}

/** The id of the job, or of an array's first or last task. One that has expired meanwhile just gives an empty page. */
async function cursorOf(
  parts: JobRouteParts,
  caller: Caller | null,
  id: string | undefined,
  taskAt: 0 | -1,
): Promise<string | undefined> {
  if (id === undefined) return undefined;
  try {
    return (await namedJobs({ parts, caller, id })).at(taskAt)!.id;
  } catch (error) {
    if (error instanceof NotFoundError) return id;
    throw error;
  }
}

async function endedJobs(
  { lab, jobs }: JobRouteParts,
  caller: Caller,
  references: string[],
  response: Response,
): Promise<Iterable<Job>> {
  const closing = closingOf(response);
  const ended: JobRecord[][] = [];
  const ids: string[] = [];
  for (const reference of references) ids.push(await lab.resolve(reference, caller));
  // An id that is given twice is answered once, so that no answer is longer than the history.
  for (const id of new Set(ids)) {
    await jobs.until(id, closing);
    ended.push(jobs.named(id));
  }
  return lab.describe(ended.flat(), caller);
}

export const JOB_ROUTES: Array<Route<JobRouteParts>> = [
  route({
    name: "listJobs",
    method: "get",
    path: "/jobs",
    summary: "List the jobs that have not ended, oldest first",
    access: "viewer",
    query: jobQuery,
    handle: async ({ parts, caller, query }) => {
      const { id, limit = wantsHistory(query) ? MAX_PAGE_SIZE : undefined } = query;
      if (id !== undefined) return parts.lab.describe(await namedJobs({ parts, caller, id }), caller);
      const before = await cursorOf(parts, caller, query.before, 0);
      const after = await cursorOf(parts, caller, query.after, -1);
      return parts.lab.list({ ...query, limit, before, after }, caller);
    },
  }),
  route({
    name: "submitJobs",
    method: "post",
    path: "/jobs",
    summary: "Queue jobs: all of them, or none",
    access: "user",
    socketOnly: true,
    body: submission,
    handle: async ({ parts: { lab }, caller, body, request }) =>
      lab.describe(await lab.submit(withinCallersRights(body.jobs, request.socket), caller), caller),
  }),
  route({
    name: "adoptProcess",
    method: "post",
    path: "/jobs/adopt",
    summary: "Make a job of a running process of this machine, with its descendants",
    access: "user",
    socketOnly: true,
    body: adoptionRequest,
    handle: async ({ parts: { lab, jobs }, caller, body, response }) => {
      const { id } = await lab.adopt(body, caller);
      await jobs.until(id, closingOf(response), (job) => latestRunOf(job)?.pid !== null);
      const [job] = await lab.describe(jobs.named(id), caller);
      return job;
    },
  }),
  route({
    name: "dryRun",
    method: "post",
    path: "/jobs/dry-run",
    summary: "Say what would become of jobs, and queue nothing",
    access: "user",
    body: submission,
    handle: ({ parts, caller, body }) => parts.lab.dryRun(body.jobs, caller),
  }),
  route({
    name: "getJob",
    method: "get",
    path: "/jobs/:id",
    summary: "Show one job",
    access: "viewer",
    handle: async (call) => {
      const [job] = await call.parts.lab.describe([await namedJob(call)], call.caller);
      return job;
    },
  }),
  route({
    name: "explainJob",
    method: "get",
    path: "/jobs/:id/why",
    summary: "Explain a job's wait or its share; for an array, those of its first waiting task",
    access: "viewer",
    handle: async (call) => {
      const jobs = await namedJobs(call);
      return call.parts.lab.explain(jobs.find(isQueued) ?? jobs.find((job) => !hasEnded(job)) ?? jobs[0]!, call.caller);
    },
  }),
  route({
    name: "waitForJob",
    method: "get",
    path: "/jobs/:id/wait",
    summary: "Answer when a job, or every task of an array, has ended",
    access: "user",
    handle: ({ parts, caller, id, response }) => endedJobs(parts, caller, [id], response),
  }),
  route({
    name: "waitForJobs",
    method: "post",
    path: "/jobs/wait",
    summary: "Answer when all these jobs and arrays have ended",
    access: "user",
    body: awaitedJobs,
    handle: ({ parts, caller, body, response }) => endedJobs(parts, caller, body.ids, response),
  }),
  route({
    name: "changeJob",
    method: "patch",
    path: "/jobs/:id",
    summary: "Change the settings of a job or an array",
    access: "user",
    audited: true,
    body: jobChanges,
    handle: (call) => act(call, { kind: "change", changes: call.body }),
  }),
  route({
    name: "cancelJob",
    method: "post",
    path: "/jobs/:id/cancel",
    summary: "End a job or an array: TERM, then KILL after the grace, or at once with force",
    access: "user",
    audited: true,
    body: cancellation,
    handle: (call) => act(call, { kind: "cancel", by: call.caller.user, force: call.body.force }),
  }),
  route({
    name: "pauseJob",
    method: "post",
    path: "/jobs/:id/pause",
    summary: "Stop a job or an array, or hold it in the queue",
    access: "user",
    audited: true,
    handle: (call) => act(call, { kind: "pause", by: call.caller.user }),
  }),
  route({
    name: "resumeJob",
    method: "post",
    path: "/jobs/:id/resume",
    summary: "Undo a pause",
    access: "user",
    audited: true,
    handle: (call) => act(call, { kind: "resume" }),
  }),
  route({
    name: "requeueJob",
    method: "post",
    path: "/jobs/:id/requeue",
    summary: "End the run of a job, or those of an array, and send it back to the queue",
    access: "user",
    audited: true,
    body: requeueRequest,
    handle: (call) => act(call, { kind: "requeue", by: call.caller.user, ...call.body }),
  }),
  route({
    name: "interruptJob",
    method: "post",
    path: "/jobs/:id/signal",
    summary: "Send a job a signal, or pass one on from the terminal of a foreground job",
    access: "user",
    audited: true,
    socketOnly: true,
    body: signalRequest,
    handle: async (call) => {
      const signal = `SIG${call.body.signal}` as NodeJS.Signals;
      const scope = call.body.step === undefined ? call.body.scope : scopeOfStep(await namedJob(call), call.body.step);
      return act(call, scope ? { kind: "signal", signal, scope } : { kind: "interrupt", signal });
    },
  }),
];
