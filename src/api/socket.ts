import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import { createServer, type Server } from "node:http";
import express, { type Request } from "express";
import type { Logger } from "pino";
import { type Caller, callerOf, type IdentitySettings } from "../accounts/identity.js";
import type { Home } from "../host/home.js";
import { peerCredentials } from "../host/system.js";
import { RATIONS, Rationing } from "./rationing.js";
import type { Route } from "./route.js";
import { API_ROOT, apiRouter } from "./router.js";

/** Serves the API on the home's Unix socket, where the kernel says who is calling. */
export async function listenOnSocket<Parts>(
  parts: NoInfer<Parts> & { config: IdentitySettings; home: Home; log: Logger },
  routes: ReadonlyArray<Route<Parts>>,
): Promise<Server> {
  const { config, home } = parts;
  const app = express().disable("etag").disable("x-powered-by");
  // A foreground job's input is one request, which lasts as long as the job.
  const server = createServer({ requestTimeout: 0 }, app);
  const rationing = config.multiUser
    ? new Rationing(RATIONS, { noun: "user", of: (socket) => peerCredentials(socket).uid })
    : null;
  server.on("connection", (socket) => rationing?.onConnection(socket));
  const identify = ({ socket }: Request): Promise<Caller> => {
    rationing?.onRequest(socket);
    return callerOf(peerCredentials(socket), config);
  };
  app.use(API_ROOT, apiRouter(parts, routes, { isSocket: true, identify }));

  // We hold the home's lock, so any socket here was left by a daemon that died.
  rmSync(home.socket, { force: true });
  await once(server.listen({ path: home.socketAddress, backlog: RATIONS.connections }), "listening");
  chmodSync(home.socket, config.multiUser ? 0o666 : 0o600);
  return server;
}
