import { sumOf } from "../../model/statistics.js";
import { type Guest, HostView, type MachineKind } from "../../schedule/consolidation/machine.js";

/** A migrating VM loses this share of its demand, and its destination spends as much on receiving it. */
export const MIGRATION_OVERHEAD: number = 0.1;

export interface VmType {
  mips: number;
  memoryMib: number;
}

/** A virtual machine as it really is. The fields of `Guest` are what it last reported. */
export class Vm implements Guest {
  demand = 0;
  coreNeed = 0;
  memory = 0;
  movable = true;
  /** Its demand in MIPS runs in a line between these two over the current period. */
  startMips = 0;
  endMips = 0;
  server!: Server;
  /** Migrations that have been accepted and have not ended. Only CloudSim's conventions allow more than one. */
  migrations = 0;
  /** Where it is waiting for a link to, or being copied to. CloudSim's VMs never wait. */
  destination: Server | null = null;
  isBeingCopied = false;

  constructor(
    readonly type: VmType,
    readonly history: Float64Array,
  ) {
    this.coreNeed = type.mips;
    this.memory = type.memoryMib;
  }

  get keptShare(): number {
    return this.isBeingCopied ? 1 - MIGRATION_OVERHEAD : 1;
  }

  /** `progress` runs from 0 to 1 over the period. */
  mipsAt(progress: number): number {
    return this.startMips + (this.endMips - this.startMips) * progress;
  }
}

/** A host as it really is. `view` is what its manager believes. */
export class Server {
  readonly vms: Vm[] = [];
  /** VMs that are on their way here, or waiting for the link. */
  readonly incoming: Vm[] = [];
  readonly view: HostView<Vm>;
  /** When it has finished waking. */
  readySeconds = 0;
  isSending = false;
  isReceiving = false;

  constructor(
    readonly id: number,
    readonly kind: MachineKind,
    historyLength: number,
  ) {
    this.view = new HostView(id, kind, historyLength);
  }

  get isOn(): boolean {
    return this.vms.length > 0 || this.incoming.length > 0;
  }

  get isSheddingLoad(): boolean {
    return this.vms.some((vm) => vm.migrations > 0);
  }

  /** Whether it could run the VM now, once the migrations that it has agreed to are over. */
  hasRoomFor(vm: Vm, progress: number): boolean {
    let mips = vm.mipsAt(progress);
    let memory = vm.memory;
    for (const resident of this.vms) {
      if (resident.migrations === 0) mips += resident.mipsAt(progress);
      memory += resident.memory;
    }
    for (const arrival of this.incoming) {
      mips += arrival.mipsAt(progress);
      memory += arrival.memory;
    }
    return mips <= this.kind.capacity && memory <= this.kind.memory;
  }

  /** Brings the view up to date. A VM in transit counts at its destination, but holds memory at both ends. */
  report(progress: number, beginsPeriod: boolean): void {
    const isSettled = this.incoming.length === 0 && !this.isSheddingLoad;
    const guests = isSettled ? this.vms : [...this.incoming, ...this.vms.filter((vm) => vm.migrations === 0)];
    const leavingMemory = isSettled ? 0 : sumOf(this.vms, (vm) => (vm.migrations > 0 ? vm.memory : 0));
    for (const vm of guests) {
      vm.demand = vm.mipsAt(progress);
      vm.movable = vm.migrations === 0;
      // An alarm's reading replaces the period's, so that the peak stays in the history.
      if (vm.history.length > 0) vm.history[0] = vm.demand;
    }
    if (beginsPeriod) this.view.reportNextPeriod(guests, leavingMemory);
    else this.view.report(guests, leavingMemory);
  }
}
