import { clamp } from "../model/statistics.js";
import { copy, type Floats, floatsFor, NO_FLOATS } from "./buffers.js";
import { Curvature } from "./curvature.js";
import { LOAD_TOLERANCE } from "./feasibility.js";
import { FREE, type Market } from "./market.js";
import { findRoot } from "./root.js";

const MAX_ROUNDS: number = 50;
/**
 * While a load is further than this from its capacity, Newton steps overshoot and plain subgradient steps do better.
 */
const FAR: number = 0.3;
const MAX_PLAIN_STEPS: number = 4;
/**
 * A full Newton step is kept only if it cuts the imbalance to this fraction of the best so far, which rules out cycles.
 */
const PROGRESS: number = 0.7;
/** The most that one step may change the log of a share. */
const LONGEST_STEP: number = 3;

function logExcess(load: number): number {
  return load > 0 ? load * Math.log(load) : -1;
}

/**
 * The subgradient, taken as 0 for a resource that is already just full. Its price may be so high that the rounding
 * error in its load would outweigh every other resource.
 */
function plainExcess(load: number): number {
  return Math.abs(load - 1) > LOAD_TOLERANCE / 2 ? load - 1 : 0;
}

/** Moves prices along the dual's subgradient, load - 1, until every resource is full or free. */
export class PriceSolver {
  private readonly curvature: Curvature;
  private origin: Floats = NO_FLOATS;

  constructor(private readonly market: Market) {
    this.curvature = new Curvature(market);
  }

  /**
   * Starts from the market's prices, and leaves its shares and loads up to date. If it fails to converge, the duality
   * gap shows that.
   */
  run(): void {
    const { market } = this;
    market.changeBeta(market.table.beta);
    if (this.iterate() || this.approachFromOne()) return;
    // Moving weight within groups can keep prices circling. With the weights fixed, every step lowers the dual.
    market.groups.freeze();
    this.approachFromOne();
  }

  /**
   * At an extreme beta, shares jump with the smallest change of price. So this solves at a beta of 1, where they change
   * smoothly, and moves to the wanted beta in stages.
   */
  private approachFromOne(): boolean {
    const { market } = this;
    const { beta } = market.table;
    for (let resource = 0; resource < market.table.resourceCount; resource++) {
      if (market.logPrice[resource] !== FREE) market.logPrice[resource] = 0;
    }
    const stages = Math.ceil(Math.abs(Math.log2(beta)));
    for (let stage = 0; stage < stages; stage++) {
      market.changeBeta(beta ** (stage / stages));
      this.iterate();
    }
    market.changeBeta(beta);
    return this.iterate();
  }

  private iterate(): boolean {
    const { market } = this;
    this.origin = floatsFor(market.table.resourceCount, this.origin);
    market.respond();
    for (let step = 0; step < MAX_PLAIN_STEPS && market.imbalance() > FAR; step++) this.stepPlainly();
    let best = market.imbalance();
    for (let round = 0; round < MAX_ROUNDS && market.imbalance() > LOAD_TOLERANCE; round++) {
      this.searchPrices((resource) => market.logPrice[resource] === FREE);
      if (market.imbalance() > LOAD_TOLERANCE && !this.tryWholeStep(PROGRESS * best)) {
        this.searchPrices(() => true);
        this.descend();
      }
      best = Math.min(best, market.imbalance());
    }
    return market.imbalance() <= LOAD_TOLERANCE;
  }

  /** price *= load^beta, which is exact for a single resource with nobody at a bound. */
  private stepPlainly(): void {
    const { logPrice, load, table, beta } = this.market;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      logPrice[resource]! += beta * Math.log(load[resource]!);
    }
    this.market.respond();
  }

  /**
   * Sets each chosen price by a one-dimensional search. A multiplicative step cannot raise a price from zero, so this
   * is also how an idle resource gets a price again.
   */
  private searchPrices(chosen: (resource: number) => boolean): void {
    const { market } = this;
    let searched = false;
    for (let resource = 0; resource < market.table.resourceCount; resource++) {
      if (market.imbalanceOf(resource) <= LOAD_TOLERANCE / 2 || !chosen(resource)) continue;
      market.searchPrice(resource);
      searched = true;
    }
    if (searched) market.respond();
  }

  /**
   * Takes a full Newton step, and undoes it unless the imbalance falls to `goal`. A price that makes up all that its
   * users pay is moved in logarithms, and one that is a small part of that is moved linearly.
   */
  private tryWholeStep(goal: number): boolean {
    const { market, curvature, origin } = this;
    const { resourceCount } = market.table;
    const longest = LONGEST_STEP * market.beta;
    curvature.findDirection(logExcess);
    copy(market.logPrice, origin, resourceCount);
    for (let resource = 0; resource < resourceCount; resource++) {
      if (origin[resource] === FREE) continue;
      const part = curvature.ownPart[resource]!;
      const change = clamp(part * curvature.direction[resource]!, -longest, longest);
      const geometric = part > 1 - 1e-9 || change > 100;
      market.logPrice[resource]! += geometric ? change : Math.log1p(Math.max(-1, Math.expm1(change) / part));
    }
    market.respond();
    if (market.imbalance() <= goal) return true;
    copy(origin, market.logPrice, resourceCount);
    market.respond();
    return false;
  }

  /**
   * The fallback when a full step fails: a line search along the Newton direction, which is recomputed whenever a price
   * reaches zero.
   */
  private descend(): void {
    const { market, curvature } = this;
    const { resourceCount } = market.table;
    while (market.imbalance() > LOAD_TOLERANCE) {
      curvature.findDirection(plainExcess);
      copy(market.logPrice, this.origin, resourceCount);
      let steepestFall = 0;
      for (let resource = 0; resource < resourceCount; resource++) {
        steepestFall = Math.max(steepestFall, -curvature.direction[resource]!);
      }
      const startSlope = this.slope();
      if (!(startSlope > 0 && startSlope < Infinity)) return;
      const reach = 1 / Math.max(1, steepestFall);
      if (this.slopeAt(reach) < 0) {
        findRoot((logLength) => this.slopeAt(reach * Math.exp(logLength)) / startSlope, -0.5, 0.5, 0.1);
        return;
      }
      if (reach === 1) return;
    }
  }

  private slopeAt(length: number): number {
    const { market } = this;
    for (let resource = 0; resource < market.table.resourceCount; resource++) {
      const change = length * this.curvature.direction[resource]!;
      market.logPrice[resource] = change < 1e-15 - 1 ? FREE : this.origin[resource]! + Math.log1p(change);
    }
    market.respond();
    return this.slope();
  }

  /** How fast the dual falls along the direction, in units of the highest price that moves. */
  private slope(): number {
    const { origin } = this;
    const { direction } = this.curvature;
    const { load, table } = this.market;
    let highest = FREE;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      if (direction[resource] !== 0) highest = Math.max(highest, origin[resource]!);
    }
    let slope = 0;
    for (let resource = 0; resource < table.resourceCount; resource++) {
      if (direction[resource] === 0) continue;
      slope += Math.exp(origin[resource]! - highest) * direction[resource]! * plainExcess(load[resource]!);
    }
    return slope;
  }
}
