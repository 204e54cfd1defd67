// What a daemon answers to the pool's other daemons. None of it is public, and all of it concerns this machine alone.
import express, { type Express } from "express";
import { z } from "zod";
import type { Job } from "../../model/job.js";
import type { JobRecord } from "../../store/records.js";
import { type JobAction, perform } from "../actions.js";
import { type Route, route } from "../api/route.js";
import { API_ROOT, apiRouter, ROUTES, type Transport } from "../api/router.js";
import type { Services } from "../services.js";
import type { Announcer } from "./announcer.js";
import { callerOfPeer } from "./peers.js";
import { whenJobChanges } from "./waiting.js";

const STREAM_ROUTES = ["writeStdin", "readStdout", "readStderr"];
const READING_ROUTES = ["explainJob", "readLog", "listNodes", "getUsage"];
const CHANGING_ROUTES = ["drainNode", "reserve", "cancelReservation"];
/** The peer may have heard of our claim before we have. */
const CLAIM_PATIENCE_MS = 2000;

const ids = z.array(z.string());
const common = { method: "post", summary: "For the pool's daemons", access: "viewer" } as const;

function recordsOf({ jobs }: Services, wanted: readonly string[]): JobRecord[] {
  return wanted.flatMap((id) => jobs.named(id));
}

const OWN_ROUTES: Route[] = [
  route({
    ...common,
    name: "describe",
    path: "/peer/describe",
    body: z.object({ ids }),
    handle: ({ services, caller, body }): Job[] =>
      recordsOf(services, body.ids).map((job) => services.views.job(job, caller)),
  }),
  route({
    ...common,
    name: "recall",
    path: "/peer/recall",
    body: z.object({ ids }),
    handle: ({ services, body }): JobRecord[] =>
      recordsOf(services, body.ids).filter((job) => job.endedAtMs !== null && !job.pool?.lapsed),
  }),
  route({
    ...common,
    name: "act",
    path: "/peer/act",
    access: "user",
    body: z.object({ ids, action: z.custom<JobAction>() }),
    handle: ({ services, caller, body }): Job[] =>
      perform(services, recordsOf(services, body.ids), caller, body.action).map((job) =>
        services.views.job(job, caller),
      ),
  }),
  route({
    ...common,
    name: "move",
    path: "/peer/move",
    body: z.object({ id: z.string(), to: z.string() }),
    handle: ({ services, body }) => {
      services.pool!.ownership.move(body.id, body.to);
      return {};
    },
  }),
];

function onceClaimed(streamRoute: Route): Route {
  return {
    ...streamRoute,
    handle: async (call) => {
      const { jobs } = call.services;
      await whenJobChanges(jobs, call.id, (job) => jobs.isHere(job), AbortSignal.timeout(CLAIM_PATIENCE_MS));
      return streamRoute.handle(call);
    },
  };
}

export function peerApp(services: Services, announcer: Announcer): Express {
  const named = (names: string[]): Route[] => ROUTES.filter(({ name }) => names.includes(name));
  const routes = [
    ...OWN_ROUTES,
    ...named(READING_ROUTES),
    ...named(CHANGING_ROUTES).map((changing) => announcer.announcing(changing)),
    ...named(STREAM_ROUTES).map(onceClaimed),
  ];
  const identify: Transport["identify"] = (request) => callerOfPeer(request, services.store.idPrefix);
  const router = apiRouter(services, { isSocket: true, isPeer: true, identify }, routes);
  return express().disable("etag").disable("x-powered-by").use(API_ROOT, router);
}
