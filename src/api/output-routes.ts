// The routes that carry a job's own bytes.
import { pipeline } from "node:stream/promises";
import type { Caller } from "../accounts/identity.js";
import { readLog } from "../host/job-log.js";
import { type JobRecord, latestRunOf } from "../jobs/record.js";
import { jobPath } from "../model/job.js";
import type { LogPart } from "../model/log-part.js";
import { MIB } from "../model/units.js";
import { checkControl } from "../queue/actions.js";
import { closingOf } from "./closing.js";
import { type JobCall, namedJob, namedJobs } from "./named-jobs.js";
import { logQuery } from "./requests.js";
import { type Route, routesOn } from "./route.js";
import { STREAM_ROUTES, type StreamRouteParts } from "./stream-routes.js";

export type OutputRouteParts = StreamRouteParts;

const route = routesOn<OutputRouteParts>();

async function controlledJob(call: JobCall & { caller: Caller }): Promise<JobRecord> {
  const job = await namedJob(call);
  checkControl([job], call.caller);
  return job;
}

export const OUTPUT_ROUTES: Array<Route<OutputRouteParts>> = [
  route({
    name: "deleteLog",
    method: "delete",
    path: "/jobs/:id/log",
    summary: "Delete the log of a job, or those of an array. Of a running job's, the newest part stays",
    access: "user",
    audited: true,
    handle: async (call) => {
      const jobs = await namedJobs(call);
      checkControl(jobs, call.caller);
      return { freedBytes: await call.parts.lab.deleteLogs({ ids: jobs.map(({ id }) => id) }) };
    },
  }),
  route({
    name: "deleteOwnLogs",
    method: "delete",
    path: "/logs",
    summary: "Delete the logs of all the caller's jobs",
    access: "user",
    audited: true,
    handle: async ({ parts, caller }) => ({ freedBytes: await parts.lab.deleteLogs({ user: caller.user }) }),
  }),
  route({
    name: "readLog",
    method: "get",
    path: "/jobs/:id/log",
    summary: "Read a job's output",
    access: "user",
    raw: true,
    query: logQuery,
    handle: async (call) => {
      const { parts, caller, query, response } = call;
      const chunks = await parts.lab.readLog(await controlledJob(call), query, caller, closingOf(response));
      response.type("text/plain").set("x-content-type-options", "nosniff").flushHeaders();
      await pipeline(chunks, response);
    },
  }),
  route({
    name: "readLogPart",
    method: "get",
    path: "/jobs/:id/log/part",
    summary: "Read up to 1 MiB of a job's output with its place in the log, which suits polling",
    access: "user",
    raw: true,
    query: logQuery.pick({ offset: true }),
    handle: async (call) => {
      const { parts, caller, query, request, response } = call;
      const job = await controlledJob(call);
      const attempt = latestRunOf(job)?.attempt;
      const path = jobPath(job.id, `log/part?offset=${query.offset}`);
      if (attempt !== undefined && (await parts.lab.relay(job, { caller, path, attempt, request, response }))) return;
      const directory = parts.home.logDirectory(job);
      const { bytes, ...place } = readLog(directory, query.offset, MIB);
      const endOffset = readLog(directory, -1, 1).nextOffset;
      response.json({ base64: bytes.toString("base64"), ...place, endOffset } satisfies LogPart);
    },
  }),
  ...STREAM_ROUTES,
];
