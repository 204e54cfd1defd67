import { CPU, type PerResource, type ResourceId } from "../model/resources.js";
import type { JobCounters, UnitKind } from "./host.js";
import { RateEstimate } from "./rate.js";
import { AdaptiveMean } from "./smoothing.js";

/** The counters are too coarse to give a rate over less time than this, so such a reading is left for the next step. */
export const SHORTEST_READING_SECONDS: number = 0.1;
/** Two cycles of long turns on a GPU. A shorter reading could fall wholly between turns, and show no use at all. */
const LONG_TURNS_READING_SECONDS = 1.2;

/** One job's use of one resource, in cores or devices. Spinning is left out. */
export class ResourceUse {
  readonly used: AdaptiveMean = new AdaptiveMean();
  readonly waited: AdaptiveMean = new AdaptiveMean();
  /** The latest reading, unsmoothed. */
  usedNow: number = 0;
  waitedNow: number = 0;
  usedTotal: number = 0;
  waitedTotal: number = 0;
  /** What the job's weight on this resource is multiplied by, to make up for what the host fails to deliver. */
  gain: number = 1;

  constructor(
    readonly resource: ResourceId,
    readonly capacity: number,
  ) {}
}

/** Turns a job's growing counters into smoothed rates. */
export class Usage {
  /** The CPU first, and then each GPU that the job has touched. */
  readonly uses: ResourceUse[];
  readonly spin: AdaptiveMean = new AdaptiveMean();
  readonly slept: AdaptiveMean = new AdaptiveMean();
  units: RateEstimate = new RateEstimate();
  unitKind: UnitKind | null = null;
  /** The length of the reading taken in this step, or 0 if there was none. */
  readSeconds: number = 0;
  unitsNow: number = 0;
  sleptNow: number = 0;
  /** The latest reading was too far from the means to be noise, so they have restarted from it. */
  changed: boolean = false;
  hasHistory: boolean = false;
  private readAtSeconds: number | null = null;
  private spinTotal: number = 0;
  private sleptTotal: number = 0;
  private unitsTotal: number = 0;

  constructor(private readonly capacity: Readonly<PerResource>) {
    this.uses = [new ResourceUse(CPU, capacity[CPU] ?? 1)];
  }

  /** Units a second, or null for a job that counts none. */
  get rate(): number | null {
    return this.unitKind === null ? null : this.units.rate;
  }

  /** The rate that follows from the job's smoothed use. It is steadier than the counted rate, and 0 while unknown. */
  get steadyRate(): number {
    let use = 0;
    for (const { used, capacity } of this.uses) use += used.value / capacity;
    return this.units.unitsFor(use);
  }

  /** The rate that the job would reach with these amounts, or 0 while unknown. */
  rateFor(amounts: Readonly<PerResource>): number {
    let use = 0;
    for (const { resource, capacity } of this.uses) use += (amounts[resource] ?? 0) / capacity;
    return this.units.unitsFor(use);
  }

  read(counters: JobCounters | undefined, atSeconds: number, due: boolean): void {
    this.readSeconds = 0;
    if (!counters) return;
    const shortestSeconds = counters.takesLongTurns ? LONG_TURNS_READING_SECONDS : SHORTEST_READING_SECONDS;
    if (this.readAtSeconds === null) {
      // An adopted or resumed job comes with totals from before.
      this.takeReading(counters, 1);
      this.readAtSeconds = atSeconds;
    } else if (due && atSeconds - this.readAtSeconds >= shortestSeconds) {
      this.readSeconds = atSeconds - this.readAtSeconds;
      this.readAtSeconds = atSeconds;
      // Units of a new kind cover only part of this reading, and would make each seem to cost more than it does.
      const unitsAreWhole = counters.unitKind !== null && counters.unitKind === this.unitKind;
      this.takeReading(counters, this.readSeconds);
      this.smooth(this.readSeconds, unitsAreWhole);
    }
  }

  private takeReading(counters: JobCounters, seconds: number): void {
    this.noticeNewResources(counters);
    for (const use of this.uses) {
      const usedTotal = Math.max(use.usedTotal, counters.usedSeconds[use.resource] ?? 0);
      const waitedTotal = Math.max(use.waitedTotal, counters.waitedSeconds[use.resource] ?? 0);
      use.usedNow = (usedTotal - use.usedTotal) / seconds;
      use.waitedNow = (waitedTotal - use.waitedTotal) / seconds;
      use.usedTotal = usedTotal;
      use.waitedTotal = waitedTotal;
    }
    this.subtractSpin(counters.spinSeconds, seconds);
    this.sleptNow = Math.max(0, counters.sleptSeconds - this.sleptTotal) / seconds;
    this.sleptTotal = counters.sleptSeconds;
    if (counters.unitKind !== this.unitKind) {
      this.units = new RateEstimate();
      this.unitKind = counters.unitKind;
      this.unitsTotal = counters.units;
    }
    this.unitsNow = Math.max(0, counters.units - this.unitsTotal);
    this.unitsTotal = counters.units;
  }

  private noticeNewResources(counters: JobCounters): void {
    for (const resource in this.capacity) {
      if (resource === CPU || !(counters.usedSeconds[resource] || counters.waitedSeconds[resource])) continue;
      if (this.uses.some((use) => use.resource === resource)) continue;
      this.uses.push(new ResourceUse(resource, this.capacity[resource]!));
    }
  }

  /**
   * Spinning is taken out of the CPU's use, and in proportion out of its waiting: waiting for a core to spin on is no
   * demand.
   */
  private subtractSpin(spinTotal: number, seconds: number): void {
    const cpu = this.uses[0]!;
    const spin = Math.min(cpu.usedNow, Math.max(0, spinTotal - this.spinTotal) / seconds);
    // Spin time beyond this reading's CPU time is carried to the next, since the hook and the kernel count at different
    // instants.
    this.spinTotal =
      this.readAtSeconds === null ? spinTotal : Math.max(this.spinTotal + spin * seconds, spinTotal - 0.05);
    if (spin > 0) {
      cpu.waitedNow *= 1 - spin / cpu.usedNow;
      cpu.usedNow -= spin;
    }
    if (this.readSeconds > 0) this.spin.follow(spin, seconds);
  }

  /** A change on one resource restarts the means of all, so that their proportions always describe the same period. */
  private smooth(seconds: number, unitsAreWhole: boolean): void {
    this.changed = false;
    let use = 0;
    for (const { used, usedNow, capacity } of this.uses) {
      if (used.isChange(usedNow, seconds)) this.changed = true;
      use += (usedNow * seconds) / capacity;
    }
    for (const { used, usedNow, waited, waitedNow } of this.uses) {
      used.add(usedNow, seconds, this.changed);
      waited.add(waitedNow, seconds, waited.isChange(waitedNow, seconds) || this.changed);
    }
    this.slept.follow(this.sleptNow, seconds);
    if (unitsAreWhole) this.units.add(this.unitsNow, use, seconds);
    this.hasHistory = true;
  }
}
