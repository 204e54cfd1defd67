import type { Response } from "express";
import { RefusedError } from "../../model/errors.js";
import { isActive, type Job } from "../../model/job.js";
import type { JobRecord } from "../../store/records.js";
import { checkAction, controlledJobs, type JobAction, perform, submit } from "../actions.js";
import type { Attachment } from "../attachments.js";
import type { Caller } from "../identity.js";
import { prepareSubmissions } from "../intake.js";
import type { Services } from "../services.js";
import { logChunks, sendLog } from "./log-stream.js";
import { cancellation, interruption, jobChanges, jobQuery, logQuery, MAX_PAGE_SIZE, submission } from "./requests.js";
import { type Call, type Route, route } from "./route.js";

type JobCall = Pick<Call<"viewer", unknown, unknown>, "services" | "caller" | "id">;

function viewsOf({ services, caller }: Omit<JobCall, "id">, jobs: readonly JobRecord[]): Job[] {
  return jobs.map((job) => services.views.job(job, caller));
}

function namedJobs({ services: { jobs }, caller, id }: JobCall): JobRecord[] {
  return jobs.named(jobs.resolve(id, caller?.user ?? null));
}

export function single(jobs: readonly JobRecord[]): JobRecord {
  if (jobs.length === 1) return jobs[0]!;
  throw new RefusedError(`${jobs[0]!.submission.id} is an array. Name one of its tasks, such as ${jobs[0]!.id}.`);
}

/** Does something to a job or a whole array, and answers with the jobs as they then stand. */
function act(call: JobCall & { caller: Caller }, action: JobAction): Job[] | Promise<Job[]> {
  const { services, caller } = call;
  const targets = controlledJobs(services, call.id, caller);
  if (action.kind === "interrupt") single(targets);
  checkAction(services, targets, caller, action);
  if (services.pool) return services.pool.remote.act(targets, caller, action);
  perform(services, targets, caller, action);
  return viewsOf(call, targets);
}

/** Resolves when `done` holds after some job has ended, and never if the client goes first. */
export function whenEnded({ jobs }: Services, response: Response, done: () => boolean): Promise<void> {
  return new Promise((resolve) => {
    const check = (): void => {
      if (done()) resolve();
    };
    jobs.on("ended", check);
    response.on("close", () => jobs.off("ended", check));
    check();
  });
}

/** Null when the job has already ended. */
function attachmentOf({ services, caller, id }: JobCall & { caller: Caller }): Attachment | null {
  const job = single(controlledJobs(services, id, caller));
  const attachment = services.runner.attachments.get(job.id);
  if (!attachment && isActive(job))
    throw new RefusedError(`Job ${job.id} is not in the foreground. Use \`fairwarp logs -f\`.`);
  return attachment ?? null;
}

