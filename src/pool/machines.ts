import type { Caller } from "../accounts/identity.js";
import { type OwnedRequest, tryBooking } from "../accounts/reservations.js";
import type { OwnSettings } from "../accounts/users.js";
import { isLoopback } from "../host/network.js";
import { FairwarpError, InputError, RefusedError } from "../model/errors.js";
import type { NodeStatus, Reservation, UsageAmounts, UsageRow } from "../model/lab.js";
import { NO_AMOUNTS } from "../model/lab.js";
import type { OutsideUsageRow } from "../model/outside.js";
import { groupBy, sum, sumOf } from "../model/statistics.js";
import type { Booked, Drain } from "../queue/lab.js";
import type { LogChoice } from "../queue/log-deletion.js";
import { noSuchMachine } from "../queue/machine-lab.js";
import type { UsageQuery } from "../store/usage.js";
import type { Announcer } from "./announcer.js";
import { explained, type Membership } from "./membership.js";
import type { PoolParts } from "./parts.js";
import type { Peers } from "./peers.js";
import { type MachineRecord, PATHS } from "./records.js";
import { poolSnapshotOf, takenJobsOf } from "./snapshot.js";

const UNCHANGED = "Nothing was changed.";

/** A link to another machine's loopback would lead whoever follows it to a monitor on their own. */
function isReachableFromElsewhere(url: string, { peer }: MachineRecord): boolean {
  return URL.canParse(url) && (!isLoopback(new URL(url).hostname.replace(/^\[|\]$/g, "")) || isLoopback(peer.host));
}

/** Lists and changes what a pool's machines keep: their state, their reservations, and users' settings and usage. */
export class Machines {
  constructor(
    private readonly parts: Pick<PoolParts, "config" | "machine" | "machineLab" | "users" | "reservations">,
    private readonly membership: Membership,
    private readonly peers: Peers,
    private readonly announcer: Announcer,
  ) {}

  async list(): Promise<NodeStatus[]> {
    const { session, state } = this.membership;
    const own = { ...this.peers.answers.status(), ...(session ? {} : { reason: "It cannot reach etcd." }) };
    const statuses = await Promise.all([...state.machines.values()].map((record) => this.statusOf(record, own)));
    return (statuses.length > 0 ? statuses : [own])
      .map((status) => this.withRole(status))
      .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
  }

  async drain(node: string, drain: Drain, caller: Caller): Promise<NodeStatus> {
    const machine = this.called(node);
    return this.withRole(await this.visibly(() => this.peers.ask(machine, "drain", drain, caller)));
  }

  async forget(node: string): Promise<void> {
    const { membership } = this;
    const writes = [{ remove: PATHS.machine(node) }, { remove: PATHS.load(this.called(node).group, node) }];
    const step = { guards: [{ path: PATHS.alive(node), revision: 0 }], writes };
    const [removed] = await membership.patiently(() => membership.commit([step])).catch(explained(UNCHANGED));
    if (!removed) throw new RefusedError(`${node} is up. Drain it and stop its daemon first.`);
  }

  /** On several machines it is booked on all of them, or given up again. */
  async reserve(request: OwnedRequest, caller: Caller): Promise<Booked> {
    const booked: Booked[] = [];
    try {
      for (const node of this.machinesFor(request)) {
        const own = { ...request, node, nodes: 1, id: booked[0]?.id };
        booked.push(await this.visibly(() => this.peers.ask(this.called(node), "reserve", own, caller)));
      }
    } catch (error) {
      await Promise.allSettled(
        booked.map((one) => this.peers.ask(this.called(one.node), "cancelReservation", one, caller)),
      );
      throw error;
    }
    return { ...booked[0]!, warning: booked.flatMap(({ warning }) => warning ?? []).join(" ") || null };
  }

  async cancelReservation({ id }: Reservation, caller: Caller): Promise<void> {
    const { machine: self, reservations } = this.parts;
    for (const reservation of reservations.all.filter((one) => one.id === id)) {
      const machine = this.membership.state.machines.get(reservation.node) ?? this.called(self.name);
      await this.visibly(() => this.peers.ask(machine, "cancelReservation", reservation, caller));
    }
  }

  async changeAccount(name: string, changes: OwnSettings | null): Promise<void> {
    const change = async (): Promise<void> => {
      const settings = changes ? { ...this.parts.users.ownSettingsOf(name), ...changes } : {};
      if (!(await this.announcer.setUser(name, settings))) throw new Error("the user was changed meanwhile");
    };
    await this.membership.patiently(change).catch(explained(UNCHANGED));
  }

