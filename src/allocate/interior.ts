import { clamp } from "../model/statistics.js";
import { Barrier } from "./barrier.js";
import { type Floats, floatsFor, NO_FLOATS, total } from "./buffers.js";
import { LOAD_TOLERANCE } from "./limits.js";
import { LinearSystem } from "./linear.js";
import { logMeanShare } from "./score.js";
import type { DemandTable } from "./table.js";

const FIRST_SOFTNESS: number = 0.1;
const SOFTNESS_FACTOR: number = 0.1;
const STAGES: number = 10;
const MAX_STEPS_PER_STAGE: number = 200;
const SHARE_TOLERANCE: number = 1e-6;
const MAX_HALVINGS: number = 40;
/** As a part of the mean weight. A barrier any weaker lets its row hit a bound and block everyone's step. */
const LEAST_BARRIER: number = 1e-3;

/**
 * Maximises the objective when efficiency counts, by a primal-dual interior-point method. Prices alone will not do:
 * a well-off workload's share hangs on the difference between its price and the bonus for efficiency, which rounding
 * wipes out. The barriers are weighted, so workloads that the objective cannot tell apart share by weight.
 */
export class InteriorPoint {
  steps: number = 0;
  private readonly floors = new Barrier();
  private readonly ceilings = new Barrier();
  private readonly capacities = new Barrier();
  private readonly barriers: Barrier[] = [this.floors, this.ceilings, this.capacities];
  private readonly system = new LinearSystem();
  private weight: Floats = NO_FLOATS;
  private share: Floats = NO_FLOATS;
  private trial: Floats = NO_FLOATS;
  /** The slope of the log mean share. */
  private marginal: Floats = NO_FLOATS;
  /** How far a row moves per unit of force, and the force on it. */
  private give: Floats = NO_FLOATS;
  private force: Floats = NO_FLOATS;
  private perResource: Floats = NO_FLOATS;
  private softness: number = 0;
  private beta: number = 0;

  constructor(private readonly table: DemandTable) {}

  /** Writes the best shares and their prices. The weights add up to 1. */
  solve(weight: Floats, share: Floats, price: Floats): void {
    const { table } = this;
    this.weight = weight;
    this.share = share;
    this.softness = FIRST_SOFTNESS * (1 + table.efficiency);
    this.start();
    for (let stage = 1; stage <= STAGES; stage++, this.softness *= SOFTNESS_FACTOR) {
      // A large beta makes the objective nearly a minimum, whose corners must sharpen no faster than the barriers'.
      this.beta = Math.min(table.beta, SOFTNESS_FACTOR ** -stage);
      for (let step = 0; step < MAX_STEPS_PER_STAGE; step++) {
        const gain = this.step();
        if (stage < STAGES ? gain < this.softness : this.hasSettled()) break;
      }
    }
    for (let resource = 0; resource < table.resourceCount; resource++)
      price[resource] = this.capacities.price[resource]!;
    this.snapToBounds();
  }

  /** Every row takes half of what its weight would get of the room above the floors. */
  private start(): void {
    const { table, share, softness } = this;
    const { rowCount, resourceCount, floor, ceiling } = table;
    const weight = this.weight.map((own) => Math.max(own, LEAST_BARRIER / rowCount));
    this.steps = 0;
    this.floors.resize(rowCount);
    this.ceilings.resize(rowCount);
    this.capacities.resize(resourceCount);
    this.trial = floatsFor(rowCount, this.trial);
    this.marginal = floatsFor(rowCount, this.marginal);
    this.give = floatsFor(rowCount, this.give);
    this.force = floatsFor(rowCount, this.force);
    this.perResource = floatsFor(resourceCount, this.perResource);

    const level = this.perResource;
    const load = this.capacities.change;
    table.measureLoad(weight, level);
    table.measureLoad(floor, load);
    for (let resource = 0; resource < resourceCount; resource++)
      level[resource] = (1 - load[resource]!) / level[resource]!;
    for (let row = 0; row < rowCount; row++) {
      const range = ceiling[row]! - floor[row]!;
      const rise = range > 0 ? Math.min(range, weight[row]! * table.leastInRow(row, level)) / 2 : 0;
      share[row] = floor[row]! + rise;
      this.floors.start(row, rise > 0 ? weight[row]! : 0, rise, softness);
      this.ceilings.start(row, rise > 0 ? weight[row]! : 0, range - rise, softness);
    }
    table.measureLoad(share, load);
    for (let resource = 0; resource < resourceCount; resource++) {
      const room = 1 - load[resource]!;
      this.capacities.start(resource, 1 / resourceCount, room < LOAD_TOLERANCE / 4 ? 1 : room, softness);
    }
  }

