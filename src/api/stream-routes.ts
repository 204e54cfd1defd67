// The routes that join a client to a job's input and output.
import { pipeline } from "node:stream/promises";
import type { Home } from "../host/home.js";
import { connectToStream } from "../host/stream/connect.js";
import { hasEnded, isQueued, type JobRecord } from "../jobs/record.js";
import { ForbiddenError, RefusedError } from "../model/errors.js";
import { jobPath } from "../model/job.js";
import { checkControl } from "../queue/actions.js";
import type { Attachments } from "../queue/attachments.js";
import { closingOf } from "./closing.js";
import { type JobCall, namedJob } from "./named-jobs.js";
import { attachQuery, streamQuery } from "./requests.js";
import { type Call, type Route, routesOn } from "./route.js";
import { SplitStreams } from "./split-streams.js";

export type StreamRouteParts = JobCall["parts"] & {
  home: Home;
  attachments: Attachments;
  /** The requests come from another daemon, so the end of one does not mean that its client has gone. */
  isRelayed?: true;
};
type StreamRouteCall = Call<StreamRouteParts, "user", unknown, unknown>;

const BYTES = "application/octet-stream";
const route = routesOn<StreamRouteParts>();
/** By the ids of unfinished jobs, which no two daemons share. */
const splitStreams: Map<string, SplitStreams> = new Map();

/** Typing into a job is acting as its owner, which is more than an administrator may do. */
async function attachableJob(call: StreamRouteCall): Promise<JobRecord> {
  const job = await namedJob(call);
  const { user, attached } = job.submission;
  if (user !== call.caller.user) throw new ForbiddenError(`Job ${job.id} belongs to ${user}. Only they can attach.`);
  if (!attached && !job.settings.pty) throw notInForeground(job);
  return job;
}

function notInForeground({ id }: JobRecord): RefusedError {
  return new RefusedError(`Job ${id} is not in the foreground. Use \`fairwarp logs -f\`.`);
}

/** Null once the job has ended. */
function splitStreamsOf(parts: StreamRouteParts, id: string): SplitStreams | null {
  const job = parts.jobs.get(id)!;
  if (hasEnded(job)) return null;
  const known = splitStreams.get(id);
  if (known) return known;
  if (job.settings.pty) throw new RefusedError(`Job ${id} has a terminal. Use \`fairwarp attach\`.`);
  if (!job.submission.attached || !isQueued(job) || parts.attachments.isAttended(id)) throw notInForeground(job);
  const streams = new SplitStreams(parts, id);
  splitStreams.set(id, streams);
  void parts.jobs.until(id, new AbortController().signal).then(() => {
    splitStreams.delete(id);
    streams.onEnded();
  });
  return streams;
}

/** Serves one of a foreground job's streams on whichever machine has it. */
async function withSplitStreams(
  call: StreamRouteCall,
  stream: string,
  serve: (streams: SplitStreams | null) => void,
): Promise<void> {
  const { parts, caller, request, response } = call;
  const job = await namedJob(call);
  checkControl([job], caller);
  if (await parts.lab.relay(job, { caller, path: jobPath(job.id, `streams/${stream}`), request, response })) return;
  serve(splitStreamsOf(parts, job.id));
}

export const STREAM_ROUTES: Array<Route<StreamRouteParts>> = [
  route({
    name: "attachToJob",
    method: "get",
    path: "/jobs/:id/attach",
    summary: "Be a job's client, and hear in lines of JSON which of its runs to join",
    access: "user",
    socketOnly: true,
    raw: true,
    query: attachQuery,
    handle: async (call) => {
      const { parts, caller, query, response } = call;
      const job = await attachableJob(call);
      const closed = closingOf(response);
      for await (const news of parts.lab.attend(job, query.client, caller, closed)) {
        if (!response.headersSent) response.type("application/x-ndjson");
        response.write(`${JSON.stringify(news)}\n`);
      }
      if (closed.aborted && !parts.isRelayed) await parts.lab.dismiss(job, query.client, caller);
      response.end();
    },
  }),
  route({
    name: "joinStream",
    method: "post",
    path: "/jobs/:id/stream",
    summary: "Exchange frames with the supervisor of one of a job's runs. The answer is 204 if it has gone",
    access: "user",
    socketOnly: true,
    raw: true,
    query: streamQuery,
    handle: async (call) => {
      const { parts, caller, query, request, response } = call;
      const job = await attachableJob(call);
      const path = jobPath(job.id, `stream?run=${query.run}`);
      if (await parts.lab.relay(job, { caller, path, attempt: query.run, request, response })) return;
      const socket = await connectToStream(parts.home.streamSocket(job.id, query.run));
      response.type(BYTES);
      if (!socket) return void response.status(204).end();
      response.flushHeaders();
      request.pipe(socket);
      await pipeline(socket, response).finally(() => socket.destroy());
    },
  }),
  route({
    name: "writeStdin",
    method: "put",
    path: "/jobs/:id/streams/stdin",
    summary: "Feed a foreground job's standard input",
    access: "user",
    socketOnly: true,
    raw: true,
    handle: (call) =>
      withSplitStreams(call, "stdin", (streams) => {
        if (streams) streams.writeInputFrom(call.request);
        else call.request.resume();
        call.request.on("end", () => call.response.json({}));
      }),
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
      handle: (call) =>
        withSplitStreams(call, stream, (streams) => {
          streams?.readOutputInto(stream, call.response);
          call.response.type(BYTES).flushHeaders();
          if (!streams) call.response.end();
        }),
    }),
  ),
];
