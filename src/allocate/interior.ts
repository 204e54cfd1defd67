import { clamp } from "../model/statistics.js";
import { Barrier } from "./barrier.js";
import { type Floats, floatsFor, NO_FLOATS, total } from "./buffers.js";
import { LOAD_TOLERANCE } from "./feasibility.js";
import { LinearSystem } from "./linear.js";
import { logMeanShare } from "./score.js";
import type { DemandTable } from "./table.js";

const FIRST_MU: number = 0.1;
const MU_FACTOR: number = 0.1;
const STAGES: number = 10;
const MAX_STEPS_PER_STAGE: number = 200;
const SHARE_TOLERANCE: number = 1e-6;
const MAX_HALVINGS: number = 40;
/**
 * The least weight of a row's barriers, as a fraction of the mean weight. With a weaker barrier the row would reach its
 * bound, and shorten the step for all rows.
 */
const LEAST_BARRIER: number = 1e-3;

/**
 * Maximises the objective at an efficiency above 0, by a primal-dual interior-point method. Iterating on prices fails
 * there: a large share depends on the small difference between its price and the reward for efficiency, which is lost
 * to rounding. The barriers are weighted, so that workloads share by weight wherever the objective is indifferent.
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
  /** For each row, the inverse of the Hessian's diagonal and the gradient of the Lagrangian. */
  private inverseCurvature: Floats = NO_FLOATS;
  private gradient: Floats = NO_FLOATS;
  private perResource: Floats = NO_FLOATS;
  /** The barrier parameter, which falls towards 0 stage by stage. */
  private mu: number = 0;
  private beta: number = 0;

  constructor(private readonly table: DemandTable) {}

  /** Writes the best shares and their prices. The weights add up to 1. */
  solve(weight: Floats, share: Floats, price: Floats): void {
    const { table } = this;
    this.weight = weight;
    this.share = share;
    this.mu = FIRST_MU * (1 + table.efficiency);
    this.start();
    for (let stage = 1; stage <= STAGES; stage++, this.mu *= MU_FACTOR) {
      // At a large beta the objective is nearly a minimum, with sharp corners. So beta is raised in step with the fall
      // of mu.
      this.beta = Math.min(table.beta, MU_FACTOR ** -stage);
      for (let step = 0; step < MAX_STEPS_PER_STAGE; step++) {
        const gain = this.step();
        if (stage < STAGES ? gain < this.mu : this.hasSettled()) break;
      }
    }
    for (let resource = 0; resource < table.resourceCount; resource++)
      price[resource] = this.capacities.price[resource]!;
    this.snapToBounds();
  }

  /**
   * Finds a strictly feasible start: each row gets its floor, plus half of its weighted part of what the floors leave.
   */
  private start(): void {
    const { table, share, mu } = this;
    const { rowCount, resourceCount, floor, ceiling } = table;
    const weight = this.weight.map((own) => Math.max(own, LEAST_BARRIER / rowCount));
    this.steps = 0;
    this.floors.resize(rowCount);
    this.ceilings.resize(rowCount);
    this.capacities.resize(resourceCount);
    this.trial = floatsFor(rowCount, this.trial);
    this.marginal = floatsFor(rowCount, this.marginal);
    this.inverseCurvature = floatsFor(rowCount, this.inverseCurvature);
    this.gradient = floatsFor(rowCount, this.gradient);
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
      this.floors.start(row, rise > 0 ? weight[row]! : 0, rise, mu);
      this.ceilings.start(row, rise > 0 ? weight[row]! : 0, range - rise, mu);
    }
    table.measureLoad(share, load);
    for (let resource = 0; resource < resourceCount; resource++) {
      const room = 1 - load[resource]!;
      this.capacities.start(resource, 1 / resourceCount, room < LOAD_TOLERANCE / 4 ? 1 : room, mu);
    }
  }

  /** One Newton step, shortened until it gains. Returns the gain that its slope promised. */
  private step(): number {
    const { table, share, trial, mu, barriers } = this;
    const { change } = this.floors;
    const logMean = logMeanShare(table, this.weight, share, this.beta);
    const totalShare = total(share, table.rowCount);
    this.findGradients(logMean, table.efficiency / totalShare);
    this.findDirection(table.efficiency / totalShare ** 2);

    const totalChange = total(change, table.rowCount) / totalShare;
    let slope = table.efficiency * totalChange;
    for (let row = 0; row < table.rowCount; row++) slope += this.marginal[row]! * change[row]!;
    let length = 1;
    for (const barrier of barriers) {
      slope += mu * barrier.slope();
      length = Math.min(length, barrier.longestStep());
    }
    const rounding = (1e-13 * (1 + table.efficiency + Math.abs(logMean))) / Math.min(1, Math.abs(1 - this.beta) || 1);
    for (let halving = 0; halving < MAX_HALVINGS; halving++, length /= 2) {
      for (let row = 0; row < table.rowCount; row++) trial[row] = share[row]! + length * change[row]!;
      let gain = logMeanShare(table, this.weight, trial, this.beta) - logMean;
      gain += table.efficiency * Math.log1p(length * totalChange);
      for (const barrier of barriers) gain += mu * barrier.gain(length);
      if (!(gain >= 0.01 * length * slope - rounding)) continue;
      for (const barrier of barriers) barrier.advance(length, mu);
      for (let row = 0; row < table.rowCount; row++) share[row] = trial[row]!;
      break;
    }
    this.steps++;
    return slope;
  }

  private findGradients(logMean: number, bonus: number): void {
    const { table, floors, ceilings, share, marginal, mu, beta } = this;
    for (let row = 0; row < table.rowCount; row++) {
      if (floors.weight[row] === 0) {
        marginal[row] = this.inverseCurvature[row] = this.gradient[row] = 0;
        continue;
      }
      marginal[row] = Math.exp((beta - 1) * logMean - beta * Math.log(share[row]! / this.weight[row]!));
      const surplus = marginal[row]! + (bonus - table.weighRow(row, this.capacities.price));
      this.gradient[row] = surplus + floors.centralPrice(row, mu) - ceilings.centralPrice(row, mu);
      this.inverseCurvature[row] =
        1 / ((beta * marginal[row]!) / share[row]! + floors.curvature(row) + ceilings.curvature(row));
    }
  }

  /**
   * The Hessian is diagonal apart from one term for each resource, one for the total share and one for the mean, so
   * the system has only that many unknowns: the changes of the prices, of the bonus and of the scale of the marginals.
   */
  private findDirection(bonusCurvature: number): void {
    const { table, system, capacities, inverseCurvature, gradient, marginal, perResource: priceChange } = this;
    const { rowCount, resourceCount, firstEntry, entryResource, entryUse } = table;
    const [totalAt, meanAt, size] = [resourceCount, resourceCount + 1, resourceCount + 2];
    const last = resourceCount - 1;
    system.clear(size);
    const { matrix, vector } = system;
    const addEquation = (row: number, at: number, coefficient: number): void => {
      const moved = coefficient * inverseCurvature[row]!;
      for (let entry = firstEntry[row]!; entry < firstEntry[row + 1]!; entry++) {
        matrix[at * size + last - entryResource[entry]!]! += moved * entryUse[entry]!;
      }
      matrix[at * size + totalAt]! += moved;
      matrix[at * size + meanAt]! += moved * marginal[row]!;
      vector[at]! += moved * gradient[row]!;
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
      const slack = 1 / capacities.curvature(resource);
      matrix[at * size + at] = matrix[at * size + at]! * (1 + 1e-15) + slack;
      vector[at]! += slack * (capacities.centralPrice(resource, this.mu) - capacities.price[resource]!);
    }
    matrix[totalAt * size + totalAt]! += 1;
    matrix[meanAt * size + meanAt]! += 1;
    system.solve();

    for (let resource = 0; resource < resourceCount; resource++) priceChange[resource] = vector[last - resource]!;
    for (let row = 0; row < rowCount; row++) {
      const resisted = table.weighRow(row, priceChange) + vector[totalAt]! + marginal[row]! * vector[meanAt]!;
      this.floors.change[row] = inverseCurvature[row]! * (gradient[row]! - resisted);
      this.ceilings.change[row] = -this.floors.change[row]!;
    }
    // Adding up the rows' changes would give the same, but with rounding as large as the room that is left.
    for (let resource = 0; resource < resourceCount; resource++) {
      const priceShortfall = capacities.centralPrice(resource, this.mu) - capacities.price[resource]!;
      capacities.change[resource] = (priceShortfall - priceChange[resource]!) / capacities.curvature(resource);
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
