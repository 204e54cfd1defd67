import { type ClientRequest, type IncomingMessage, request } from "node:http";
import { connect, type Socket } from "node:net";
import { loadAddon } from "../host/addon.js";
import { Home } from "../host/home.js";
import { codeOf, InputError, messageOf, NoDaemonError, RefusedError } from "../model/errors.js";

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
export type Query = Record<string, string | number | boolean | undefined>;

/** native/addon/exchange.cc */
interface ExchangeExports {
  /** Connects, sends the request, and returns the answer with its head. */
  exchange(socketPath: string, request: string): string;
}

/** The daemon's socket took no connection, so the request certainly had no effect. */
export class NotConnectedError extends NoDaemonError {}

export function withQuery(path: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return given.length === 0
    ? path
    : `${path}?${new URLSearchParams(given.map(([key, value]): [string, string] => [key, String(value)]))}`;
}

function refusalOf(status: number, answer: unknown): Error {
  const { error } = answer as { error: string };
  return [400, 413, 429].includes(status) ? new InputError(error) : new RefusedError(error);
}

/** The REST API over the daemon's Unix socket. Paths are relative to /api/v1. */
export class Client {
  constructor(readonly home: Home = Home.find()) {}

  get<T>(path: string, query: Query = {}): Promise<T> {
    return this.call("GET", withQuery(path, query));
  }

  async call<T>(method: Method, path: string, body?: unknown): Promise<T> {
    const response = await this.open(method, path, (outgoing) => {
      if (body !== undefined) outgoing.setHeader("content-type", "application/json");
      outgoing.end(body === undefined ? undefined : JSON.stringify(body));
    });
    return (await this.readJson(response)) as T;
  }

  /** As `call`, for a command that has nothing else to do meanwhile. It blocks, and saves about 20 ms. */
  callAndBlock<T>(method: Method, path: string, body?: unknown): T {
    const { exchange } = loadAddon<ExchangeExports>();
    const json = body === undefined ? "" : JSON.stringify(body);
    // In this version of HTTP the answer is never cut into chunks, and the connection closes after it.
    const head = `${method} /api/v1${path} HTTP/1.0\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(json)}`;
    let answer: string;
    let value: unknown;
    try {
      answer = exchange(this.home.socketAddress, `${head}\r\n\r\n${json}`);
      value = JSON.parse(answer.slice(answer.indexOf("\r\n\r\n")));
    } catch (error) {
      throw this.connectionError(error instanceof SyntaxError ? new Error("the connection was closed") : error);
    }
    const status = Number(answer.split(" ", 2)[1]);
    if (status < 400) return value as T;
    throw refusalOf(status, value);
  }

  /** Resolves once the daemon has accepted the request, with its answer still to be read. */
  async open(
    method: Method,
    path: string,
    send: (outgoing: ClientRequest) => void = (outgoing): void => void outgoing.end(),
  ): Promise<IncomingMessage> {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      // With no agent, the request spares itself several milliseconds of looking at host names.
      const createConnection = (): Socket => connect(this.home.socketAddress);
      const options = { createConnection, method, path: `/api/v1${path}` };
      send(request(options, resolve).on("error", reject));
    }).catch((error: unknown) => {
      throw this.connectionError(error);
    });
    const status = response.statusCode ?? 500;
    if (status < 400) return response;
    throw refusalOf(status, await this.readJson(response));
  }

  connectionError(error: unknown): Error {
    const code = codeOf(error);
    if (code === "ENOENT" || code === "ECONNREFUSED") {
      const remedy = this.home.isShared
        ? "Ask its administrator to start it."
        : "Start one with `fairwarp serve`, or submit a job.";
      return new NotConnectedError(`No daemon is running in ${this.home.path}. ${remedy}`);
    }
    if (code === "EACCES" || code === "ENOTDIR") {
      return new RefusedError(`Cannot reach ${this.home.socket} (${code}). Set FAIRWARP_HOME to a folder of your own.`);
    }
    return new NoDaemonError(
      `Lost the daemon before it answered (${messageOf(error)}). Running jobs carry on: see \`fairwarp ps\`.`,
    );
  }

  private async readJson(response: IncomingMessage): Promise<unknown> {
    const chunks = await response.toArray().catch((error: unknown) => {
      throw this.connectionError(error);
    });
    return JSON.parse(Buffer.concat(chunks).toString());
  }
}
