import { basename } from "node:path";
import type { Caller } from "../accounts/identity.js";
import type { OwnSettings } from "../accounts/users.js";
import { closingOf } from "../api/closing.js";
import type { JobAction } from "../jobs/events.js";
import type { JobRecord } from "../jobs/record.js";
import type { AdoptionRequest, AttachNews, DryRun, Explanation, Job, JobRequest } from "../model/job.js";
import type { NodeStatus, Reservation, ReservationRequest, UsageRow } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import { checkAction } from "../queue/actions.js";
import type { JobQuery } from "../queue/job-list.js";
import type { Booked, Drain, Lab, StreamCall } from "../queue/lab.js";
import type { LogChunks, LogQuery } from "../queue/log-chunks.js";
import type { LogChoice } from "../queue/log-deletion.js";
import { parseDependency } from "../slurm/syntax.js";
import type { UsageQuery } from "../store/usage.js";
import { attendInPool, otherOwnerOf } from "./attending.js";
import type { GroupQueue } from "./group-queue.js";
import { poolLogChunks } from "./logs.js";
import type { Lookup } from "./lookup.js";
import type { Machines } from "./machines.js";
import type { RoleParts } from "./parts.js";
import type { Peers } from "./peers.js";
import type { RemoteJobs } from "./remote-jobs.js";
import { poolSnapshotOf } from "./snapshot.js";
import type { PoolState } from "./state.js";
import type { Submissions } from "./submissions.js";

export interface PoolRoles {
  state: PoolState;
  peers: Peers;
  remote: RemoteJobs;
  lookup: Lookup;
  queue: GroupQueue;
  submissions: Submissions;
  machines: Machines;
}

/** A lab of several machines, as one of them answers for it. */
export class PoolLab implements Lab {
  constructor(
    private readonly parts: Pick<
      RoleParts,
      "config" | "home" | "jobs" | "users" | "reservations" | "machineLab" | "clock" | "stopping"
    >,
    private readonly roles: PoolRoles,
  ) {}

  async resolve(reference: string, caller: Caller | null): Promise<string> {
    await this.roles.lookup.learnOf(reference, caller);
    return this.parts.machineLab.resolve(reference, caller);
  }

  async submit(requests: readonly JobRequest[], caller: Caller): Promise<JobRecord[]> {
    await this.learnOfDependencies(requests, caller);
    return this.roles.submissions.submit(await this.behindNamesakes(requests, caller), caller);
  }

  adopt(request: AdoptionRequest, caller: Caller): Promise<JobRecord> {
    return this.parts.machineLab.adopt(request, caller);
  }

  async dryRun(requests: readonly JobRequest[], caller: Caller): Promise<DryRun[]> {
    await this.learnOfDependencies(requests, caller);
    const { submissions, queue, lookup, peers } = this.roles;
    const candidates = submissions.candidatesFor(requests, caller);
    const here = queue.dryRun(candidates);
    const leads = here.every((dryRun) => dryRun?.startsNow) ? [] : lookup.otherLeads;
    const elsewhere = await Promise.all(leads.map((lead) => peers.survey(lead, "dryRun", candidates)));
    return candidates.map(({ settings: { name }, arrayIndex }, at) => {
      const possible = [here, ...elsewhere].flatMap((answers) => answers?.[at] ?? []);
      const waiting = { startsNow: false, node: null, gpuUuids: [], preempts: [], expectedStartAt: null };
      const unheard = { name, arrayIndex, ...waiting, reason: "The machines that could take it do not answer." };
      return possible.find(({ startsNow }) => startsNow) ?? possible[0] ?? unheard;
    });
  }

  list(query: JobQuery, caller: Caller | null): Promise<Iterable<Job>> {
    return this.roles.lookup.list(query, caller, (jobs) => this.describe(jobs, caller));
  }

  describe(jobs: readonly JobRecord[], caller: Caller | null): Promise<Iterable<Job>> {
    return this.roles.remote.describe(jobs, caller);
  }

  async explain(job: JobRecord, caller: Caller | null): Promise<Explanation> {
    const { remote, peers } = this.roles;
    const machine = remote.authorityOn(job.id);
    return (
      (machine && (await peers.survey(machine, "explain", job.id, caller))) ??
      this.parts.machineLab.explain(job, caller)
    );
  }

  act(jobs: readonly JobRecord[], caller: Caller, action: JobAction): Promise<Job[]> {
    const { state, remote } = this.roles;
    const { config, users } = this.parts;
    checkAction(jobs, caller, action, {
      config,
      users,
      snapshot: () => poolSnapshotOf(this.parts, state, state.machines.values(), []),
    });
    return remote.act(jobs, caller, action);
  }

