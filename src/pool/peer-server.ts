// What a daemon answers to the pool's other daemons. None of it is public, and all of it concerns this machine alone.
import express, { type Express } from "express";
import { z } from "zod";
import { OUTPUT_ROUTES, type OutputRouteParts } from "../api/output-routes.js";
import { routesOn } from "../api/route.js";
import { API_ROOT, apiRouter, type Transport } from "../api/router.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { NotFoundError } from "../model/errors.js";
import type { Announcer } from "./announcer.js";
import type { Ownership } from "./ownership.js";
import type { PoolParts } from "./parts.js";
import { callerOfPeer, type Questions } from "./peers.js";

/** The peer may have heard of our claim before we have. */
const CLAIM_PATIENCE_MS = 2000;

type Parts = Pick<PoolParts, "home" | "jobs" | "store" | "machine" | "machineLab" | "attachments" | "log">;

/** This machine's answers, to its peers and to itself. */
export function answersOf(
  { jobs, machine, machineLab, attachments }: Parts,
  ownership: Ownership,
  announcer: Announcer,
): Questions {
  const recordsOf = (ids: readonly string[]): JobRecord[] => ids.flatMap((id) => jobs.named(id));
  // If the pool cannot be told of a change now, it is told later.
  const announced = async <T>(answer: T): Promise<T> => {
    await announcer.announce().catch(() => {});
    return answer;
  };
  return {
    describe: (ids, caller) => [...machineLab.describe(recordsOf(ids), caller)],
    explain: (id, caller) => machineLab.explain(jobs.get(machineLab.resolve(id, caller))!, caller),
    recall: (ids) => recordsOf(ids).filter((job) => hasEnded(job) && !job.pool?.lapsed),
    act: (ids, action, caller) => {
      const own = recordsOf(ids).filter((job) => jobs.isHere(job));
      return [...machineLab.describe(machineLab.perform(own, action), caller)];
    },
    dismiss: (id, clientId) => attachments.dismiss(id, clientId),
    move: (id, to) => ownership.move(id, to),
    deleteLogs: (choice) => machineLab.deleteLogs(choice),
    status: () => machine.status(),
    usage: (query) => machineLab.usage(query),
    outsideUsage: (query) => machineLab.outsideUsage(query),
    drain: (drain, caller) => announced(machineLab.drain(machine.name, drain, caller)),
    reserve: (request, caller) => announced(machineLab.reserve(request, caller)),
    cancelReservation: (reservation, caller) => announced(machineLab.cancelReservation(reservation, caller)),
  };
}

export function peerApp(parts: Parts, answers: Questions): Express {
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