  async usage(query: UsageQuery): Promise<UsageRow[]> {
    const answers = await Promise.all(this.peers.others.map((machine) => this.peers.ask(machine, "usage", query)));
    const rows = [this.parts.machineLab.usage(query), ...answers].flat();
    const keyOf = ({ period, job, user, project }: UsageRow): string => `${period} ${job ?? user ?? project ?? ""}`;
    const sorted = [...groupBy(rows, keyOf)].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
    const amounts = Object.keys(NO_AMOUNTS) as Array<keyof UsageAmounts>;
    return sorted.map(([, same]) => ({
      ...same[0]!,
      ...Object.fromEntries(amounts.map((key) => [key, sumOf(same, (row) => row[key])])),
    }));
  }

  /** A job's log lies on each machine that it has run on. */
  async deleteLogs(choice: LogChoice): Promise<number> {
    const others = this.peers.others.map((machine) => this.peers.ask(machine, "deleteLogs", choice));
    return sum(await Promise.all([this.parts.machineLab.deleteLogs(choice), ...others]));
  }

  /** A machine that still runs the first release knows of none. */
  async outsideUsage(query: UsageQuery): Promise<OutsideUsageRow[]> {
    const answers = await Promise.all(this.peers.others.map((each) => this.peers.survey(each, "outsideUsage", query)));
    const rows = [this.parts.machineLab.outsideUsage(query), ...answers].flatMap((answer) => answer ?? []);
    const groups = [...groupBy(rows, ({ period, user, program }) => `${period} ${user} ${program}`)];
    return groups
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([, same]) => ({
        ...same[0]!,
        cpuSeconds: sumOf(same, (row) => row.cpuSeconds),
        gpuSeconds: sumOf(same, (row) => row.gpuSeconds),
        peakMemoryBytes: Math.max(...same.map((row) => row.peakMemoryBytes)),
      }));
  }

  /** Several machines are taken from one group, as a job's must be. */
  private machinesFor(request: OwnedRequest): string[] {
    const { state } = this.membership;
    const { node, nodes = 1 } = request;
    if (node && nodes > 1) throw new InputError("--node names one machine, so it cannot go with --nodes.");
    if (node) return [node];
    const bestOf = (machines: readonly MachineRecord[]): string => {
      const snapshot = poolSnapshotOf(this.parts, state, machines, takenJobsOf(state));
      return tryBooking("", request, snapshot, Date.now()).reservation.machine;
    };
    const best = bestOf(state.liveMachines());
    if (nodes === 1) return [best];
    for (const group of new Set([this.called(best).group, ...state.liveGroups])) {
      const chosen: string[] = [];
      try {
        while (chosen.length < nodes)
          chosen.push(bestOf(state.liveMachines(group).filter(({ machine }) => !chosen.includes(machine.name))));
        return chosen;
      } catch (error) {
        if (!(error instanceof FairwarpError)) throw error;
      }
    }
    throw new RefusedError(`No group has ${nodes} machines with that room free at that time.`);
  }

  private called(name: string): MachineRecord {
    return this.membership.state.machines.get(name) ?? noSuchMachine(name);
  }

  /** Makes a change only while etcd answers, and returns once the whole pool can see it. */
  private async visibly<T>(change: () => Promise<T>): Promise<T> {
    await this.membership.patiently(({ etcd }) => etcd.read(PATHS.charter)).catch(explained(UNCHANGED));
    const answer = await change();
    await this.membership.catchUp().catch(() => {});
    return answer;
  }

  private withRole(status: NodeStatus): NodeStatus {
    const { state } = this.membership;
    const record = state.machines.get(status.name);
    if (!record) return status;
    const url = this.peers.isSelf(record) || isReachableFromElsewhere(status.url, record) ? status.url : "";
    return { ...status, url, group: record.group, lead: state.leadOf(record.group) === record };
  }

  private async statusOf(record: MachineRecord, own: NodeStatus): Promise<NodeStatus> {
    const answer = this.peers.isSelf(record) ? own : await this.peers.survey(record, "status");
    const noOutside = { outsideMemoryBytes: 0, outside: [], inLogins: [] };
    if (answer) return { ...noOutside, ...answer };
    const { name, cores, memoryBytes, slots } = record.machine;
    const isAlive = this.membership.state.alive.has(name);
    const reason = isAlive ? `No answer at ${record.peer.host} port ${record.peer.port}.` : null;
    const unknown = {
      ...noOutside,
      committedMemoryBytes: 0,
      usedMemoryBytes: 0,
      running: 0,
      advice: null,
      cpuUtilization: 0,
      gpus: [],
    };
    return { ...own, ...unknown, name, state: "down", reason, cores, memoryBytes, maxRunning: slots, url: record.url };
  }
}
