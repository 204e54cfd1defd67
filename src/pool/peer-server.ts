// The routes by which the pool's other daemons reach this one. None of them is public.

import express, { type Express, type Request } from "express";
import { z } from "zod";
import type { Caller } from "../accounts/identity.js";
import { OUTPUT_ROUTES, type OutputRouteParts } from "../api/output-routes.js";
import { routesOn } from "../api/route.js";
import { API_ROOT, apiRouter, type Transport } from "../api/router.js";
import { NotFoundError, RefusedError } from "../model/errors.js";
import type { PoolParts } from "./parts.js";
import type { Questions } from "./peers.js";

export const CALLER_HEADER: string = "fairwarp-caller";
export const ADDRESSEE_HEADER: string = "fairwarp-home";
/** The peer may have heard of our claim before we have. */
const CLAIM_PATIENCE_MS = 2000;

export type PeerServerParts = Pick<PoolParts, "home" | "jobs" | "store" | "machineLab" | "attachments" | "log">;

/** On whose behalf a peer asks. It holds the pool's key, so its word is taken. */
export function callerOfPeer(request: Request, ownHome: string): Caller | null {
  // Where two machines both announce loopback and the same port, each would answer for the other.
  if (request.get(ADDRESSEE_HEADER) !== ownHome) {
    throw new RefusedError(
      "Another daemon answers at that machine's address. Give each machine its own --peer-address.",
    );
  }
  return JSON.parse(decodeURIComponent(request.get(CALLER_HEADER) ?? "null"));
}

export function peerApp(parts: PeerServerParts, answers: Questions): Express {
  const { home, jobs, store, machineLab, attachments, log } = parts;
  const question = routesOn<OutputRouteParts>()({
    name: "answerPeer",
    method: "post",
    path: "/peer/:id",
    summary: "For the pool's daemons",
    access: "viewer",
    body: z.array(z.unknown()),
    handle: async ({ id, body }) => {
      if (!Object.hasOwn(answers, id)) throw new NotFoundError("That machine runs an older Fairwarp. Upgrade it.");
      return { answer: await Reflect.apply(answers[id as keyof Questions], answers, body) };
    },
  });
  const identify: Transport["identify"] = (request) => callerOfPeer(request, store.idPrefix);
  const app = express().disable("etag").disable("x-powered-by");
  app.use(`${API_ROOT}/jobs/:id/streams`, async (request, _response, next) => {
    await jobs.until(request.params.id, AbortSignal.timeout(CLAIM_PATIENCE_MS), (job) => jobs.isHere(job));
    next();
  });
  const routeParts = { lab: machineLab, home, jobs, attachments, log, isRelayed: true as const };
  return app.use(API_ROOT, apiRouter(routeParts, [question, ...OUTPUT_ROUTES], { isSocket: true, identify }));
}
