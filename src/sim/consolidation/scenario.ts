import { InputError } from "../../model/errors.js";
import { plural } from "../../model/text.js";
import type { Algorithm } from "../../schedule/consolidation/algorithm.js";
import { type Guest, HostView, type MachineKind } from "../../schedule/consolidation/machine.js";
import { Planner } from "../../schedule/consolidation/planner.js";
import { Server, Vm, type VmType } from "./server.js";

/** As in CloudSim's scenario, which has 1,052 VMs on its first day. */
export const DEFAULT_HOSTS: number = 800;
export const VMS_A_HOST: number = 1.3;

/** CloudSim's two hosts, the HP ProLiant ML110 G4 and G5, each with two cores. */
const HOST_TYPES = [
  { coreMips: 1860, watts: [86, 89.4, 92.6, 96, 99.5, 102, 106, 108, 112, 114, 117] },
  { coreMips: 2660, watts: [93.7, 97, 101, 105, 110, 116, 121, 125, 129, 133, 135] },
];
const VM_TYPES: readonly VmType[] = [
  { mips: 2500, memoryMib: 870 },
  { mips: 2000, memoryMib: 1740 },
  { mips: 1000, memoryMib: 1740 },
  { mips: 500, memoryMib: 613 },
];
/** With CloudSim's 4 GiB, memory alone would decide every placement, and all policies would come out alike. */
const HOST_MEMORY_MIB = { cloudsim: 4096, physical: 65_536 };

export function createServers(count: number, cloudsim: boolean, historyLength: number): Server[] {
  const memory = cloudsim ? HOST_MEMORY_MIB.cloudsim : HOST_MEMORY_MIB.physical;
  const kinds = HOST_TYPES.map(({ coreMips, watts }) => ({
    capacity: 2 * coreMips,
    coreCapacity: coreMips,
    memory,
    watts,
  }));
  return Array.from({ length: count }, (_, id) => new Server(id, kinds[id % kinds.length]!, historyLength));
}

/** CloudSim gives each type a block of consecutive VMs. Otherwise they alternate, so that all groups get a like mix. */
export function createVms(count: number, cloudsim: boolean, historyLength: number): Vm[] {
  const histories = new Float64Array(count * historyLength);
  const blockSize = Math.ceil(count / VM_TYPES.length);
  return Array.from({ length: count }, (_, id) => {
    const type = VM_TYPES[cloudsim ? Math.floor(id / blockSize) : id % VM_TYPES.length]!;
    return new Vm(type, histories.subarray(id * historyLength, (id + 1) * historyLength));
  });
}

/** Puts each VM on the first server with room for its rating, given `overcommit` times the CPU. Null if one fits nowhere. */
function firstFit(servers: readonly Server[], vms: readonly Vm[], overcommit: number): Server[] | null {
  const freeMips = servers.map(({ kind }) => kind.capacity * overcommit);
  const freeMemory = servers.map(({ kind }) => kind.memory);
  const fits = (id: number, kind: MachineKind, { mips, memoryMib }: VmType): boolean =>
    mips <= kind.coreCapacity && mips <= freeMips[id]! && memoryMib <= freeMemory[id]!;
  // Room only shrinks, so the search for a type goes on where it stopped.
  const cursors = new Map<VmType, number>();
  const firstServers: Server[] = [];
  for (const { type } of vms) {
    let id = cursors.get(type) ?? 0;
    while (id < servers.length && !fits(id, servers[id]!.kind, type)) id++;
    if (id === servers.length) return null;
    cursors.set(type, id);
    freeMips[id]! -= type.mips;
    freeMemory[id]! -= type.memoryMib;
    firstServers.push(servers[id]!);
  }
  return firstServers;
}

/** As CloudSim starts a migrating policy: by that policy's own rule, each VM asking for its full rating. */
function placeByAlgorithm(servers: readonly Server[], vms: readonly Vm[], algorithm: Algorithm): Server[] | null {
  const machines = servers.map(({ id, kind }) => new HostView(id, kind, 0));
  const planner = new Planner(machines, algorithm);
  const history = new Float64Array(0);
  for (const { type } of vms) {
    const guest: Guest = { demand: type.mips, coreNeed: type.mips, memory: type.memoryMib, history, movable: true };
    if (!planner.rehouse({ guest, from: machines[0]! })) return null;
  }
  return planner.moves.map(({ to }) => servers[to.id]!);
}

const OVERCOMMITS = [1, 1.25, 1.5, 2, 3, 4, 6, 8];
/** Placement by a policy compares every VM with every host. Past this many pairs it would take longer than the run. */
const MAX_PLACEMENT_PAIRS = 5e8;

/** Gives every VM its first server: by `algorithm` if there is one, else by first fit with the least overcommitment. */
export function placeAtStart(servers: readonly Server[], vms: readonly Vm[], algorithm: Algorithm | null): void {
  const isSmall = servers.length * vms.length <= MAX_PLACEMENT_PAIRS;
  let firstServers = algorithm && isSmall ? placeByAlgorithm(servers, vms, algorithm) : null;
  for (const overcommit of OVERCOMMITS) firstServers ??= firstFit(servers, vms, overcommit);
  if (!firstServers) {
    throw new InputError(
      `${plural(vms.length, "VM")} cannot be placed on ${plural(servers.length, "host")}. Raise --hosts or lower --vms.`,
    );
  }
  for (const [id, vm] of vms.entries()) {
    vm.server = firstServers[id]!;
    vm.server.vms.push(vm);
  }
}
