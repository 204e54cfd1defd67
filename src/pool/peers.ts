import type { IncomingMessage } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { Request } from "express";
import type { Caller } from "../accounts/identity.js";
import { closingOf } from "../api/closing.js";
import { API_ROOT } from "../api/router.js";
import type { JobAction } from "../jobs/events.js";
import type { JobRecord } from "../jobs/record.js";
import { ForbiddenError, InputError, NotFoundError, RefusedError } from "../model/errors.js";
import type { Explanation, Job } from "../model/job.js";
import type { NodeStatus, Reservation, ReservationRequest, UsageRow } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import type { Booked, Drain, StreamCall } from "../queue/lab.js";
import type { LogChoice } from "../queue/log-deletion.js";
import type { UsageQuery } from "../store/usage.js";
import type { Membership } from "./membership.js";
import { PeerClient, PeerUnreachableError } from "./peer-transport.js";
import type { MachineRecord } from "./records.js";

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

/** What one daemon may ask of another. Arguments and answers travel as JSON. */
export interface Questions {
  describe(ids: string[], caller: Caller | null): Job[];
  explain(id: string, caller: Caller | null): Explanation;
  /** The records of those of the jobs that are known to have ended. */
  recall(ids: string[]): JobRecord[];
  /** Answers only for the jobs that are that machine's own. */
  act(ids: string[], action: JobAction, caller: Caller): Job[];
  dismiss(id: string, clientId: number): void;
  move(id: string, to: string): void;
  status(): NodeStatus;
  deleteLogs(choice: LogChoice): Promise<number>;
  usage(query: UsageQuery): UsageRow[];
  outsideUsage(query: UsageQuery): OutsideUsageRow[];
  drain(drain: Drain, caller: Caller): Promise<NodeStatus>;
  reserve(request: ReservationRequest & { user: string }, caller: Caller): Promise<Booked>;
  cancelReservation(reservation: Reservation, caller: Caller): Promise<void>;
}

type AnswerTo<Name extends keyof Questions> = Awaited<ReturnType<Questions[Name]>>;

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
    private readonly ownAnswers: Questions,
  ) {
    this.client = new PeerClient(() => membership.secret?.peerKey);
  }

  isSelf(machine: MachineRecord): boolean {
    return machine.home === this.home;
  }

  get others(): MachineRecord[] {
    return this.membership.state.liveMachines().filter((machine) => !this.isSelf(machine));
  }

  /** The machine may be this one. */
  ask<Name extends keyof Questions>(
    machine: MachineRecord,
    name: Name,
    ...args: Parameters<Questions[Name]>
  ): Promise<AnswerTo<Name>> {
    return this.askWithin(CALL_TIMEOUT_MS, machine, name, args);
  }

  /** Null if the machine gives no answer soon. */
  survey<Name extends keyof Questions>(
    machine: MachineRecord,
    name: Name,
    ...args: Parameters<Questions[Name]>
  ): Promise<AnswerTo<Name> | null> {
    return this.askWithin(SURVEY_TIMEOUT_MS, machine, name, args).catch(() => null);
  }

  /** The answer's bytes. A refusal is thrown, as the same kind of error that it was there. */
  async stream(machine: MachineRecord, call: PeerCall, signal: AbortSignal): Promise<IncomingMessage> {
    const answer = await this.open(machine, call, signal);
    if (answer.statusCode! < 400) return answer;
    throw new (ERRORS[answer.statusCode!] ?? RefusedError)((await jsonOf<{ error: string }>(answer, machine)).error);
  }

  /** Passes a request for raw bytes on, and its answer back, for as long as both ends stay. */
  async relay(machine: MachineRecord, { caller, path, request, response }: StreamCall): Promise<void> {
    const answer = await this.open(machine, { caller, method: request.method!, path }, closingOf(response), request);
    const headers = { "content-type": answer.headers["content-type"], "x-content-type-options": "nosniff" };
    response.writeHead(answer.statusCode!, headers).flushHeaders();
    await pipeline(answer, response);
  }

  close(): void {
    this.client.close();
  }

  private async askWithin<Name extends keyof Questions>(
    timeoutMs: number,
    machine: MachineRecord,
    name: Name,
    args: unknown[],
  ): Promise<AnswerTo<Name>> {
    if (this.isSelf(machine)) return Reflect.apply(this.ownAnswers[name], this.ownAnswers, args);
    const call = { caller: null, method: "POST", path: `/peer/${name}`, body: args };
    const body = await this.stream(machine, call, AbortSignal.timeout(timeoutMs));
    return (await jsonOf<{ answer: AnswerTo<Name> }>(body, machine)).answer;
  }

  private open(
    machine: MachineRecord,
    call: PeerCall,
    signal: AbortSignal,
    source?: IncomingMessage,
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
      // A client of a stream sends nothing until it has been answered, so the headers must not wait for its bytes.
      send: (outgoing) => void (source ? source.pipe(outgoing).flushHeaders() : outgoing.end(JSON.stringify(body))),
    });
  }
}
