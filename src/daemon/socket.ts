import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:http";
import express, { type Request } from "express";
import { RATIONS, Rationing } from "./api/rationing.js";
import { API_ROOT, apiRouter } from "./api/router.js";
import { type Caller, callerOfSocket } from "./identity.js";
import type { Services } from "./services.js";

/** Serves the API on the home's Unix socket, where the kernel says who is calling. */
export async function listenOnSocket(services: Services): Promise<Server> {
  const { config, home } = services;
  const app = express().disable("etag").disable("x-powered-by");
  // A foreground job's input is one request, which lasts as long as the job.
  const server = createServer({ requestTimeout: 0 }, app);
  const rationing = config.multiUser ? new Rationing() : null;
  server.on("connection", (socket) => rationing?.onConnection(socket));
  const identify = ({ socket }: Request): Caller => {
    rationing?.onRequest(socket);
    return callerOfSocket(socket, config);
  };
  app.use(API_ROOT, apiRouter(services, { isSocket: true, identify }));

  // We hold the home's lock, so any socket here was left by a daemon that died.
  rmSync(home.socket, { force: true });
  await once(server.listen({ path: home.socketAddress, backlog: RATIONS.connections }), "listening");
  chmodSync(home.socket, config.multiUser ? 0o666 : 0o600);
  return server;
}
