import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { type Floats, floatsFor, NO_FLOATS } from "./buffers.js";
import type { DemandTable } from "./table.js";

/** Loads this close to the capacity count as equal to it. */
export const LOAD_TOLERANCE: number = 1e-9;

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
export class Limits {
  /** The fraction of each resource that the floors take. */
  floorLoad: Floats = NO_FLOATS;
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

  /** Takes any overload out of what the workloads on that resource get above their floors. */
  removeOverload(share: Floats): void {
    const { table, factor, floorLoad } = this;
    table.measureLoad(share, factor);
    let overloaded = false;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      const load = factor[resource]!;
      const reserved = floorLoad[resource]!;
      overloaded ||= load > 1;
      factor[resource] = load > 1 && reserved < 1 ? (1 - reserved) / (load - reserved) : 1;
    }
    if (!overloaded) return;
    for (let row = 0; row < table.rowCount; row++) {
      const floor = table.floor[row]!;
      share[row] = floor + (share[row]! - floor) * table.leastInRow(row, factor);
    }
  }

  /** Only floors on an overcommitted resource shrink, and an absurd one counts for no more than the whole resource. */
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
