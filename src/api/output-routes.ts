// The routes that carry a job's own bytes.
import { pipeline } from "node:stream/promises";
import type { Caller } from "../accounts/identity.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { RefusedError } from "../model/errors.js";
import { jobPath } from "../model/job.js";
import { checkControl } from "../queue/actions.js";
import type { Attachment } from "../queue/attachment.js";
import type { Attachments } from "../queue/attachments.js";
import { closingOf } from "./closing.js";
import { type JobCall, namedJob } from "./named-jobs.js";
import { logQuery } from "./requests.js";
import { type Call, type Route, routesOn } from "./route.js";

export type OutputRouteParts = JobCall["parts"] & { attachments: Attachments };

const route = routesOn<OutputRouteParts>();

async function controlledJob(call: JobCall & { caller: Caller }): Promise<JobRecord> {
  const job = await namedJob(call);
  checkControl([job], call.caller);
  return job;
}

/** Serves one of a foreground job's streams on whichever machine has it. The attachment is null once the job has ended. */
async function withAttachment(
  call: Call<OutputRouteParts, "user", unknown, unknown>,
  stream: string,
  serve: (attachment: Attachment | null) => void,
): Promise<void> {
  const { parts, caller, request, response } = call;
  const job = await controlledJob(call);
  if (await parts.lab.relay(job, { caller, path: jobPath(job.id, `streams/${stream}`), request, response })) return;
  const attachment = parts.attachments.of(job);
  if (!attachment && !hasEnded(parts.jobs.get(job.id)!))
    throw new RefusedError(`Job ${job.id} is not in the foreground. Use \`fairwarp logs -f\`.`);
  serve(attachment ?? null);
}

export const OUTPUT_ROUTES: Array<Route<OutputRouteParts>> = [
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
    name: "writeStdin",
    method: "put",
    path: "/jobs/:id/streams/stdin",
    summary: "Feed a foreground job's standard input",
    access: "user",
    socketOnly: true,
    raw: true,
    handle: (call) =>
      withAttachment(call, "stdin", (attachment) => {
        if (attachment) attachment.writeInputFrom(call.request);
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
        withAttachment(call, stream, (attachment) => {
          attachment?.readOutputInto(stream, call.response);
          call.response.type("application/octet-stream").flushHeaders();
          if (!attachment) call.response.end();
        }),
    }),
  ),
];
