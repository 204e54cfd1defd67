import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { hostname } from "node:os";
import express, { type Express } from "express";
import type { Logger } from "pino";
import type { Ledger } from "../accounts/ledger.js";
import type { OutsideAccounts } from "../accounts/outside.js";
import { BY_ADDRESS, RATIONS, Rationing, type Rations } from "../api/rationing.js";
import { API_ROOT, apiRouter, errorHandler } from "../api/router.js";
import { packagePath } from "../host/install.js";
import { isLoopback } from "../host/network.js";
import { codeOf, InputError, messageOf, NotFoundError, RefusedError } from "../model/errors.js";
import { type GateSettings, PortGate } from "./gate.js";
import { ROUTES, type RouteParts } from "./routes.js";
import { MAX_VIEWERS, Stream } from "./stream.js";
import { MetricsTally } from "./tally.js";
import { TokenWatch } from "./token-watch.js";

interface PortSettings extends GateSettings {
  port: number;
  tlsCert?: string;
  tlsKey?: string;
}

export type MonitorParts = RouteParts & { config: PortSettings; log: Logger; ledger: Ledger; outside: OutsideAccounts };

export interface MonitorServer {
  url: string;
  close(): Promise<void>;
}

const HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cross-origin-resource-policy": "same-origin",
  "cache-control": "no-store",
};

/** One address may be a proxy's, with every viewer behind it, and it still leaves connections for other addresses. */
const PORT_RATIONS: Rations = { ...RATIONS, connections: 1.2 * MAX_VIEWERS };

/** Serves the monitor, the API, the stream and the metrics over TCP. */
export async function listenOnPort(parts: MonitorParts, rations: Rations = PORT_RATIONS): Promise<MonitorServer> {
  const { config, tokens, log } = parts;
  const { listen, port } = config;
  const gate = new PortGate(config, tokens);
  const rationing = new Rationing(rations, BY_ADDRESS);
  const ration = ({ socket, headers }: IncomingMessage): void =>
    rationing.onRequest(socket, gate.holderOf(headers)?.uid);
  const tokenWatch = new TokenWatch(tokens, parts.recorder);
  const stream = new Stream(parts, gate, tokenWatch, ration);
  const server = await createListener(config);
  // Jobs need descriptors too, so connections must not take them all.
  server.maxConnections = 2 * MAX_VIEWERS;
  server.on("connection", (socket) => rationing.onConnection(socket));
  server.on("request", (request, response) =>
    tokenWatch.watch(request, response, () => response.writableEnded || response.destroy()),
  );
  server.on("request", createApp(parts, gate, stream, ration));
  server.on("upgrade", (request, socket, head) => void stream.upgrade(request, socket, head));

  await once(server.listen(port, listen), "listening").catch((error: unknown) => {
    if (codeOf(error) !== "EADDRINUSE" && codeOf(error) !== "EACCES") {
      throw new RefusedError(
        `Cannot listen on ${listen}: ${messageOf(error)}. Give --listen an address of this machine.`,
      );
    }
    const cause = codeOf(error) === "EADDRINUSE" ? "the port is already in use" : "the port needs privileges";
    throw new RefusedError(
      `Cannot listen on ${listen} port ${port}: ${cause}. Choose another with --port, or 0 for any free one.`,
    );
  });
  if (!isLoopback(listen) && config.tlsCert === undefined) {
    log.warn(`The monitor listens on ${listen} without TLS, so tokens cross the network in the clear. See --tls-cert.`);
  }
  return {
    url: urlOf(config, server.address() as AddressInfo),
    close: async () => {
      server.close();
      server.closeAllConnections();
      stream.audience.close();
      await once(server, "close");
    },
  };
}

function createApp(
  parts: MonitorParts,
  gate: PortGate,
  { audience }: Stream,
  ration: (request: IncomingMessage) => void,
): Express {
  const tally = new MetricsTally(parts);
  const app = express().disable("x-powered-by").disable("etag");
  app.use((request, response, next) => {
    response.set(HEADERS);
    // A health probe must not fail because a runaway script shares its address.
    if (request.path !== "/healthz") ration(request);
    gate.checkSite(request.headers);
    next();
  });
  app.get("/healthz", (_request, response) => {
    const { problem } = parts.machine.daemonStatus();
    response.status(problem ? 503 : 200).json(problem ? { status: "faulty" } : { status: "ok" });
  });
  app.get("/metrics", async ({ headers, query }, response) => {
    gate.admit(headers);
    const { renderMetrics } = await import("./metrics.js");
    const { contentType, text } = await renderMetrics({
      parts,
      tally,
      viewers: audience.size,
      withJobs: query.jobs === "true",
    });
    response.set("content-type", contentType).end(text);
  });
  app.use(API_ROOT, apiRouter(parts, ROUTES, { isSocket: false, identify: ({ headers }) => gate.identify(headers) }));
  // The page itself holds no data, and has to load in order to ask for a token. Its assets are named by their content.
  const cacheFor = (path: string): string => (path.endsWith(".html") ? "no-cache" : "max-age=31536000, immutable");
  app.use(
    express.static(packagePath("dist/web"), { setHeaders: (page, path) => page.set("cache-control", cacheFor(path)) }),
  );
  app.use(() => {
    throw new NotFoundError("There is no such page.");
  });
  return app.use(errorHandler(parts.log));
}

async function createListener({ tlsCert, tlsKey }: PortSettings): Promise<Server> {
  if (tlsCert === undefined && tlsKey === undefined) return createServer();
  if (tlsCert === undefined || tlsKey === undefined) throw new InputError("Give both --tls-cert and --tls-key.");
  const https = await import("node:https");
  try {
    return https.createServer({ cert: readFileSync(tlsCert), key: readFileSync(tlsKey) });
  } catch (error) {
    throw new InputError(`Cannot use ${tlsCert} and ${tlsKey} as a PEM certificate and its key: ${messageOf(error)}`);
  }
}

function urlOf({ listen, publicUrl, tlsCert }: PortSettings, { address, port }: AddressInfo): string {
  if (publicUrl !== undefined) return publicUrl.replace(/\/+$/, "");
  const host = address === "0.0.0.0" || address === "::" ? hostname() : isIPv6(listen) ? `[${listen}]` : listen;
  return `${tlsCert === undefined ? "http" : "https"}://${host}:${port}`;
}
