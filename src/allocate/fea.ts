import { copy, type Floats, floatsFor, NO_FLOATS, total } from "./buffers.js";
import { Feasibility, LOAD_TOLERANCE } from "./feasibility.js";
import { InteriorPoint } from "./interior.js";
import { FREE, Market } from "./market.js";
import { PriceSolver } from "./price-solver.js";
import type { Allocation, FloorOptions, FloorScale, Problem } from "./problem.js";
import { boundWithEfficiency, gapBetween, logMeanShare, objective, scoreFrom } from "./score.js";
import { DemandTable } from "./table.js";

/** Fairness-efficiency allocation. Each solve starts from the prices of the last, so keep one allocator per system. */
export class FeaAllocator {
  private readonly table = new DemandTable();
  private readonly feasibility = new Feasibility(this.table);
  private readonly market = new Market(this.table);
  private readonly priceSolver = new PriceSolver(this.market);
  private readonly interior = new InteriorPoint(this.table);
  /** The weights that the score uses: after groups have moved weight between their members, and adding up to 1. */
  private weight: Floats = NO_FLOATS;
  private price: Floats = NO_FLOATS;
  private pricedNames: string[] = [];

  constructor(private readonly options: FloorOptions = {}) {}

  /** Trusts the problem's numbers: check what users wrote first. */
  solve(problem: Problem): Allocation & FloorScale {
    const { table, market } = this;
    table.read(problem);
    const floorScale = this.feasibility.fitFloors(this.options.scaleFloorsTo);
    market.reset();
    this.carryPricesOver();
    this.priceSolver.run();
    const fairBound = this.readMarket();
    const refines = table.efficiency > 0 && total(market.share, table.rowCount) > 0;
    const { bound, steps } = refines ? this.addEfficiency() : { bound: fairBound, steps: 0 };
    this.feasibility.removeOverload(market.share, market.load);
    const value = objective(table, this.weight, market.share);
    const score = scoreFrom(table, value);
    return {
      score,
      gap: score > 0 ? gapBetween(table, value, bound) : 0,
      iterations: market.responses + steps,
      prices: Object.fromEntries(
        table.resourceNames.map((name, resource) => [name, this.price[resource]! / (1 + table.efficiency)]),
      ),
      workloads: table.describe(problem, market.share),
      floorScale,
    };
  }

  /** The score of other rates, in the order of the workloads, for the problem that was last solved. */
  scoreOf(rates: readonly number[]): number {
    const { table } = this;
    const share = new Float64Array(table.rowCount).map(
      (_, row) => rates[table.workloadIndex[row]!]! * table.sharePerRate[row]!,
    );
    return scoreFrom(table, objective(table, this.weight, share));
  }

  private carryPricesOver(): void {
    const { table, pricedNames } = this;
    const { logPrice, load } = this.market;
    if (table.resourceNames !== pricedNames) {
      const known = new Map(pricedNames.map((name, resource) => [name, logPrice[resource]!]));
      for (const [resource, name] of table.resourceNames.entries()) logPrice[resource] = known.get(name) ?? 0;
      this.pricedNames = table.resourceNames;
    }
    // A resource that can satisfy everyone is free, even when that fills it exactly and any low price would clear it.
    table.measureLoad(table.ceiling, load);
    for (let resource = 0; resource < table.resourceCount; resource++) {
      if (load[resource]! <= 1 + LOAD_TOLERANCE) logPrice[resource] = FREE;
    }
  }

  /**
   * Copies the weights and prices from the market, and returns the dual bound on the objective at an efficiency of 0.
   */
  private readMarket(): number {
    const { table, market } = this;
    const { rowCount, resourceCount, beta } = table;
    this.weight = floatsFor(rowCount, this.weight);
    this.price = floatsFor(resourceCount, this.price);
    copy(market.groups.weight, this.weight, rowCount);
    const totalWeight = total(this.weight, rowCount);
    for (let row = 0; row < rowCount; row++) this.weight[row]! /= totalWeight;

    const logMean = logMeanShare(table, this.weight, market.share);
    const logUnit = beta * Math.log(totalWeight) + (1 - beta) * logMean;
    let unsold = 0;
    for (let resource = 0; resource < resourceCount; resource++) {
      const logPrice = market.logPrice[resource]!;
      this.price[resource] = logPrice === FREE ? 0 : Math.exp(logPrice - logUnit);
      unsold += this.price[resource]! * (1 - market.load[resource]!);
    }
    return logMean + Math.log1p(unsold);
  }

  /** Moves from the fair shares to the best ones, keeping the weights, and bounds the objective. */
  private addEfficiency(): { bound: number; steps: number } {
    const { table, weight, price, interior } = this;
    const { share, logPrice } = this.market;
    if (!this.isTotalAtItsMost()) {
      interior.solve(weight, share, price);
      const bound = boundWithEfficiency(table, weight, share, price);
      // Where more would hardly raise the score, the barriers leave a resource partly unused.
      this.feasibility.handOutLeftovers(weight, share, this.market.load);
      return { bound, steps: interior.steps };
    }
    const bonus = table.efficiency / total(share, table.rowCount);
    for (let resource = 0; resource < table.resourceCount; resource++)
      if (logPrice[resource] !== FREE) price[resource]! += bonus;
    return { bound: boundWithEfficiency(table, weight, share, price), steps: 0 };
  }

  /**
   * Whether the fair shares already have the largest possible sum. That holds when every workload either uses no full
   * resource, or uses the full ones in the amount of its dominant share, as on a machine with only a CPU.
   */
  private isTotalAtItsMost(): boolean {
    const { table, market } = this;
    const isFull = market.logPrice.map((logPrice) => (logPrice === FREE ? 0 : 1));
    for (let row = 0; row < table.rowCount; row++) {
      const taken = table.weighRow(row, isFull);
      if (taken !== 0 && Math.abs(taken - 1) > LOAD_TOLERANCE) return false;
    }
    return true;
  }
}
