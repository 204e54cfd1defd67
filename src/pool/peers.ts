import type { IncomingMessage } from "node:http";
import type { Caller } from "../accounts/identity.js";
import type { OwnedRequest } from "../accounts/reservations.js";
import type { JobAction } from "../jobs/events.js";
import type { JobRecord } from "../jobs/record.js";
import type { DryRun, Explanation, Job } from "../model/job.js";
import type { NodeStatus, Reservation, UsageRow } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import type { JobQuery } from "../queue/job-list.js";
import type { Booked, Drain, StreamCall } from "../queue/lab.js";
import type { LogChoice } from "../queue/log-deletion.js";
import type { UsageQuery } from "../store/usage.js";
import type { Membership } from "./membership.js";
import { type PeerKey, PeerUnreachableError } from "./peer-transport.js";
import type { Bottleneck, MachineRecord } from "./records.js";

const CALL_TIMEOUT_MS = 10_000;
/** A listing does without a machine's answer rather than hang. */
const SURVEY_TIMEOUT_MS = 2000;

/** What one daemon may ask of another. Arguments and answers travel as JSON. */
export interface Questions {
  describe(ids: string[], caller: Caller | null): Job[];
  explain(id: string, caller: Caller | null): Explanation;
  /** Every job that it knows of each submission that is named, by id or number. */
  recall(references: string[]): Promise<JobRecord[]>;
  /** The jobs in its own table. */
  list(query: JobQuery, caller: Caller | null): Promise<Job[]>;
  /** For its own group. */
  dryRun(candidates: JobRecord[]): Array<DryRun | null>;
  readLog(id: string, offset: number): { base64: string; offset: number; nextOffset: number };
  /** Is told how fast a job can go on its machines, and says how fast it can go here. */
  keepPace(id: string, bottlenecks: Bottleneck[]): Bottleneck | null;
  cancelUnconfirmed(ids: string[], by: string): void;
  /** Answers only for the jobs that are that machine's own. */
  act(ids: string[], action: JobAction, caller: Caller): Job[];
  dismiss(id: string, clientId: number): void;
  move(id: string, to: string): void;
  status(): NodeStatus;
  deleteLogs(choice: LogChoice): Promise<number>;
  usage(query: UsageQuery): UsageRow[];
  outsideUsage(query: UsageQuery): OutsideUsageRow[];
  drain(drain: Drain, caller: Caller): Promise<NodeStatus>;
  reserve(request: OwnedRequest, caller: Caller): Promise<Booked>;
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

/** How daemons reach each other. A refusal is thrown as the same kind of error that it was at the other end. */
export interface PeerNetwork {
  /** Returns the address at which the others find this daemon. */
  listen(answers: Questions, key: PeerKey): Promise<MachineRecord["peer"]>;
  ask(machine: MachineRecord, name: keyof Questions, args: unknown[], timeoutMs: number): Promise<unknown>;
  /** The answer's bytes. */
  stream(machine: MachineRecord, call: PeerCall, signal: AbortSignal): Promise<IncomingMessage>;
  /** Passes a request for raw bytes on, and its answer back, for as long as both ends stay. */
  relay(machine: MachineRecord, call: StreamCall): Promise<void>;
  /** A port of this machine's on which a job could listen. */
  freePort(): Promise<number>;
  close(): void;
}

/** Asks the pool's other daemons, on someone's behalf. */
export class Peers {
  /** This daemon's own. They are set once the roles that give them exist, which need this class in turn. */
  answers!: Questions;

  constructor(
    private readonly membership: Membership,
    private readonly home: string,
    private readonly network: PeerNetwork,
  ) {}

  listen(): Promise<MachineRecord["peer"]> {
    return this.network.listen(this.answers, () => this.membership.secret?.peerKey);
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

  async stream(machine: MachineRecord, call: PeerCall, signal: AbortSignal): Promise<IncomingMessage> {
    return this.network.stream(this.ifUp(machine), call, signal);
  }

  async relay(machine: MachineRecord, call: StreamCall): Promise<void> {
    return this.network.relay(this.ifUp(machine), call);
  }

  freePort(): Promise<number> {
    return this.network.freePort();
  }

  close(): void {
    this.network.close();
  }

  private async askWithin<Name extends keyof Questions>(
    timeoutMs: number,
    machine: MachineRecord,
    name: Name,
    args: unknown[],
  ): Promise<AnswerTo<Name>> {
    if (this.isSelf(machine)) return Reflect.apply(this.answers[name], this.answers, args);
    return (await this.network.ask(this.ifUp(machine), name, args, timeoutMs)) as AnswerTo<Name>;
  }

  private ifUp(record: MachineRecord): MachineRecord {
    const { name } = record.machine;
    if (this.membership.state.alive.has(name)) return record;
    throw new PeerUnreachableError(`That needs the machine ${name}, which is down.`);
  }
}
