import { clamp } from "../model/statistics.js";
import { Feasibility } from "./feasibility.js";
import { Market } from "./market.js";
import type { FloorOptions, Problem, WorkloadAllocation } from "./problem.js";
import { DemandTable } from "./table.js";

/**
 * A price of zero could never be multiplied up again. So prices are kept within the range that changes a share a
 * thousandfold.
 */
const LOG_PRICE_RANGE: number = Math.log(1000);

/**
 * FEA by the plain subgradient iteration. Each call takes one step, `price *= load^beta`, from the prices of the last,
 * and cuts the shares down to fit. It maximises the score at an efficiency of 0, whatever the problem asks for.
 */
export class SubgradientAllocator {
  private readonly table = new DemandTable();
  private readonly feasibility = new Feasibility(this.table);
  private readonly market = new Market(this.table);
  private readonly logPrices = new Map<string, number>();

  constructor(private readonly options: FloorOptions = {}) {}

  step(problem: Problem): WorkloadAllocation[] {
    const { table, market } = this;
    table.read(problem);
    this.feasibility.fitFloors(this.options.scaleFloorsTo);
    market.reset();
    market.beta = table.beta;
    const limit = Math.max(1, table.beta) * LOG_PRICE_RANGE;
    for (const [resource, name] of table.resourceNames.entries()) {
      market.logPrice[resource] = this.logPrices.get(name) ?? 0;
    }
    market.respond();
    for (const [resource, name] of table.resourceNames.entries()) {
      const moved = market.logPrice[resource]! + table.beta * Math.log(market.load[resource]!);
      market.logPrice[resource] = clamp(moved, -limit, limit);
      this.logPrices.set(name, market.logPrice[resource]);
    }
    market.respond();
    this.feasibility.removeOverload(market.share, market.load);
    return table.describe(problem, market.share);
  }
}
