import { clamp } from "../../model/statistics.js";
import { type MachineKind, wattsAt } from "../../schedule/consolidation/machine.js";
import { PERIOD_SECONDS } from "./load.js";
import { MIGRATION_OVERHEAD, type Server } from "./server.js";

/** Sums over all hosts since the start. Work is in MIPS-seconds. */
export class FleetTotals {
  joules = 0;
  activeSeconds = 0;
  violatingSeconds = 0;
  capacityWork = 0;
  demandedWork = 0;
  unmetWork = 0;
  migrationLossWork = 0;
  shutdowns = 0;
}

export interface PeriodClock {
  readonly nowSeconds: number;
  /** How far the current period has run, from 0 to 1. */
  readonly progress: number;
  afterThisInstant(action: () => void): void;
}

/** Adds up energy and violations. Every change to a server must come between `settle` and `measure`. */
export interface Meter {
  readonly totals: FleetTotals;
  /** Counts the time up to now. */
  settle(server: Server): void;
  /** Takes note of what the server holds from now on. */
  measure(server: Server): void;
  /** Does both for every server. */
  refreshAll(): void;
}

/** The mean power while the load runs in a line from `low` to `high`. */
function meanWatts(kind: MachineKind, low: number, high: number): number {
  if (high - low < 1e-6) return wattsAt(kind, low);
  const step = kind.capacity / (kind.watts.length - 1);
  let area = 0;
  for (let from = low, corner = Math.floor(low / step) + 1; from < high; corner++) {
    const to = from >= kind.capacity ? high : Math.min(high, corner * step);
    area += (to - from) * wattsAt(kind, (from + to) / 2);
    from = to;
  }
  return area / (high - low);
}

/** A server's sums in MIPS at `seconds`, and how fast each changes a second. */
class Lines {
  seconds = 0;
  isOn = false;
  demand = 0;
  demandSlope = 0;
  sending = 0;
  sendingSlope = 0;
  load = 0;
  loadSlope = 0;
}

/** Between two events every demand is a straight line, so energy and overload are integrated exactly. */
export class PhysicalMeter implements Meter {
  readonly totals: FleetTotals = new FleetTotals();
  private readonly lines: Lines[];

  constructor(
    private readonly servers: readonly Server[],
    private readonly clock: PeriodClock,
  ) {
    this.lines = servers.map(() => new Lines());
  }

  settle({ id, kind, readySeconds }: Server): void {
    const { totals } = this;
    const lines = this.lines[id]!;
    if (!lines.isOn) return;
    const seconds = this.clock.nowSeconds - lines.seconds;
    const endLoad = Math.max(0, lines.load + lines.loadSlope * seconds);
    const low = Math.min(lines.load, endLoad);
    const high = Math.max(lines.load, endLoad);
    const wakingSeconds = clamp(readySeconds - lines.seconds, 0, seconds);
    const loss = MIGRATION_OVERHEAD * (lines.sending + (lines.sendingSlope * seconds) / 2) * seconds;
    totals.joules +=
      wakingSeconds * wattsAt(kind, kind.capacity) + (seconds - wakingSeconds) * meanWatts(kind, low, high);
    totals.activeSeconds += seconds;
    totals.capacityWork += kind.capacity * seconds;
    totals.demandedWork += (lines.demand + (lines.demandSlope * seconds) / 2) * seconds;
    totals.migrationLossWork += loss;
    totals.unmetWork += loss;
    if (high > kind.capacity) {
      const saturatedSeconds = low >= kind.capacity ? seconds : (seconds * (high - kind.capacity)) / (high - low);
      totals.violatingSeconds += saturatedSeconds;
      totals.unmetWork += saturatedSeconds * ((high + Math.max(low, kind.capacity)) / 2 - kind.capacity);
    }
  }

  measure(server: Server): void {
    const { nowSeconds, progress } = this.clock;
    const lines = this.lines[server.id]!;
    if (lines.isOn && !server.isOn) this.totals.shutdowns++;
    let demand = 0;
    let demandRise = 0;
    let sending = 0;
    let sendingRise = 0;
    let receiving = 0;
    let receivingRise = 0;
    for (const vm of server.vms) {
      demand += vm.mipsAt(progress);
      demandRise += vm.endMips - vm.startMips;
      if (!vm.isBeingCopied) continue;
      sending += vm.mipsAt(progress);
      sendingRise += vm.endMips - vm.startMips;
    }
    for (const vm of server.incoming) {
      if (!vm.isBeingCopied) continue;
      receiving += vm.mipsAt(progress);
      receivingRise += vm.endMips - vm.startMips;
    }
    lines.seconds = nowSeconds;
    lines.isOn = server.isOn;
    lines.demand = demand;
    lines.demandSlope = demandRise / PERIOD_SECONDS;
    lines.sending = sending;
    lines.sendingSlope = sendingRise / PERIOD_SECONDS;
    lines.load = demand + MIGRATION_OVERHEAD * receiving;
    lines.loadSlope = (demandRise + MIGRATION_OVERHEAD * receivingRise) / PERIOD_SECONDS;
  }

  refreshAll(): void {
    for (const server of this.servers) {
      if (!server.isOn) continue;
      this.settle(server);
      this.measure(server);
    }
  }

  isSaturated(server: Server): boolean {
    const lines = this.lines[server.id]!;
    return lines.load + lines.loadSlope * (this.clock.nowSeconds - lines.seconds) > server.kind.capacity;
  }
}
