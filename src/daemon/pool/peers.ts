import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Request, Response } from "express";
import type { Membership } from "../../cluster/membership.js";
import { PeerClient, PeerUnreachableError } from "../../cluster/peers.js";
import type { MachineRecord } from "../../cluster/records.js";
import { InputError, RefusedError } from "../../model/errors.js";
import { API_ROOT } from "../api/router.js";
import { type Caller, ForbiddenError, NotFoundError } from "../identity.js";
import { closingOf } from "./waiting.js";

const CALLER_HEADER = "fairwarp-caller";
const ADDRESSEE_HEADER = "fairwarp-home";
const CALL_TIMEOUT_MS = 10_000;
/** A listing does without a machine's answer rather than hang. */
const SURVEY_TIMEOUT_MS = 2000;
const ERRORS: Record<number, new (message: string) => Error> = {
  400: InputError,
  403: ForbiddenError,
  404: NotFoundError,
};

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

export interface PeerCall {
  caller: Caller | null;
  method: string;
  /** Below /api/v1. */
  path: string;
  body?: unknown;
}

function jsonOf<T>(answer: IncomingMessage, { machine }: MachineRecord): Promise<T> {
  return json(answer).catch(() => {
    throw new PeerUnreachableError(`The machine ${machine.name} broke off its answer.`);
  }) as Promise<T>;
}

/** Asks the pool's other daemons, on someone's behalf. */
export class Peers {
  private readonly client: PeerClient;

  constructor(
    private readonly membership: Membership,
    private readonly home: string,
  ) {
    this.client = new PeerClient(() => membership.secret?.peerKey);
  }

  isSelf(machine: MachineRecord): boolean {
    return machine.home === this.home;
  }

  get others(): MachineRecord[] {
    return this.membership.state.liveMachines().filter((machine) => !this.isSelf(machine));
  }

  async call<T>(machine: MachineRecord, call: PeerCall, timeoutMs: number = CALL_TIMEOUT_MS): Promise<T> {
    return jsonOf<T>(await this.stream(machine, call, AbortSignal.timeout(timeoutMs)), machine);
  }

  /** The answer's bytes. A refusal is thrown, as the same kind of error that it was there. */
  async stream(machine: MachineRecord, call: PeerCall, signal: AbortSignal): Promise<IncomingMessage> {
    const answer = await this.open(machine, call, signal);
    if (answer.statusCode! < 400) return answer;
    throw new (ERRORS[answer.statusCode!] ?? RefusedError)((await jsonOf<{ error: string }>(answer, machine)).error);
  }

  /** Null if the machine gives no answer soon. */
  survey<T>(machine: MachineRecord, call: PeerCall): Promise<T | null> {
    return this.call<T>(machine, call, SURVEY_TIMEOUT_MS).catch(() => null);
  }

  /** Passes a request for raw bytes on, and its answer back, for as long as both ends stay. */
  async relay(machine: MachineRecord, call: PeerCall, request: Request, response: Response): Promise<void> {
    const answer = await this.open(machine, call, closingOf(response), request);
    response
      .status(answer.statusCode!)
      .set({ "content-type": answer.headers["content-type"], "x-content-type-options": "nosniff" });
    response.flushHeaders();
    await pipeline(answer, response);
  }

  close(): void {
    this.client.close();
  }

  private open(
    machine: MachineRecord,
    call: PeerCall,
    signal: AbortSignal,
    source?: Request,
  ): Promise<IncomingMessage> {
    const { caller, method, path, body } = call;
    if (!this.membership.state.alive.has(machine.machine.name)) {
      return Promise.reject(new PeerUnreachableError(`That needs the machine ${machine.machine.name}, which is down.`));
    }
    return this.client.open(machine, {
      method,
      path: API_ROOT + path,
      headers: { [CALLER_HEADER]: encodeURIComponent(JSON.stringify(caller)), [ADDRESSEE_HEADER]: machine.home },
      signal,
      send: (outgoing) => void (source ? source.pipe(outgoing) : outgoing.end(JSON.stringify(body))),
    });
  }
}
