import { Feasibility } from "./feasibility.js";
import { Market } from "./market.js";
import { PriceSolver } from "./price-solver.js";
import type { Problem } from "./problem.js";
import { SubgradientAllocator } from "./subgradient.js";
import { DemandTable } from "./table.js";

const SUBGRADIENT_STEPS: number = 60;
const FLOORS_FIT: number = 0.98;

/** After each step from a cold start, the largest distance of a share from its optimum, as a fraction of that. */
export interface Convergence {
  newton: number[];
  subgradient: number[];
}

class RecordingMarket extends Market {
  readonly shares: Float64Array[] = [];

  override respond(): void {
    super.respond();
    this.shares.push(this.share.slice(0, this.table.rowCount));
  }
}

/** Both solvers on one problem, at an efficiency of 0. A step is one response of all the workloads to new prices. */
export function convergenceOf(problem: Problem): Convergence {
  const table = new DemandTable();
  table.read(problem);
  new Feasibility(table).fitFloors(FLOORS_FIT);
  const market = new RecordingMarket(table);
  market.reset();
  new PriceSolver(market).run();
  const best = market.shares.at(-1)!;
  const errorOf = (shareAt: (row: number) => number): number =>
    best.reduce((worst, share, row) => (share > 0 ? Math.max(worst, Math.abs(shareAt(row) / share - 1)) : worst), 0);

  const plain = new SubgradientAllocator({ scaleFloorsTo: FLOORS_FIT });
  return {
    // The first response is to the starting prices, before any step.
    newton: market.shares.slice(1).map((shares) => errorOf((row) => shares[row]!)),
    subgradient: Array.from({ length: SUBGRADIENT_STEPS }, () => {
      const workloads = plain.step(problem);
      return errorOf((row) => workloads[table.workloadIndex[row]!]!.dominantShare);
    }),
  };
}
