// The routes about jobs whose answer, in a pool, lies on other machines.
import type { Job, JobRequest } from "../../model/job.js";
import { parseDependency } from "../../model/slurm-syntax.js";
import type { JobRecord } from "../../store/records.js";
import { controlledJobs } from "../actions.js";
import { single } from "../api/job-routes.js";
import type { Caller } from "../identity.js";
import { sendLogFromPool } from "./logs.js";
import type { Handler, HandlerCall, Pool } from "./pool.js";
import { closingOf, whenJobChanges } from "./waiting.js";

export function jobHandlers(pool: Pool): Record<string, Handler> {
  const { services, peers, remote, submissions } = pool;
  const { state } = pool.membership;
  const { jobs } = services;
  const controlledJob = ({ id, caller }: HandlerCall): JobRecord => single(controlledJobs(services, id, caller!));

  const onceKnown =
    (handler: Handler = (call, local): unknown => local.handle(call)): Handler =>
    async (call, local) => {
      await remote.learnOf(call.id || ((call.query as { id?: string } | undefined)?.id ?? ""), call.caller);
      return handler(call, local);
    };

  const stream: Handler = async (call, local) => {
    const { id, submission } = controlledJob(call);
    const closed = closingOf(call.response);
    if (submission.attached) await whenJobChanges(jobs, id, (job) => job.pool?.owner !== null, closed);
    const { caller, request, response } = call;
    const job = jobs.named(id)[0]!;
    if (closed.aborted) {
      if (local.name === "readStdout") await remote.act([job], caller!, { kind: "cancel", force: false });
      return;
    }
    const machine = job.endedAtMs === null ? state.machineOfHome(job.pool?.owner ?? null) : undefined;
    if (!machine || peers.isSelf(machine)) return local.handle(call);
    // The id is given in full, since `last` or a bare number may mean another job there.
    const path = request.url.replace(/^\/jobs\/[^/]+/, `/jobs/${id}`);
    return peers.relay(machine, { caller, method: request.method, path }, request, response);
  };

  const requestsOf = async ({ body, caller }: HandlerCall): Promise<[JobRequest[], Caller]> => {
    const requests = (body as { jobs: JobRequest[] }).jobs;
    for (const { dependency } of requests) {
      for (const { target } of dependency ? parseDependency(dependency).clauses.flat() : []) {
        await remote.learnOf(target, caller);
        // One unknown job refuses the request, so the rest need not be looked for.
        if (!target.startsWith("#")) jobs.resolve(target, caller!.user);
      }
    }
    return [requests, caller!];
  };

  return {
    submitJobs: async (call) =>
      (await submissions.submit(...(await requestsOf(call)))).map((job) => services.views.job(job, call.caller)),
    dryRun: async (call) => submissions.dryRun(...(await requestsOf(call))),
    listJobs: onceKnown((call, local) => remote.withLiveViews(local.handle(call) as Job[], call.caller)),
    getJob: onceKnown(async (call, local) => (await remote.withLiveViews([local.handle(call) as Job], call.caller))[0]),
    explainJob: onceKnown(async (call, local) => {
      const own = local.handle(call) as { id: string };
      const machine = remote.authorityOn(own.id);
      if (!machine || peers.isSelf(machine)) return own;
      return (await peers.survey(machine, { caller: call.caller, method: "GET", path: `/jobs/${own.id}/why` })) ?? own;
    }),
    readLog: onceKnown((call) => sendLogFromPool(pool, controlledJob(call).id, call)),
    writeStdin: stream,
    readStdout: stream,
    readStderr: stream,
    ...Object.fromEntries(
      ["waitForJob", "changeJob", "cancelJob", "pauseJob", "resumeJob"].map((name) => [name, onceKnown()]),
    ),
  };
}
