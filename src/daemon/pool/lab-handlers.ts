// The routes about machines, users and reservations, across a pool.
import { type MachineRecord, PATHS } from "../../cluster/records.js";
import { RefusedError } from "../../model/errors.js";
import type { NodeStatus, ReservationRequest, UsageAmounts, UsageRow, UserSettings } from "../../model/lab.js";
import { groupBy, sumOf } from "../../model/statistics.js";
import { accountName, nodeOf, noSuchMachine, usersOf } from "../api/lab-routes.js";
import { tryBooking } from "../reservations.js";
import { requireGuarantees } from "../standing.js";
import type { Handler, Pool } from "./pool.js";
import { queueOf, snapshotOf } from "./snapshot.js";
import { explained } from "./submissions.js";

const UNCHANGED = "Nothing was changed.";

export function labHandlers({ services, membership, peers, announcer }: Pool): Record<string, Handler> {
  const { state } = membership;
  const machineCalled = (name: string): MachineRecord => state.machines.get(name) ?? noSuchMachine(name);

  const inPool = (status: NodeStatus): NodeStatus => {
    const record = state.machines.get(status.name);
    if (!record) return status;
    const advice = state.advice.get(String(record.group)) ?? {};
    const lead = state.leadOf(record.group) === record;
    return {
      ...status,
      group: record.group,
      lead,
      advice: Object.hasOwn(advice, status.name) ? advice[status.name]! : null,
    };
  };

  const statusOf = async (record: MachineRecord, own: NodeStatus): Promise<NodeStatus> => {
    if (peers.isSelf(record)) return own;
    const { name, cores, memoryBytes, slots } = record.machine;
    const [answer] = (await peers.survey<NodeStatus[]>(record, { caller: null, method: "GET", path: "/nodes" })) ?? [];
    const reason = state.alive.has(name) ? `No answer at ${record.peer.host} port ${record.peer.port}.` : null;
    const unknown = { committedMemoryBytes: 0, usedMemoryBytes: 0, running: 0, cpuUtilization: 0, gpus: [] };
    return (
      answer ?? {
        ...own,
        ...unknown,
        name,
        state: "down",
        reason,
        cores,
        memoryBytes,
        maxRunning: slots,
        url: record.url,
      }
    );
  };

  /** Runs the route on the machine that keeps the thing, and answers once the whole pool can see the change. */
  const on =
    (machine: MachineRecord): Handler =>
    async (call, local) => {
      await membership.patiently(({ etcd }) => etcd.read(PATHS.charter)).catch(explained(UNCHANGED));
      if (peers.isSelf(machine)) return announcer.announcing(local).handle(call);
      const path = local.path.replace(":id", encodeURIComponent(call.id));
      const answer = await peers.call(machine, {
        caller: call.caller,
        method: call.request.method,
        path,
        body: call.body,
      });
      await membership.catchUp().catch(() => {});
      return answer;
    };

  return {
    listNodes: async () => {
      const own = { ...nodeOf(services), ...(membership.session ? {} : { reason: "It cannot reach etcd." }) };
      const statuses = await Promise.all([...state.machines.values()].map((record) => statusOf(record, own)));
      return (statuses.length > 0 ? statuses : [own])
        .map(inPool)
        .sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
    },
    drainNode: async (call, local) => inPool((await on(machineCalled(call.id))(call, local)) as NodeStatus),
    forgetNode: async ({ id }) => {
      machineCalled(id);
      const step = { guards: [{ path: PATHS.alive(id), revision: 0 }], writes: [{ remove: PATHS.machine(id) }] };
      const [removed] = await membership.patiently(() => membership.commit([step])).catch(explained(UNCHANGED));
      if (!removed) throw new RefusedError(`${id} is up. Drain it and stop its daemon first.`);
      return { name: id };
    },
    reserve: (call, local) => {
      const { caller } = call;
      requireGuarantees(caller!, services.users.settingsOf(caller!.user), "A reservation");
      const request = call.body as ReservationRequest;
      const snapshot = snapshotOf(services, state, state.liveMachines(), queueOf(state).taken, Date.now());
      const node = request.node ?? tryBooking("", request, snapshot, Date.now()).reservation.machine;
      return on(machineCalled(node))({ ...call, body: { ...request, node } }, local);
    },
    cancelReservation: (call, local) => {
      const { id, node } = services.reservations.find(call.id);
      return on(state.machines.get(node) ?? machineCalled(services.machine.name))({ ...call, id }, local);
    },
    changeUser: async ({ id, body }) => {
      const name = accountName(id);
      const change = async (): Promise<void> => {
        const settings = { ...services.users.settingsOf(name), ...(body as Partial<UserSettings>) };
        if (!(await announcer.setUser(name, settings))) throw new Error("the user was changed meanwhile");
      };
      await membership.patiently(change).catch(explained(UNCHANGED));
      return usersOf(services).find((user) => user.name === name);
    },
    getUsage: async (call, local) => {
      const ask = { caller: call.caller, method: "GET", path: call.request.url };
      const answers = await Promise.all(peers.others.map((machine) => peers.call<UsageRow[]>(machine, ask)));
      const rows = [local.handle(call) as UsageRow[], ...answers].flat();
      const sorted = [...groupBy(rows, ({ period, user }) => `${period} ${user}`)].sort(([a], [b]) => (a < b ? -1 : 1));
      return sorted.map(([, same]): UsageRow => {
        const total = (key: keyof UsageAmounts): number => sumOf(same, (row) => row[key]);
        const used = { cpuSeconds: total("cpuSeconds"), gpuSeconds: total("gpuSeconds") };
        return {
          ...same[0]!,
          ...used,
          reservedCpuSeconds: total("reservedCpuSeconds"),
          reservedGpuSeconds: total("reservedGpuSeconds"),
        };
      });
    },
  };
}
