import type { Caller } from "../accounts/identity.js";
import type { Ledger } from "../accounts/ledger.js";
import type { OutsideAccounts } from "../accounts/outside.js";
import type { OwnSettings } from "../accounts/users.js";
import type { Home } from "../host/home.js";
import type { JobAction } from "../jobs/events.js";
import { hasEnded, type JobRecord } from "../jobs/record.js";
import { NotFoundError, RefusedError } from "../model/errors.js";
import type { AdoptionRequest, AttachNews, DryRun, Explanation, Job, JobRequest } from "../model/job.js";
import type { NodeStatus, Reservation, ReservationRequest, UsageRow } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import { quoted } from "../model/text.js";
import type { UsageQuery } from "../store/usage.js";
import { checkAction } from "./actions.js";
import { type AdoptionParts, adopt } from "./adoption.js";
import type { Attachments } from "./attachments.js";
import type { Dispatcher } from "./dispatcher.js";
import type { EventLog } from "./event-log.js";
import { type IntakeParts, prepareSubmissions } from "./intake.js";
import { type JobQuery, listed } from "./job-list.js";
import type { Booked, Drain, Lab } from "./lab.js";
import { type LogChunks, type LogQuery, logChunks } from "./log-chunks.js";
import { deleteLogs, type LogChoice } from "./log-deletion.js";
import type { LocalMachine } from "./machine.js";
import type { Runner } from "./runner.js";
import type { Views } from "./views.js";

export interface MachineLabParts extends IntakeParts, AdoptionParts {
  config: AdoptionParts["config"];
  home: Home;
  ledger: Ledger;
  outside: OutsideAccounts;
  events: EventLog;
  machine: LocalMachine;
  runner: Runner;
  attachments: Attachments;
  dispatcher: Dispatcher;
  views: Views;
}

export function noSuchMachine(name: string): never {
  throw new NotFoundError(`There is no machine ${quoted(name)}. \`fairwarp nodes\` lists them.`);
}

/** A lab of one machine. In a pool, it is also how each machine does its own part. */
export class MachineLab implements Lab {
  constructor(private readonly parts: MachineLabParts) {}

  resolve(reference: string, caller: Caller | null): string {
    return this.parts.jobs.resolve(reference, caller?.user ?? null);
  }

  submit(requests: readonly JobRequest[], caller: Caller): JobRecord[] {
    const { jobs, dispatcher } = this.parts;
    const prepared = prepareSubmissions(requests, caller, dispatcher.snapshot(), this.parts);
    jobs.add(prepared);
    dispatcher.pass();
    return this.freshest(prepared.flatMap((submission) => submission.jobs));
  }

  adopt(request: AdoptionRequest, caller: Caller): Promise<JobRecord> {
    return adopt(request, caller, this.parts);
  }

  dryRun(requests: readonly JobRequest[], caller: Caller): DryRun[] {
    const { dispatcher } = this.parts;
    const prepared = prepareSubmissions(requests, caller, dispatcher.snapshot(), this.parts);
    return dispatcher.dryRun(prepared.flatMap(({ jobs }) => jobs));
  }

  list(query: JobQuery, caller: Caller | null): Iterable<Job> {
    return this.describe(listed(this.parts.jobs, query), caller);
  }

  describe(jobs: readonly JobRecord[], caller: Caller | null): Iterable<Job> {
    return this.parts.views.list(jobs, caller);
  }

  explain(job: JobRecord, caller: Caller | null): Explanation {
    return this.parts.views.explain(job, caller);
  }

  act(jobs: readonly JobRecord[], caller: Caller, action: JobAction): Iterable<Job> {
    const { config, users, dispatcher } = this.parts;
    checkAction(jobs, caller, action, { config, users, snapshot: () => dispatcher.snapshot() });
    return this.describe(this.perform(jobs, action), caller);
  }

  /** Carries a checked action out on those of the jobs that are this machine's, and returns all as they then stand. */
  perform(jobs: readonly JobRecord[], action: JobAction): JobRecord[] {
    this.parts.runner.apply(
      jobs.map(({ id }) => id),
      action,
    );
    this.parts.dispatcher.pass();
    return this.freshest(jobs);
  }

  readLog(job: JobRecord, query: LogQuery, _caller: Caller, closed: AbortSignal): LogChunks {
    return logChunks(this.parts, job, query, closed);
  }

  async *attend({ id }: JobRecord, clientId: number, caller: Caller, closed: AbortSignal): AsyncGenerator<AttachNews> {
    for await (const { run, job } of this.parts.attachments.attend(id, clientId, closed)) {
      yield hasEnded(job) ? { run, ended: this.parts.views.job(job, caller) } : { run };
    }
  }

  dismiss({ id }: JobRecord, clientId: number): void {
    this.parts.attachments.dismiss(id, clientId);
  }

  relay(): boolean {
    return false;
  }

  nodes(): NodeStatus[] {
    return [this.parts.machine.status()];
  }

  drain(node: string, { draining, reason }: Drain, caller: Caller): NodeStatus {
    const { machine, events, dispatcher } = this.parts;
    if (node !== machine.name) noSuchMachine(node);
    machine.setDraining(draining, reason);
    events.record("drain", `${caller.user} ${draining ? "drained" : "reopened"} ${node}.`);
    dispatcher.pass();
    return machine.status();
  }

  forget(): void {
    throw new RefusedError("This machine is not in a pool.");
  }

  deleteLogs(choice: LogChoice): Promise<number> {
    return deleteLogs(this.parts, choice);
  }

  changeAccount(account: string, changes: OwnSettings | null): void {
    this.parts.users.change(account, changes);
    this.parts.dispatcher.pass();
  }

  usage(query: UsageQuery): UsageRow[] {
    this.parts.jobs.flushAll();
    return this.parts.ledger.report(query);
  }

  outsideUsage(query: UsageQuery): OutsideUsageRow[] {
    return this.parts.outside.report(query);
  }

  reserve(request: ReservationRequest & { user: string }, caller: Caller): Booked {
    const { reservations, dispatcher, events } = this.parts;
    if ((request.nodes ?? 1) > 1) throw new RefusedError("This machine is not in a pool, so it can book only itself.");
    const booked = reservations.book(request, dispatcher.snapshot(), Date.now());
    events.record("reservation", `${caller.user} booked ${booked.id}.`);
    dispatcher.pass();
    return booked;
  }

  cancelReservation({ id }: Reservation, caller: Caller): void {
    const { reservations, dispatcher, events } = this.parts;
    reservations.remove(id);
    events.record("reservation", `${caller.user} gave up ${id}.`);
    dispatcher.pass();
  }

  private freshest(jobs: readonly JobRecord[]): JobRecord[] {
    return jobs.map((job) => this.parts.jobs.get(job.id) ?? job);
  }
}
