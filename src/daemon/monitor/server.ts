import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import express from "express";
import { codeOf, messageOf, RefusedError } from "../../model/errors.js";
import { API_ROOT, apiRouter } from "../api/router.js";
import type { Services } from "../services.js";

export interface MonitorServer {
  url: string;
  close(): Promise<void>;
}

/** Serves the API over TCP, to viewers. */
export async function listenOnPort(services: Services): Promise<MonitorServer> {
  const { listen, port } = services.config;
  const app = express().disable("x-powered-by");
  app.get("/healthz", (_request, response) => void response.json({ status: "ok" }));
  app.use(API_ROOT, apiRouter(services, { isSocket: false, identify: () => null }));

  const server = createServer(app);
  await once(server.listen(port, listen), "listening").catch((error: unknown) => {
    const cause = codeOf(error) === "EADDRINUSE" ? "the port is already in use" : messageOf(error);
    throw new RefusedError(
      `Cannot listen on ${listen} port ${port}: ${cause}. Choose another with --port, or 0 for any free one.`,
    );
  });
  return {
    url: `http://${listen}:${(server.address() as AddressInfo).port}`,
    close: async () => {
      server.close();
      server.closeAllConnections();
      await once(server, "close");
    },
  };
}