export const JOB_ROUTES: Route[] = [
  route({
    name: "listJobs",
    method: "get",
    path: "/jobs",
    summary: "List the jobs that have not ended, oldest first",
    access: "viewer",
    query: jobQuery,
    handle: ({ services, caller, query: { id, all, user, state, limit, before } }) => {
      const call = { services, caller };
      if (id !== undefined) return viewsOf(call, namedJobs({ ...call, id }));
      if (all || (state && !isActive({ state }))) {
        return viewsOf(call, services.jobs.history({ user, state, before, limit: limit ?? MAX_PAGE_SIZE }));
      }
      const matches = (job: JobRecord): boolean =>
        job.submission.user === (user ?? job.submission.user) && job.state === (state ?? job.state);
      const unfinished = services.jobs.unfinished(before).filter(matches);
      return viewsOf(call, unfinished.slice(-(limit ?? Infinity)));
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
    handle: (call) => viewsOf(call, submit(call.services, call.body.jobs, call.caller)),
  }),
  route({
    name: "dryRun",
    method: "post",
    path: "/jobs/dry-run",
    summary: "Say what would become of jobs, and queue nothing",
    access: "user",
    body: submission,
    handle: ({ services, caller, body }) => {
      const prepared = prepareSubmissions(body.jobs, caller, services.dispatcher.snapshot([], Date.now()), services);
      return services.dispatcher.dryRun(prepared.flatMap(({ jobs }) => jobs));
    },
  }),
  route({
    name: "getJob",
    method: "get",
    path: "/jobs/:id",
    summary: "Show one job",
    access: "viewer",
    handle: (call) => call.services.views.job(single(namedJobs(call)), call.caller),
  }),
  route({
    name: "explainJob",
    method: "get",
    path: "/jobs/:id/why",
    summary: "Explain a job's wait or its share; for an array, those of its first waiting task",
    access: "viewer",
    handle: (call) => {
      const jobs = namedJobs(call);
      return call.services.views.explain(
        jobs.find(({ state }) => state === "queued") ?? jobs.find(isActive) ?? jobs[0]!,
        call.caller,
      );
    },
  }),
  route({
    name: "waitForJob",
    method: "get",
    path: "/jobs/:id/wait",
    summary: "Answer when a job, or every task of an array, has ended",
    access: "user",
    handle: async (call) => {
      const { jobs } = call.services;
      const id = jobs.resolve(call.id, call.caller.user);
      await whenEnded(call.services, call.response, () => !jobs.hasActive(id));
      return viewsOf(call, jobs.named(id));
    },
  }),
  route({
    name: "changeJob",
    method: "patch",
    path: "/jobs/:id",
    summary: "Change the settings of a job or an array",
    access: "user",
    body: jobChanges,
    handle: (call) => act(call, { kind: "change", changes: call.body }),
  }),
  route({
    name: "cancelJob",
    method: "post",
    path: "/jobs/:id/cancel",
    summary: "End a job or an array: TERM, then KILL after the grace, or at once with force",
    access: "user",
    body: cancellation,
    handle: (call) => act(call, { kind: "cancel", force: call.body.force }),
  }),
  ...(["pause", "resume"] as const).map((verb) =>
    route({
      name: `${verb}Job`,
      method: "post",
      path: `/jobs/:id/${verb}`,
      summary: verb === "pause" ? "Stop a job or an array, or hold it in the queue" : "Undo a pause",
      access: "user",
      handle: (call) => act(call, { kind: "pause", paused: verb === "pause" }),
    }),
  ),
  route({
    name: "readLog",
    method: "get",
    path: "/jobs/:id/log",
    summary: "Read a job's output",
    access: "user",
    raw: true,
    query: logQuery,
    handle: ({ services, caller, id, query, response }) =>
      sendLog(logChunks(services, single(controlledJobs(services, id, caller)), query, response), response),
  }),
  route({
    name: "interruptJob",
    method: "post",
    path: "/jobs/:id/signal",
    summary: "Pass on a terminal's signal to a foreground job",
    access: "user",
    socketOnly: true,
    body: interruption,
    handle: (call) => act(call, { kind: "interrupt", signal: `SIG${call.body.signal}` as NodeJS.Signals }),
  }),
  route({
    name: "writeStdin",
    method: "put",
    path: "/jobs/:id/streams/stdin",
    summary: "Feed a foreground job's standard input",
    access: "user",
    socketOnly: true,
    raw: true,
    handle: (call) => {
      const attachment = attachmentOf(call);
      if (attachment) attachment.writeInputFrom(call.request);
      else call.request.resume();
      call.request.on("end", () => call.response.json({}));
    },
  }),
  ...(["stdout", "stderr"] as const).map((stream) =>
    route({
      name: stream === "stdout" ? "readStdout" : "readStderr",
      method: "get",
      path: `/jobs/:id/streams/${stream}`,
      summary: `Read a foreground job's ${stream}. It starts once both streams have a reader`,
      access: "user",
      socketOnly: true,
      raw: true,
      handle: (call) => {
        const attachment = attachmentOf(call);
        attachment?.readOutputInto(stream, call.response);
        call.response.type("application/octet-stream").flushHeaders();
        if (!attachment) call.response.end();
      },
    }),
  ),
];
