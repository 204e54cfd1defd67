import { z } from "zod";
import { DAEMON_ROUTES, type DaemonRouteParts } from "../api/daemon-routes.js";
import { JOB_ROUTES, type JobRouteParts } from "../api/job-routes.js";
import { LAB_ROUTES, type LabRouteParts } from "../api/lab-routes.js";
import { OUTPUT_ROUTES, type OutputRouteParts } from "../api/output-routes.js";
import { PROJECT_ROUTES } from "../api/project-routes.js";
import { type Route, routesOn } from "../api/route.js";
import { STEP_ROUTES } from "../api/step-routes.js";
import { InputError } from "../model/errors.js";
import { withBusiestJobs, withOnlyJob } from "../model/sample.js";
import { type OverviewParts, overviewOf } from "./overview.js";

const time = z.iso.datetime({ offset: true });

const historyQuery = z.strictObject({
  since: time,
  until: time.optional().describe("By default, now."),
  job: z.string().optional().describe("Only this job, and no users."),
  jobs: z.coerce.number().int().min(0).max(32).default(16).describe("How many of the busiest jobs each sample lists."),
});

export type RouteParts = JobRouteParts & OutputRouteParts & LabRouteParts & DaemonRouteParts & OverviewParts;

const route = routesOn<OverviewParts>();

/** The whole API: the routes about jobs, machines and the daemon, and the monitor's own. */
export const ROUTES: ReadonlyArray<Route<RouteParts>> = [
  ...JOB_ROUTES,
  ...STEP_ROUTES,
  ...OUTPUT_ROUTES,
  ...LAB_ROUTES,
  ...PROJECT_ROUTES,
  ...DAEMON_ROUTES,
  route({
    name: "getOverview",
    method: "get",
    path: "/overview",
    summary: "Show the machine as the stream's snapshot does",
    access: "viewer",
    handle: ({ parts }) => overviewOf(parts),
  }),
  route({
    name: "getHistory",
    method: "get",
    path: "/history",
    summary: "Read the samples and events of a past range",
    access: "viewer",
    query: historyQuery,
    handle: ({ parts, caller, query: { since, until, job, jobs } }) => {
      const [sinceMs, untilMs] = [Date.parse(since), until === undefined ? Date.now() : Date.parse(until)];
      if (until !== undefined && untilMs <= sinceMs) throw new InputError("until: must be later than since.");
      const id = job === undefined ? null : parts.jobs.resolve(job, caller?.user ?? null);
      return parts.recorder.history(sinceMs, untilMs, (sample) =>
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
    handle: async (): Promise<unknown> => (await import("../api/openapi.js")).openApiDocument(ROUTES),
  }),
];
