import { z } from "zod";
import { InputError } from "../../model/errors.js";
import { withBusiestJobs, withOnlyJob } from "../../model/sample.js";
import { type Route, route } from "../api/route.js";
import { overviewOf } from "./overview.js";

const time = z.iso.datetime({ offset: true });

const historyQuery = z.strictObject({
  since: time,
  until: time.optional().describe("By default, now."),
  job: z.string().optional().describe("Only this job, and no users."),
  jobs: z.coerce.number().int().min(0).max(32).default(16).describe("How many of the busiest jobs each sample lists."),
});

export const MONITOR_ROUTES: Route[] = [
  route({
    name: "getOverview",
    method: "get",
    path: "/overview",
    summary: "Show the machine as the stream's snapshot does",
    access: "viewer",
    handle: ({ services }) => overviewOf(services),
  }),
  route({
    name: "getHistory",
    method: "get",
    path: "/history",
    summary: "Read the samples and events of a past range",
    access: "viewer",
    query: historyQuery,
    handle: ({ services, caller, query: { since, until, job, jobs } }) => {
      const [sinceMs, untilMs] = [Date.parse(since), until === undefined ? Date.now() : Date.parse(until)];
      if (until !== undefined && untilMs <= sinceMs) throw new InputError("until: must be later than since.");
      const id = job === undefined ? null : services.jobs.resolve(job, caller?.user ?? null);
      return services.recorder.history(sinceMs, untilMs, (sample) =>
        id === null ? withBusiestJobs(sample, jobs) : withOnlyJob(sample, id),
      );
    },
  }),
  route({
    name: "getCaller",
    method: "get",
    path: "/caller",
    summary: "Say who the daemon takes the caller for",
    access: "viewer",
    handle: ({ caller }) => ({ user: caller?.user ?? null, admin: caller?.admin ?? false }),
  }),
  route({
    name: "getOpenApi",
    method: "get",
    path: "/openapi.json",
    summary: "Describe this API as OpenAPI",
    access: "viewer",
    handle: async () => (await import("./openapi.js")).openApiDocument(),
  }),
];