  /** One Newton step, shortened until it gains. Returns the gain that its slope promised. */
  private step(): number {
    const { table, share, trial, softness, barriers } = this;
    const { change } = this.floors;
    const logMean = logMeanShare(table, this.weight, share, this.beta);
    const totalShare = total(share, table.rowCount);
    this.findForces(logMean, table.efficiency / totalShare);
    this.findDirection(table.efficiency / totalShare ** 2);

    const totalChange = total(change, table.rowCount) / totalShare;
    let slope = table.efficiency * totalChange;
    for (let row = 0; row < table.rowCount; row++) slope += this.marginal[row]! * change[row]!;
    let length = 1;
    for (const barrier of barriers) {
      slope += softness * barrier.slope();
      length = Math.min(length, barrier.longestStep());
    }
    const rounding = (1e-13 * (1 + table.efficiency + Math.abs(logMean))) / Math.min(1, Math.abs(1 - this.beta) || 1);
    for (let halving = 0; halving < MAX_HALVINGS; halving++, length /= 2) {
      for (let row = 0; row < table.rowCount; row++) trial[row] = share[row]! + length * change[row]!;
      let gain = logMeanShare(table, this.weight, trial, this.beta) - logMean;
      gain += table.efficiency * Math.log1p(length * totalChange);
      for (const barrier of barriers) gain += softness * barrier.gain(length);
      if (!(gain >= 0.01 * length * slope - rounding)) continue;
      for (const barrier of barriers) barrier.advance(length, softness);
      for (let row = 0; row < table.rowCount; row++) share[row] = trial[row]!;
      break;
    }
    this.steps++;
    return slope;
  }

  private findForces(logMean: number, bonus: number): void {
    const { table, floors, ceilings, share, marginal, softness, beta } = this;
    for (let row = 0; row < table.rowCount; row++) {
      if (floors.weight[row] === 0) {
        marginal[row] = this.give[row] = this.force[row] = 0;
        continue;
      }
      marginal[row] = Math.exp((beta - 1) * logMean - beta * Math.log(share[row]! / this.weight[row]!));
      const surplus = marginal[row]! + (bonus - table.weighRow(row, this.capacities.price));
      this.force[row] = surplus + floors.push(row, softness) - ceilings.push(row, softness);
      this.give[row] = 1 / ((beta * marginal[row]!) / share[row]! + floors.stiffness(row) + ceilings.stiffness(row));
    }
  }

  /**
   * The Hessian is diagonal apart from one term for each resource, one for the total share and one for the mean, so
   * the system has only that many unknowns: the changes of the prices, of the bonus and of the scale of the marginals.
   */
  private findDirection(bonusCurvature: number): void {
    const { table, system, capacities, give, force, marginal, perResource: priceChange } = this;
    const { rowCount, resourceCount, firstEntry, entryResource, entryUse } = table;
    const [totalAt, meanAt, size] = [resourceCount, resourceCount + 1, resourceCount + 2];
    const last = resourceCount - 1;
    system.clear(size);
    const { matrix, vector } = system;
    const addEquation = (row: number, at: number, coefficient: number): void => {
      const moved = coefficient * give[row]!;
      for (let entry = firstEntry[row]!; entry < firstEntry[row + 1]!; entry++) {
        matrix[at * size + last - entryResource[entry]!]! += moved * entryUse[entry]!;
      }
      matrix[at * size + totalAt]! += moved;
      matrix[at * size + meanAt]! += moved * marginal[row]!;
      vector[at]! += moved * force[row]!;
    };
    for (let row = 0; row < rowCount; row++) {
      for (let entry = firstEntry[row]!; entry < firstEntry[row + 1]!; entry++) {
        addEquation(row, last - entryResource[entry]!, entryUse[entry]!);
      }
      addEquation(row, totalAt, bonusCurvature);
      addEquation(row, meanAt, (1 - this.beta) * marginal[row]!);
    }
    for (let resource = 0; resource < resourceCount; resource++) {
      const at = last - resource;
      const slack = 1 / capacities.stiffness(resource);
      matrix[at * size + at] = matrix[at * size + at]! * (1 + 1e-15) + slack;
      vector[at]! += slack * (capacities.push(resource, this.softness) - capacities.price[resource]!);
    }
    matrix[totalAt * size + totalAt]! += 1;
    matrix[meanAt * size + meanAt]! += 1;
    system.solve();

    for (let resource = 0; resource < resourceCount; resource++) priceChange[resource] = vector[last - resource]!;
    for (let row = 0; row < rowCount; row++) {
      const resisted = table.weighRow(row, priceChange) + vector[totalAt]! + marginal[row]! * vector[meanAt]!;
      this.floors.change[row] = give[row]! * (force[row]! - resisted);
      this.ceilings.change[row] = -this.floors.change[row]!;
    }
    // Adding up the rows' changes would give the same, but with rounding as large as the room that is left.
    for (let resource = 0; resource < resourceCount; resource++) {
      const priceShortfall = capacities.push(resource, this.softness) - capacities.price[resource]!;
      capacities.change[resource] = (priceShortfall - priceChange[resource]!) / capacities.stiffness(resource);
    }
  }

  private hasSettled(): boolean {
    for (let row = 0; row < this.table.rowCount; row++) {
      if (Math.abs(this.floors.change[row]!) > SHARE_TOLERANCE * this.share[row]!) return false;
    }
    return true;
  }

  /** The barriers keep a share a hair from its bound, where people expect it exactly. */
  private snapToBounds(): void {
    const { floor, ceiling, rowCount } = this.table;
    for (let row = 0; row < rowCount; row++) {
      const share = clamp(this.share[row]!, floor[row]!, ceiling[row]!);
      if (share > ceiling[row]! * (1 - 1e-8)) this.share[row] = ceiling[row]!;
      else this.share[row] = share < floor[row]! * (1 + 1e-8) ? floor[row]! : share;
    }
  }
}
