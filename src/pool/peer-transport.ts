// Traffic between daemons: HTTP over TLS with the pool's key, so that each end proves itself and no certificate is needed.

import { randomInt } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import type { ClientRequest, IncomingMessage, RequestListener } from "node:http";
import { Agent, type AgentOptions, createServer, request, type Server } from "node:https";
import { createServer as createPlainServer, isIPv6 } from "node:net";
import { isLoopback } from "../host/network.js";
import { messageOf, RefusedError } from "../model/errors.js";
import { PRE_SHARED_KEY_TLS } from "../model/tls.js";
import type { MachineRecord } from "./records.js";

const CONNECT_TIMEOUT_MS = 3000;
const IDLE_TIMEOUT_MS = 60_000;
/** Below the ports that Linux gives to outgoing connections, one of which could take it before the job does. */
const JOB_PORTS = { from: 20_000, until: 29_000 };
const PORT_TRIES = 100;

export type PeerKey = () => Buffer | undefined;

export class PeerUnreachableError extends RefusedError {}

/** This machine's address on the way to a host. Connecting a UDP socket only consults the routing table. */
async function addressTowards(host: string): Promise<string> {
  const socket = createSocket(isIPv6(host) ? "udp6" : "udp4");
  try {
    socket.connect(1, host);
    await once(socket, "connect");
    return socket.address().address;
  } finally {
    socket.close();
  }
}

/** Debian gives a machine's own name a loopback address, so the way to any other of etcd's hosts comes first. */
export async function findOwnAddress(
  etcdHosts: readonly string[],
  towards: (host: string) => Promise<string> = addressTowards,
): Promise<string> {
  const results = await Promise.allSettled(etcdHosts.map(towards));
  const addresses = results.flatMap((result) => (result.status === "fulfilled" ? result.value : []));
  const address = addresses.find((found) => !isLoopback(found)) ?? addresses[0];
  if (address !== undefined) return address;
  const cause = messageOf((results[0] as PromiseRejectedResult).reason);
  throw new RefusedError(`Cannot find a route to ${etcdHosts[0]}: ${cause}. Check --etcd, or give --peer-address.`);
}

export async function findFreePort(): Promise<number> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(JOB_PORTS.from, JOB_PORTS.until);
    const probe = createPlainServer((socket) => socket.destroy());
    try {
      await once(probe.listen(port), "listening");
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      if (tries === PORT_TRIES) throw error;
    }
  }
}

export async function listenForPeers(
  host: string,
  port: number,
  key: PeerKey,
  serve: RequestListener,
): Promise<Server> {
  // A foreground job's input is one request, which lasts as long as the job.
  const server = createServer(
    { ...PRE_SHARED_KEY_TLS, pskCallback: () => key() ?? null, requestTimeout: 0, keepAlive: true },
    serve,
  );
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw new RefusedError(`Cannot listen for other daemons: ${messageOf(error)}. See --peer-address and --peer-port.`);
  });
  return server;
}

export interface PeerRequest {
  method: string;
  path: string;
  headers: Record<string, string>;
  signal: AbortSignal;
  send(outgoing: ClientRequest): void;
}

export class PeerClient {
  private readonly agent: Agent;

  constructor(key: PeerKey) {
    const proof = {
      pskCallback: () => ({ psk: key() ?? Buffer.alloc(0), identity: "fairwarp" }),
      checkServerIdentity: () => undefined,
    };
    // Only an agent with a timeout drops an idle connection before the server does, and so never writes to a closing one.
    const reuse = { keepAlive: true, timeout: IDLE_TIMEOUT_MS, maxCachedSessions: 0 };
    this.agent = new Agent({ ...PRE_SHARED_KEY_TLS, ...proof, ...reuse } as AgentOptions);
  }

  open({ peer, machine }: MachineRecord, { send, ...options }: PeerRequest): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const outgoing = request({ ...peer, ...options, agent: this.agent }, resolve);
      outgoing.on("error", (error) => {
        const place = `${machine.name} (${peer.host} port ${peer.port})`;
        reject(new PeerUnreachableError(`The machine ${place} does not answer: ${messageOf(error)}.`));
      });
      outgoing.on("socket", (socket) => {
        if (outgoing.reusedSocket) return;
        const timer = setTimeout(() => outgoing.destroy(new Error("timed out")), CONNECT_TIMEOUT_MS);
        for (const event of ["secureConnect", "close"]) socket.once(event, () => clearTimeout(timer));
      });
      send(outgoing);
    });
  }

  close(): void {
    this.agent.destroy();
  }
}
