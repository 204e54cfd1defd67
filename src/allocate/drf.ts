import { type Floats, fill, floatsFor, NO_FLOATS } from "./buffers.js";
import { Feasibility, LOAD_TOLERANCE } from "./feasibility.js";
import { Groups } from "./groups.js";
import type { Allocation, FloorOptions, FloorScale, Problem } from "./problem.js";
import { findRoot } from "./root.js";
import { DemandTable } from "./table.js";

/**
 * Weighted Dominant Resource Fairness by progressive filling. Dominant shares rise in proportion to the weights, and a
 * workload stops at its ceiling or when a resource that it uses is full. For a group, the sum of its members' rises.
 */
export class DrfAllocator {
  private readonly table = new DemandTable();
  private readonly feasibility = new Feasibility(this.table);
  private readonly groups = new Groups(this.table);
  private share: Floats = NO_FLOATS;
  private cost: Floats = NO_FLOATS;
  private load: Floats = NO_FLOATS;
  private ceilingLoad: Floats = NO_FLOATS;

  constructor(private readonly options: FloorOptions = {}) {}

  /** Trusts the problem's numbers: check what users wrote first. */
  solve(problem: Problem): Pick<Allocation, "iterations" | "workloads"> & FloorScale {
    const { table } = this;
    table.read(problem);
    const floorScale = this.feasibility.fitFloors(this.options.scaleFloorsTo);
    this.groups.reset();
    this.share = floatsFor(table.rowCount, this.share);
    this.cost = floatsFor(table.rowCount, this.cost);
    this.load = floatsFor(table.resourceCount, this.load);
    this.ceilingLoad = floatsFor(table.resourceCount, this.ceilingLoad);

    let iterations = 0;
    for (let logLevel = 0; this.isAnyScarce() && iterations < table.resourceCount; iterations++) {
      logLevel = findRoot((tried) => -Math.log(this.fullestAt(Math.exp(tried))), logLevel, 0.25, 1e-13);
      this.stopUsersOfFullResources(this.fullestAt(Math.exp(logLevel)));
    }
    // Whoever has not been stopped can have all that it wants.
    this.feasibility.removeOverload(table.ceiling, this.ceilingLoad);
    return { iterations, workloads: table.describe(problem, table.ceiling), floorScale };
  }

  private isAnyScarce(): boolean {
    this.table.measureLoad(this.table.ceiling, this.ceilingLoad);
    for (let resource = 0; resource < this.table.resourceCount; resource++) if (this.isScarce(resource)) return true;
    return false;
  }

  private isScarce(resource: number): boolean {
    return this.ceilingLoad[resource]! > 1 + LOAD_TOLERANCE;
  }

  /** The highest load on a scarce resource when each unit of weight gets `level`. */
  private fullestAt(level: number): number {
    const { table, groups, share } = this;
    fill(this.cost, table.rowCount, 1 / level);
    groups.balanceAll(this.cost);
    for (let row = 0; row < table.rowCount; row++) share[row] = groups.shareAt(row, 1 / level);
    table.measureLoad(share, this.load);
    let fullest = 0;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      if (this.isScarce(resource)) fullest = Math.max(fullest, this.load[resource]!);
    }
    return fullest;
  }

  private stopUsersOfFullResources(fullest: number): void {
    const { table, load: room } = this;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      room[resource] = this.isScarce(resource) ? fullest - room[resource]! : 1;
    }
    for (let row = 0; row < table.rowCount; row++) {
      if (table.leastInRow(row, room) > 1e-12) continue;
      table.floor[row] = this.share[row]!;
      table.ceiling[row] = this.share[row]!;
    }
  }
}
