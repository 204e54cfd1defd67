import type { Engine } from "../engine.js";
import { CloudSimMeter } from "./cloudsim-meter.js";
import { PERIOD_SECONDS, type Sampler, type VmLoad } from "./load.js";
import { type Meter, type PeriodClock, PhysicalMeter } from "./meter.js";
import type { Server, Vm } from "./server.js";

/** Half of a 1 Gbit/s link. */
const MIGRATION_MIB_A_SECOND = 62.5;
const WAKING_SECONDS = 30;

function removeFrom(vms: Vm[], vm: Vm): void {
  vms.splice(vms.indexOf(vm), 1);
}

/** The hosts and VMs as they really are. It is the one place that acts on a plan, and it checks each move again. */
export class DataCentre implements PeriodClock {
  readonly meter: Meter;
  migrations = 0;
  /** Moves that were planned on a view that had gone stale. */
  refusedMigrations = 0;
  /** Only under CloudSim's conventions do VMs end. */
  readonly endedVms: Set<Vm> = new Set();
  private period = -1;
  private readonly sample: Float64Array;
  private readonly nextSample: Sampler;

  constructor(
    readonly servers: readonly Server[],
    readonly vms: readonly Vm[],
    private readonly load: VmLoad,
    private readonly engine: Engine,
    private readonly cloudsim: boolean,
  ) {
    this.meter = cloudsim ? new CloudSimMeter(servers, this) : new PhysicalMeter(servers, this);
    this.sample = new Float64Array(vms.length);
    this.nextSample = load.play();
    this.nextSample(this.sample);
    for (const [id, vm] of vms.entries()) {
      vm.endMips = this.sample[id]! * vm.type.mips;
      // After the first placement CloudSim's VMs ask for no memory.
      if (cloudsim) vm.memory *= 1e-9;
    }
  }

  get nowSeconds(): number {
    return this.engine.nowSeconds;
  }

  get progress(): number {
    return this.nowSeconds / PERIOD_SECONDS - this.period;
  }

  afterThisInstant(action: () => void): void {
    this.engine.after(0, action, 1);
  }

  /** Moves every VM on to its next sample. The last sample holds to the end. */
  advanceLoad(): void {
    const { vms, sample } = this;
    this.period++;
    if (this.period + 1 < this.load.sampleCount) this.nextSample(sample);
    for (let id = 0; id < vms.length; id++) {
      const vm = vms[id]!;
      vm.startMips = vm.endMips;
      vm.endMips = sample[id]! * vm.type.mips;
    }
    // The histories lie end to end, so one copy ages them all. Each VM's report then overwrites its newest slot.
    new Float64Array(vms[0]!.history.buffer).copyWithin(1, 0);
  }

  /** Brings the totals up to date, and has every host report to its manager. */
  takeStock(): void {
    const { meter, progress } = this;
    if (this.cloudsim) this.endIdleVms();
    meter.refreshAll();
    for (const server of this.servers) if (server.isOn || !server.view.isBlank) server.report(progress, true);
  }

  /** Accepts the move, unless the VM or the destination is no longer as the planner thought. */
  migrate(vm: Vm, from: Server, to: Server): void {
    if (!this.cloudsim) {
      if (vm.server !== from || vm.migrations > 0 || !to.hasRoomFor(vm, this.progress)) {
        this.refusedMigrations++;
        return;
      }
      if (!to.isOn) {
        to.readySeconds = this.nowSeconds + WAKING_SECONDS;
        this.engine.at(to.readySeconds, () => this.copyWaiting(to.incoming));
      }
    }
    this.migrations++;
    this.change(vm.server, to, () => {
      vm.migrations++;
      if (!this.cloudsim) vm.destination = to;
      to.incoming.push(vm);
    });
    if (this.cloudsim) this.copy(vm, to);
    else this.copyWaiting([vm]);
  }

  /** A host sends one VM at a time, and receives one. */
  private copyWaiting(vms: readonly Vm[]): void {
    for (const vm of vms) {
      const to = vm.destination;
      if (to && !vm.server.isSending && !to.isReceiving && to.readySeconds <= this.nowSeconds) this.copy(vm, to);
    }
  }

  private copy(vm: Vm, to: Server): void {
    this.change(vm.server, to, () => {
      vm.isBeingCopied = vm.server.isSending = to.isReceiving = true;
    });
    this.engine.after(vm.type.memoryMib / MIGRATION_MIB_A_SECOND, () => this.arrive(vm, to));
  }

  private arrive(vm: Vm, to: Server): void {
    const from = vm.server;
    this.change(from, to, () => {
      removeFrom(from.vms, vm);
      removeFrom(to.incoming, vm);
      to.vms.push(vm);
      vm.server = to;
      vm.destination = null;
      vm.isBeingCopied = --vm.migrations > 0;
      from.isSending = to.isReceiving = false;
    });
    this.copyWaiting(from.vms);
    this.copyWaiting(to.incoming);
  }

  private change(from: Server, to: Server, action: () => void): void {
    const { meter } = this;
    meter.settle(from);
    meter.settle(to);
    action();
    meter.measure(from);
    meter.measure(to);
  }

  /** CloudSim takes a VM that asks for no CPU at all to have finished. It judges a core by the demand of the moment. */
  private endIdleVms(): void {
    const { progress } = this;
    for (const vm of this.vms) {
      vm.coreNeed = vm.mipsAt(progress);
      if (vm.coreNeed > 0 || vm.migrations > 0 || this.endedVms.has(vm)) continue;
      removeFrom(vm.server.vms, vm);
      this.endedVms.add(vm);
    }
  }
}
