import { type Floats, fill, floatsFor, type Integers, integersFor, NO_FLOATS, NO_INTEGERS } from "./buffers.js";
import { LinearSystem } from "./linear.js";
import { FREE, type Market } from "./market.js";

/** Keeps the system solvable when two resources have the same users, or all of a resource's users are at a bound. */
const DAMPING: number = 1e-11;

/** Scales the subgradient by how strongly each load responds to each price, which makes it a Newton direction. */
export class Curvature {
  /** The change of each price, as a fraction of itself. */
  direction: Floats = NO_FLOATS;
  /** For each resource, the mean fraction of what its users pay that is paid for this resource. */
  ownPart: Floats = NO_FLOATS;
  private readonly system = new LinearSystem();
  /** Where each resource stands in the system, or -1 if it is free. */
  private position: Integers = NO_INTEGERS;
  private freeLoad: Floats = NO_FLOATS;
  private boundSpending: Floats = NO_FLOATS;

  constructor(private readonly market: Market) {}

  /** Finds the changes of price that would, to first order, lower each load by `excessOf` it. */
  findDirection(excessOf: (load: number) => number): void {
    const { market, system } = this;
    const { resourceCount } = market.table;
    this.direction = floatsFor(resourceCount, this.direction);
    this.ownPart = floatsFor(resourceCount, this.ownPart);
    this.placeResources();
    this.addWorkloads();
    const { size, matrix, vector } = system;
    for (let resource = 0; resource < resourceCount; resource++) {
      const at = this.position[resource]!;
      if (at < 0) continue;
      let allParts = DAMPING;
      for (let other = 0; other < size; other++) allParts += matrix[at * size + other]!;
      matrix[at * size + at] = matrix[at * size + at]! * (1 + DAMPING) + DAMPING ** 2;
      this.ownPart[resource] = Math.min(1, matrix[at * size + at]! / allParts);
      vector[at] = market.beta * excessOf(market.load[resource]!);
    }
    for (let group = 0; group < market.groups.count; group++)
      if (market.groups.freeWeight[group]! > 0) this.addGroup(group);
    system.solve();
    for (let resource = 0; resource < resourceCount; resource++) {
      this.direction[resource] = this.position[resource]! < 0 ? 0 : vector[this.position[resource]!]!;
    }
  }

  /**
   * Numbers the priced resources in reverse. The CPU, which everyone shares, is usually listed first, and the solver is
   * fastest with it last.
   */
  private placeResources(): void {
    const { logPrice, table } = this.market;
    this.position = integersFor(table.resourceCount, this.position);
    let size = 0;
    for (let resource = table.resourceCount - 1; resource >= 0; resource--) {
      this.position[resource] = logPrice[resource] === FREE ? -1 : size++;
    }
    this.system.clear(size);
  }

  private addWorkloads(): void {
    const { position } = this;
    const { size, matrix } = this.system;
    const { share, rowPaid, entryPaid, table } = this.market;
    const { rowCount, firstEntry, entryResource, entryUse, floor, ceiling } = table;
    for (let row = 0; row < rowCount; row++) {
      const taken = share[row]!;
      if (taken <= floor[row]! || taken >= ceiling[row]!) continue;
      const first = firstEntry[row]!;
      const end = firstEntry[row + 1]!;
      for (let entry = first; entry < end; entry++) {
        const at = position[entryResource[entry]!]!;
        if (at < 0) continue;
        const loadPerPaid = (entryUse[entry]! * taken) / rowPaid[row]!;
        for (let other = first; other < end; other++) {
          const column = position[entryResource[other]!]!;
          if (column >= 0) matrix[at * size + column]! += loadPerPaid * entryPaid[other]!;
        }
      }
    }
  }

  /** When a price rises, members at a bound spend more, which leaves less weight to the others. */
  private addGroup(group: number): void {
    const { size, matrix } = this.system;
    const { share, cost, rowPaid, entryPaid, table, groups } = this.market;
    const { firstEntry, entryResource, entryUse, floor, ceiling } = table;
    this.freeLoad = floatsFor(size, this.freeLoad);
    this.boundSpending = floatsFor(size, this.boundSpending);
    const { freeLoad, boundSpending } = this;
    fill(freeLoad, size, 0);
    fill(boundSpending, size, 0);
    for (let member = groups.firstMember[group]!; member < groups.firstMember[group + 1]!; member++) {
      const row = groups.members[member]!;
      const taken = share[row]!;
      if (taken === 0) continue;
      const bound = taken <= floor[row]! || taken >= ceiling[row]!;
      for (let entry = firstEntry[row]!; entry < firstEntry[row + 1]!; entry++) {
        const at = this.position[entryResource[entry]!]!;
        if (at < 0) continue;
        if (bound) boundSpending[at]! += (taken * cost[row]! * entryPaid[entry]!) / rowPaid[row]!;
        else freeLoad[at]! += taken * entryUse[entry]!;
      }
    }
    for (let column = 0; column < size; column++) {
      const lostWeight = boundSpending[column]! / groups.freeWeight[group]!;
      if (lostWeight > 0) for (let at = 0; at < size; at++) matrix[at * size + column]! += freeLoad[at]! * lostWeight;
    }
  }
}
