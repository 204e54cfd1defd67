import type { IncomingMessage } from "node:http";
import type { Server } from "node:https";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { closingOf } from "../api/closing.js";
import { API_ROOT } from "../api/router.js";
import { ForbiddenError, InputError, NotFoundError, RefusedError } from "../model/errors.js";
import type { StreamCall } from "../queue/lab.js";
import { ADDRESSEE_HEADER, CALLER_HEADER, type PeerServerParts, peerApp } from "./peer-server.js";
import {
  findFreePort,
  findOwnAddress,
  listenForPeers,
  PeerClient,
  type PeerKey,
  PeerUnreachableError,
} from "./peer-transport.js";
import type { PeerCall, PeerNetwork, Questions } from "./peers.js";
import type { MachineRecord } from "./records.js";
import { etcdHostsOf, type PoolSettings } from "./settings.js";

const ERRORS: Record<number, new (message: string) => Error> = {
  400: InputError,
  403: ForbiddenError,
  404: NotFoundError,
};

function jsonOf<T>(answer: IncomingMessage, { machine }: MachineRecord): Promise<T> {
  return json(answer).catch(() => {
    throw new PeerUnreachableError(`The machine ${machine.name} broke off its answer.`);
  }) as Promise<T>;
}

/** The real way between daemons. */
export class HttpsNetwork implements PeerNetwork {
  private client: PeerClient | null = null;
  private server: Server | null = null;

  constructor(
    private readonly parts: PeerServerParts,
    private readonly settings: PoolSettings,
  ) {}

  async listen(answers: Questions, key: PeerKey): Promise<MachineRecord["peer"]> {
    const { parts, settings } = this;
    this.client = new PeerClient(key);
    const host = settings.peerAddress ?? (await findOwnAddress(etcdHostsOf(settings)));
    this.server = await listenForPeers(host, settings.peerPort, key, peerApp(parts, answers));
    return { host, port: (this.server.address() as AddressInfo).port };
  }

  async ask(machine: MachineRecord, name: keyof Questions, args: unknown[], timeoutMs: number): Promise<unknown> {
    const call = { caller: null, method: "POST", path: `/peer/${name}`, body: args };
    const body = await this.stream(machine, call, AbortSignal.timeout(timeoutMs));
    return (await jsonOf<{ answer: unknown }>(body, machine)).answer;
  }

  async stream(machine: MachineRecord, call: PeerCall, signal: AbortSignal): Promise<IncomingMessage> {
    const answer = await this.open(machine, call, signal);
    if (answer.statusCode! < 400) return answer;
    throw new (ERRORS[answer.statusCode!] ?? RefusedError)((await jsonOf<{ error: string }>(answer, machine)).error);
  }

  async relay(machine: MachineRecord, { caller, path, request, response }: StreamCall): Promise<void> {
    const answer = await this.open(machine, { caller, method: request.method!, path }, closingOf(response), request);
    const headers = { "content-type": answer.headers["content-type"], "x-content-type-options": "nosniff" };
    response.writeHead(answer.statusCode!, headers).flushHeaders();
    await pipeline(answer, response);
  }

  freePort(): Promise<number> {
    return findFreePort();
  }

  close(): void {
    this.client?.close();
    this.server?.close().closeAllConnections();
  }

  private open(
    machine: MachineRecord,
    { caller, method, path, body }: PeerCall,
    signal: AbortSignal,
    source?: IncomingMessage,
  ): Promise<IncomingMessage> {
    return this.client!.open(machine, {
      method,
      path: API_ROOT + path,
      headers: { [CALLER_HEADER]: encodeURIComponent(JSON.stringify(caller)), [ADDRESSEE_HEADER]: machine.home },
      signal,
      // A client of a stream sends nothing until it has been answered, so the headers must not wait for its bytes.
      send: (outgoing) => void (source ? source.pipe(outgoing).flushHeaders() : outgoing.end(JSON.stringify(body))),
    });
  }
}
