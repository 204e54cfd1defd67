import { wattsAt } from "../../schedule/consolidation/machine.js";
import { FleetTotals, type Meter, type PeriodClock } from "./meter.js";
import { MIGRATION_OVERHEAD, type Server } from "./server.js";

/** A server's state in MIPS at the last refresh. */
class ServerReading {
  /** CloudSim starts every host as active, so one that is never used counts as one shutdown. */
  isActive = true;
  isViolating = false;
  load = 0;
  demand = 0;
  unmet = 0;
  migrationLoss = 0;
}

/**
 * Counts as CloudSim does. All hosts are refreshed together, at each decision and whenever a migration ends. SLA
 * figures hold until the next refresh. Energy is the mean of the power at two refreshes, and a host with no load at the
 * first draws nothing.
 */
export class CloudSimMeter implements Meter {
  readonly totals: FleetTotals = new FleetTotals();
  private readonly readings: ServerReading[];
  private refreshedSeconds = 0;
  /** Dozens of migrations start or end at one instant, so the hosts that they touch are read once, after the last. */
  private readonly changed: Set<Server> = new Set();

  constructor(
    private readonly servers: readonly Server[],
    private readonly clock: PeriodClock,
  ) {
    this.readings = servers.map(() => new ServerReading());
  }

  settle(): void {
    const seconds = this.clock.nowSeconds - this.refreshedSeconds;
    if (seconds > 0) this.refresh(seconds);
  }

  measure(server: Server): void {
    if (this.changed.size === 0) this.clock.afterThisInstant(() => this.readChanged());
    this.changed.add(server);
  }

  refreshAll(): void {
    this.settle();
  }

  private readChanged(): void {
    const { progress } = this.clock;
    for (const server of this.changed) this.read(server, progress);
    this.changed.clear();
  }

  private refresh(seconds: number): void {
    const { totals, readings } = this;
    const { nowSeconds, progress } = this.clock;
    this.refreshedSeconds = nowSeconds;
    for (const server of this.servers) {
      const reading = readings[server.id]!;
      if (!reading.isActive && !server.isOn) continue;
      const startLoad = reading.load;
      if (startLoad > 0) this.hold(server, reading, seconds);
      this.read(server, progress);
      if (startLoad === 0) continue;
      totals.joules += (seconds * (wattsAt(server.kind, startLoad) + wattsAt(server.kind, reading.load))) / 2;
    }
  }

  private read(server: Server, progress: number): void {
    const { capacity, coreCapacity } = server.kind;
    let receiving = 0;
    for (const vm of server.incoming) receiving += MIGRATION_OVERHEAD * Math.min(vm.mipsAt(progress), coreCapacity);
    let asked = receiving;
    for (const vm of server.vms) asked += vm.keptShare * Math.min(vm.mipsAt(progress), coreCapacity);
    const scale = asked > capacity ? capacity / asked : 1;

    const reading = this.readings[server.id]!;
    reading.load = receiving * scale;
    reading.demand = reading.unmet = reading.migrationLoss = 0;
    // An incoming VM's whole demand is set against the tenth that it gets, so receiving always counts as a violation.
    reading.isViolating = receiving > 0 || scale < 1;
    for (const vm of server.vms) {
      const demand = vm.mipsAt(progress);
      const usable = vm.keptShare * Math.min(demand, coreCapacity);
      const granted = scale < 1 ? Math.floor(usable * scale) : usable;
      reading.load += granted / vm.keptShare;
      reading.demand += demand;
      reading.unmet += demand - granted;
      if (vm.isBeingCopied) reading.migrationLoss += demand - granted;
      if (demand > coreCapacity) reading.isViolating = true;
    }
    if (reading.isActive && reading.load === 0) this.totals.shutdowns++;
    reading.isActive = reading.load > 0;
  }

  private hold(server: Server, reading: ServerReading, seconds: number): void {
    const { totals } = this;
    totals.activeSeconds += seconds;
    totals.capacityWork += server.kind.capacity * seconds;
    if (reading.isViolating) totals.violatingSeconds += seconds;
    totals.demandedWork += reading.demand * seconds;
    totals.unmetWork += reading.unmet * seconds;
    totals.migrationLossWork += reading.migrationLoss * seconds;
  }
}
