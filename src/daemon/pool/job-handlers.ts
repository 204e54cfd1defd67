// The routes about jobs whose answer, in a pool, lies on other machines.
import type { MachineRecord } from "../../cluster/records.js";
import type { Job, JobRequest } from "../../model/job.js";
import { parseDependency } from "../../model/slurm-syntax.js";
import type { JobRecord } from "../../store/records.js";
import { controlledJobs } from "../actions.js";
import { single } from "../api/job-routes.js";
import type { Caller } from "../identity.js";
import type { Handler, HandlerCall, Pool } from "./pool.js";
import { closingOf, whenJobChanges } from "./waiting.js";

export function jobHandlers({
  services,
  membership: { state },
  peers,
  remote,
  submissions,
}: Pool): Record<string, Handler> {
  const { jobs } = services;
  const controlledJob = ({ id, caller }: HandlerCall): JobRecord => single(controlledJobs(services, id, caller!));

  const onceKnown =
    (handler: Handler = (call, local): unknown => local.handle(call)): Handler =>
    async (call, local) => {
      await remote.learnOf(call.id || ((call.query as { id?: string } | undefined)?.id ?? ""), call.caller);
      return handler(call, local);
    };

  /** `id` is in full, since `last` or a bare number may mean another job there. */
  const relayTo =
    (machine: MachineRecord | undefined, id: string): Handler =>
    (call, local) => {
      if (!machine || peers.isSelf(machine)) return local.handle(call);
      const { caller, request, response } = call;
      const path = request.url.replace(/^\/jobs\/[^/]+/, `/jobs/${id}`);
      return peers.relay(machine, { caller, method: request.method, path }, request, response);
    };

  const stream: Handler = async (call, local) => {
    const { id, submission } = controlledJob(call);
    const closed = closingOf(call.response);
    if (submission.attached) await whenJobChanges(jobs, id, ({ pool }) => pool?.owner !== null, closed);
    if (!closed.aborted) {
      const job = jobs.named(id)[0]!;
      return relayTo(job.endedAtMs === null ? state.machineOfHome(job.pool?.owner ?? null) : undefined, id)(
        call,
        local,
      );
    }
    if (local.name === "readStdout") await remote.act(jobs.named(id), call.caller!, { kind: "cancel", force: false });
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
    readLog: onceKnown(async (call, local) => {
      const { id } = controlledJob(call);
      if ((call.query as { follow: boolean }).follow) {
        await whenJobChanges(jobs, id, (job) => job.state !== "queued", closingOf(call.response));
      }
      // A machine may have had another name before it joined.
      const { node, pool } = jobs.named(id)[0]!;
      const machine = pool ? state.machines.get(node ?? "") : state.machineOfHome(id.split("-")[0]!);
      return relayTo(machine, id)(call, local);
    }),
    writeStdin: stream,
    readStdout: stream,
    readStderr: stream,
    ...Object.fromEntries(
      ["waitForJob", "changeJob", "cancelJob", "pauseJob", "resumeJob"].map((name) => [name, onceKnown()]),
    ),
  };
}
