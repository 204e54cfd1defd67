import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { type Floats, fill, floatsFor, NO_FLOATS } from "./buffers.js";
import type { DemandTable } from "./table.js";

/** Loads this close to the capacity count as equal to it. */
export const LOAD_TOLERANCE: number = 1e-9;
const ROUNDING: number = 1e-14;
const BEARABLE_CUT: number = 1e-6;

/** Floors that need more of a resource than there is. */
export class FloorsError extends InputError {
  constructor(
    readonly resource: string,
    load: number,
  ) {
    super(
      `The floors (minRate) need ${Number((load * 100).toPrecision(load < 1.001 ? 11 : 5))}% of ${quoted(resource)}. ` +
        "Lower the floors of the workloads that use it, or raise its capacity.",
    );
  }
}

/** Holds a table's floors, and the shares that are handed out, within the capacity. */
export class Feasibility {
  /** The fraction of each resource that the floors take. */
  private floorLoad: Floats = NO_FLOATS;
  private factor: Floats = NO_FLOATS;

  constructor(private readonly table: DemandTable) {}

  /** Refuses floors that do not fit or, given a limit, scales them down to it. Returns the smallest factor used. */
  fitFloors(limit: number | undefined): number {
    const { table } = this;
    this.floorLoad = floatsFor(table.resourceCount, this.floorLoad);
    this.factor = floatsFor(table.resourceCount, this.factor);
    table.measureLoad(table.floor, this.floorLoad);
    let fullest = 0;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      const load = this.floorLoad[resource]!;
      if (limit === undefined && load > 1 + LOAD_TOLERANCE) throw new FloorsError(table.resourceNames[resource]!, load);
      fullest = Math.max(fullest, load);
    }
    const scale = limit !== undefined && fullest > limit + LOAD_TOLERANCE ? this.scaleFloors(limit) : 1;
    if (fullest > 1 - LOAD_TOLERANCE) this.pinToFloors();
    return scale;
  }

  /** Takes any overload out of what workloads get above their floors, sparing those at a ceiling if others can bear it. */
  removeOverload(share: Floats, load: Floats): void {
    const { table, factor, floorLoad } = this;
    const { rowCount, resourceCount, floor, ceiling } = table;
    let overloaded = false;
    for (let resource = 0; resource < resourceCount; resource++) overloaded ||= load[resource]! > 1 + ROUNDING;
    if (!overloaded) return;

    fill(factor, resourceCount, 0);
    for (let row = 0; row < rowCount; row++) {
      const kept = share[row] === ceiling[row] ? share[row]! : floor[row]!;
      if (kept > 0) table.addLoad(row, kept, factor);
    }
    const sparesCeilings = this.findFactors(load, factor) >= 1 - BEARABLE_CUT;
    if (!sparesCeilings) this.findFactors(load, floorLoad);
    for (let row = 0; row < rowCount; row++) {
      if (sparesCeilings && share[row] === ceiling[row]) continue;
      share[row] = floor[row]! + (share[row]! - floor[row]!) * table.leastInRow(row, factor);
    }
  }

  /** Raises, in proportion to weight, every share that has room left on all its resources. Keeps `load` up to date. */
  handOutLeftovers(weight: Floats, share: Floats, load: Floats): void {
    const { table } = this;
    const { rowCount, resourceCount, ceiling } = table;
    // Each round fills a resource or brings a row to its ceiling.
    for (let round = 0; round <= rowCount + resourceCount; round++) {
      table.measureLoad(share, load);
      const room = load.map((taken) => 1 - taken);
      const pace = new Float64Array(resourceCount);
      const rising: number[] = [];
      for (let row = 0; row < rowCount; row++) {
        if (share[row]! >= ceiling[row]! || table.leastInRow(row, room) <= LOAD_TOLERANCE) continue;
        rising.push(row);
        table.addLoad(row, weight[row]!, pace);
      }
      if (rising.length === 0) return;
      const level = pace.reduce((least, used, at) => (used > 0 ? Math.min(least, room[at]! / used) : least), Infinity);
      for (const row of rising) share[row] = Math.min(ceiling[row]!, share[row]! + level * weight[row]!);
    }
  }

  /**
   * For each resource, sets the factor by which the load that may be cut must shrink to fit beside the load that is
   * kept. Returns the smallest factor.
   */
  private findFactors(wholeLoad: Floats, keptLoad: Floats): number {
    let least = 1;
    for (let resource = 0; resource < this.table.resourceCount; resource++) {
      const load = wholeLoad[resource]!;
      const kept = keptLoad[resource]!;
      this.factor[resource] = load <= 1 + ROUNDING ? 1 : kept < 1 ? (1 - kept) / (load - kept) : 0;
      least = Math.min(least, this.factor[resource]!);
    }
    return least;
  }

  /**
   * Scales down only the floors that use an overcommitted resource. A floor larger than the whole resource counts as
   * the whole resource.
   */
  private scaleFloors(limit: number): number {
    const { table, factor, floorLoad } = this;
    const asked = table.floor.slice(0, table.rowCount);
    for (let row = 0; row < table.rowCount; row++) table.floor[row] = Math.min(1, asked[row]!);
    table.measureLoad(table.floor, floorLoad);
    for (let resource = 0; resource < table.resourceCount; resource++) {
      factor[resource] = Math.min(1, limit / floorLoad[resource]!);
    }
    let least = 1;
    for (let row = 0; row < table.rowCount; row++) {
      if (asked[row] === 0) continue;
      table.floor[row]! *= table.leastInRow(row, factor);
      least = Math.min(least, table.floor[row]! / asked[row]!);
    }
    table.measureLoad(table.floor, floorLoad);
    return least;
  }

  /** No finite price would clear a resource that floors fill, so its users are fixed where they are. */
  private pinToFloors(): void {
    const { table, factor: room } = this;
    for (let resource = 0; resource < table.resourceCount; resource++) room[resource] = 1 - this.floorLoad[resource]!;
    for (let row = 0; row < table.rowCount; row++) {
      if (table.leastInRow(row, room) < LOAD_TOLERANCE) table.ceiling[row] = table.floor[row]!;
    }
  }
}
