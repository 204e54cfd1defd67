import type { Random } from "../../model/random.js";
import type { Algorithm } from "../../schedule/consolidation/algorithm.js";
import type { HostView } from "../../schedule/consolidation/machine.js";
import { Manager, type Network } from "./manager.js";
import type { Vm } from "./server.js";

export const FRAMEWORKS = ["central", "hierarchical", "decentralized", "hybrid"] as const;
export type FrameworkName = (typeof FRAMEWORKS)[number];

/** Settles who decides, and on what view. What they decide is up to the algorithm. */
export interface Framework {
  /** Every host has just reported. */
  round(): void;
  /** Between rounds, this host has found itself saturated and has renewed its report. */
  alarm(machine: HostView<Vm>): void;
}

/** A sleeping host sends no report. */
export function countAwake(machines: readonly HostView<Vm>[]): number {
  let count = 0;
  for (const machine of machines) if (machine.isAwake) count++;
  return count;
}

/** One manager hears from every host and decides everything. */
export class CentralFramework implements Framework {
  private readonly manager: Manager;

  constructor(network: Network, machines: readonly HostView<Vm>[], algorithm: Algorithm) {
    this.manager = new Manager(network, algorithm, machines);
  }

  round(): void {
    const { manager } = this;
    manager.round(manager.scope, countAwake(manager.scope));
  }

  alarm(machine: HostView<Vm>): void {
    this.manager.relieve(machine, 1);
  }
}

/** Every host decides for itself, after asking a few others picked at random. */
export class DecentralizedFramework implements Framework {
  private readonly managers: Manager[];

  constructor(
    network: Network,
    private readonly machines: readonly HostView<Vm>[],
    algorithm: Algorithm,
    private readonly peerCount: number,
    private readonly random: Random,
  ) {
    this.managers = machines.map(() => new Manager(network, algorithm, []));
  }

  round(): void {
    for (const machine of this.machines) {
      if (machine.reportedLoad === 0) continue;
      const manager = this.withFreshPeers(machine);
      manager.round([machine], 2 * manager.scope.length);
    }
  }

  alarm(machine: HostView<Vm>): void {
    const manager = this.withFreshPeers(machine);
    manager.relieve(machine, 2 * manager.scope.length);
  }

  private withFreshPeers(machine: HostView<Vm>): Manager {
    const { machines } = this;
    const manager = this.managers[machine.id]!;
    const peers: HostView<Vm>[] = [];
    while (peers.length < Math.min(this.peerCount, machines.length - 1)) {
      const peer = this.random.pick(machines);
      if (peer !== machine && !peers.includes(peer)) peers.push(peer);
    }
    manager.scope = peers;
    return manager;
  }
}