  readLog({ id }: JobRecord, query: LogQuery, _caller: Caller, closed: AbortSignal): Promise<LogChunks> {
    return poolLogChunks({ ...this.parts, ...this.roles }, id, query, closed);
  }

  attend({ id }: JobRecord, clientId: number, caller: Caller, closed: AbortSignal): AsyncIterable<AttachNews> {
    return attendInPool({ ...this.parts, ...this.roles }, id, clientId, caller, closed);
  }

  async dismiss({ id }: JobRecord, clientId: number, caller: Caller): Promise<void> {
    const { jobs, machineLab, stopping } = this.parts;
    const job = jobs.active.get(id);
    if (!job || stopping.signal.aborted) return;
    const machine = otherOwnerOf({ ...this.parts, ...this.roles }, job);
    if (machine) await this.roles.peers.survey(machine, "dismiss", id, clientId);
    else if (jobs.isHere(job) && !job.part) machineLab.dismiss(job, clientId);
    else if (job.submission.attached)
      await this.roles.remote.act([job], caller, { kind: "cancel", by: caller.user, force: false });
  }

  async relay({ id, submission }: JobRecord, call: StreamCall): Promise<boolean> {
    const { jobs } = this.parts;
    const { state, peers, remote } = this.roles;
    const closed = closingOf(call.response);
    if (submission.attached) await jobs.until(id, closed, (job) => job.pool?.owner !== null);
    const job = jobs.get(id)!;
    if (closed.aborted) {
      const cancel: JobAction = { kind: "cancel", by: call.caller.user, force: false };
      if (call.path.endsWith("/stdout")) await remote.act([job], call.caller, cancel);
      return true;
    }
    // A supervisor may still hold output when its run is over.
    const past = job.pastRuns.find(({ attempt }) => attempt === call.attempt);
    const machine = past ? state.machines.get(past.node) : otherOwnerOf({ ...this.parts, ...this.roles }, job);
    if (!machine || peers.isSelf(machine)) return false;
    await peers.relay(machine, call);
    return true;
  }

  nodes(): Promise<NodeStatus[]> {
    return this.roles.machines.list();
  }

  drain(node: string, drain: Drain, caller: Caller): Promise<NodeStatus> {
    return this.roles.machines.drain(node, drain, caller);
  }

  forget(node: string): Promise<void> {
    return this.roles.machines.forget(node);
  }

  deleteLogs(choice: LogChoice): Promise<number> {
    return this.roles.machines.deleteLogs(choice);
  }

  changeAccount(account: string, changes: OwnSettings | null): Promise<void> {
    return this.roles.machines.changeAccount(account, changes);
  }

  usage(query: UsageQuery): Promise<UsageRow[]> {
    return this.roles.machines.usage(query);
  }

  outsideUsage(query: UsageQuery): Promise<OutsideUsageRow[]> {
    return this.roles.machines.outsideUsage(query);
  }

  reserve(request: ReservationRequest & { user: string }, caller: Caller): Promise<Booked> {
    return this.roles.machines.reserve(request, caller);
  }

  cancelReservation(reservation: Reservation, caller: Caller): Promise<void> {
    return this.roles.machines.cancelReservation(reservation, caller);
  }

  /** A singleton's lead cannot see its namesakes in other groups, so it is made to wait for them by their ids. */
  private behindNamesakes(requests: readonly JobRequest[], { user }: Caller): Promise<JobRequest[]> {
    const completed = async (request: JobRequest): Promise<JobRequest> => {
      const { dependency, command, name = basename(command[0]!) } = request;
      const terms = dependency ? parseDependency(dependency) : null;
      if (!terms?.singleton || terms.any) return request;
      const namesakes = await this.roles.lookup.listElsewhere({ user, name }, null);
      const ids = [...new Set(namesakes.map(({ arrayId, id }) => arrayId ?? id))];
      await Promise.all(ids.map((id) => this.roles.lookup.learnOf(id, null)));
      return ids.length === 0 ? request : { ...request, dependency: `${dependency},afterany:${ids.join(":")}` };
    };
    return Promise.all(requests.map(completed));
  }

  /** One unknown job refuses the request, so the rest need not be looked for. */
  private async learnOfDependencies(requests: readonly JobRequest[], caller: Caller): Promise<void> {
    for (const { dependency } of requests) {
      for (const { target } of dependency ? parseDependency(dependency).clauses.flat() : []) {
        if (!target.startsWith("#")) await this.resolve(target, caller);
      }
    }
  }
}
