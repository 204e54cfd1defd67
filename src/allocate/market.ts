import { type Floats, fill, floatsFor, type Integers, integersFor, NO_FLOATS, NO_INTEGERS } from "./buffers.js";
import { LOAD_TOLERANCE } from "./feasibility.js";
import { Groups } from "./groups.js";
import { findRoot } from "./root.js";
import type { DemandTable } from "./table.js";

/** The log price of a resource that costs nothing. */
export const FREE: number = -Infinity;
/**
 * While every log price is within this bound, prices can be added as ordinary numbers without overflow. A large beta
 * exceeds it.
 */
const PLAIN_LOG_PRICE: number = 300;

/**
 * How the workloads respond to prices. A row pays q, the sum of its uses times their prices, for each unit of share.
 * Its cost is q^(1/beta), and it takes the share weight / cost, held between its floor and ceiling.
 */
export class Market {
  readonly groups: Groups;
  beta: number = 1;
  logPrice: Floats = NO_FLOATS;
  load: Floats = NO_FLOATS;
  share: Floats = NO_FLOATS;
  cost: Floats = NO_FLOATS;
  /** A row's q and each entry's term of it, in a unit that may differ from row to row. */
  rowPaid: Floats = NO_FLOATS;
  entryPaid: Floats = NO_FLOATS;
  /** How many times all the workloads have responded. */
  responses: number = 0;
  private price: Floats = NO_FLOATS;
  private users: Integers = NO_INTEGERS;
  private userUse: Floats = NO_FLOATS;

  constructor(readonly table: DemandTable) {
    this.groups = new Groups(table);
  }

  /** Call this after the table has read a problem. Prices stay as they are. */
  reset(): void {
    const { resourceCount, rowCount, firstEntry } = this.table;
    this.logPrice = floatsFor(resourceCount, this.logPrice);
    this.price = floatsFor(resourceCount, this.price);
    this.load = floatsFor(resourceCount, this.load);
    this.share = floatsFor(rowCount, this.share);
    this.cost = floatsFor(rowCount, this.cost);
    this.rowPaid = floatsFor(rowCount, this.rowPaid);
    this.entryPaid = floatsFor(firstEntry[rowCount]!, this.entryPaid);
    this.groups.reset();
    this.responses = 0;
  }

  /**
   * Rescales the prices to be a good start for another beta. Above a beta of 1 the costs, q^(1/beta), change little
   * with beta, and below 1 the prices do.
   */
  changeBeta(beta: number): void {
    const scale = Math.max(1, beta) / Math.max(1, this.beta);
    for (let resource = 0; resource < this.table.resourceCount; resource++) this.logPrice[resource]! *= scale;
    this.beta = beta;
  }

  /** Brings every cost, share and load up to date with the prices. */
  respond(): void {
    const { table, groups, cost, share, load } = this;
    const { rowCount, firstEntry, entryResource, entryUse } = table;
    if (this.unpackPrices()) this.findCostsPlainly();
    else for (let row = 0; row < rowCount; row++) this.findCostByLogs(row);
    groups.balanceAll(cost);
    fill(load, table.resourceCount, 0);
    for (let row = 0, entry = 0; row < rowCount; row++) {
      const taken = groups.shareAt(row, cost[row]!);
      share[row] = taken;
      for (const end = firstEntry[row + 1]!; entry < end; entry++)
        load[entryResource[entry]!]! += entryUse[entry]! * taken;
    }
    this.responses++;
  }

  /** The overload of a resource, or its idle part if it has a price. Zero for all resources is the optimum. */
  imbalanceOf(resource: number): number {
    const excess = this.load[resource]! - 1;
    return this.logPrice[resource] === FREE ? Math.max(0, excess) : Math.abs(excess);
  }

  imbalance(): number {
    let worst = 0;
    for (let resource = 0; resource < this.table.resourceCount; resource++) {
      worst = Math.max(worst, this.imbalanceOf(resource));
    }
    return worst;
  }

  /**
   * Finds the price that just fills one resource while the others keep theirs. It visits only that resource's users
   * and their groups, so call respond() before reading shares or loads.
   */
  searchPrice(resource: number): void {
    const { beta } = this;
    const userCount = this.listUsers(resource);
    const logLoadAt = (logPrice: number): number => Math.log(this.loadAt(resource, logPrice, userCount));
    const current = this.logPrice[resource]!;
    const stride = beta * Math.min(1, Math.max(this.imbalanceOf(resource), LOAD_TOLERANCE));
    if (logLoadAt(FREE) <= LOAD_TOLERANCE) return;
    if (current === FREE) findRoot(logLoadAt, 0, beta, LOAD_TOLERANCE / 10);
    else findRoot(logLoadAt, current, stride, LOAD_TOLERANCE / 10);
  }

  /** Returns whether every price fits an ordinary number. */
  private unpackPrices(): boolean {
    for (let resource = 0; resource < this.table.resourceCount; resource++) {
      const logPrice = this.logPrice[resource]!;
      if (logPrice !== FREE && Math.abs(logPrice) > PLAIN_LOG_PRICE) return false;
      this.price[resource] = Math.exp(logPrice);
    }
    return true;
  }

  private findCostsPlainly(): void {
    const { price, cost, rowPaid, entryPaid, beta } = this;
    const { rowCount, firstEntry, entryResource, entryUse } = this.table;
    for (let row = 0; row < rowCount; row++) {
      const first = firstEntry[row]!;
      const end = firstEntry[row + 1]!;
      let paid = 0;
      for (let entry = first; entry < end; entry++) {
        entryPaid[entry] = entryUse[entry]! * price[entryResource[entry]!]!;
        paid += entryPaid[entry]!;
      }
      rowPaid[row] = paid;
      cost[row] = beta === 2 ? Math.sqrt(paid) : beta === 1 ? paid : Math.exp(Math.log(paid) / beta);
    }
  }

  private findCostByLogs(row: number): void {
    const { logPrice, entryPaid, beta } = this;
    const { firstEntry, entryResource, entryUse } = this.table;
    const first = firstEntry[row]!;
    const end = firstEntry[row + 1]!;
    let highest = -Number.MAX_VALUE;
    for (let entry = first; entry < end; entry++) highest = Math.max(highest, logPrice[entryResource[entry]!]!);
    let paid = 0;
    for (let entry = first; entry < end; entry++) {
      entryPaid[entry] = entryUse[entry]! * Math.exp(logPrice[entryResource[entry]!]! - highest);
      paid += entryPaid[entry]!;
    }
    this.rowPaid[row] = paid;
    this.cost[row] = Math.exp((highest + Math.log(paid)) / beta);
  }

  /** Lists the rows that use a resource, with the members of a group next to each other. */
  private listUsers(resource: number): number {
    const { rowCount, firstEntry, entryResource, entryUse, group } = this.table;
    const { count: groupCount, firstMember, members } = this.groups;
    this.users = integersFor(rowCount, this.users);
    this.userUse = floatsFor(rowCount, this.userUse);
    let count = 0;
    const consider = (row: number): void => {
      for (let entry = firstEntry[row]!; entry < firstEntry[row + 1]!; entry++) {
        if (entryResource[entry] !== resource) continue;
        this.users[count] = row;
        this.userUse[count++] = entryUse[entry]!;
      }
    };
    for (let row = 0; row < rowCount; row++) if (groupCount === 0 || group[row]! < 0) consider(row);
    if (groupCount > 0) for (let at = 0; at < firstMember[groupCount]!; at++) consider(members[at]!);
    return count;
  }

  private loadAt(resource: number, logPrice: number, userCount: number): number {
    const { users, groups, cost } = this;
    this.logPrice[resource] = logPrice;
    for (let at = 0; at < userCount; at++) this.findCostByLogs(users[at]!);
    let load = 0;
    let balanced = -1;
    for (let at = 0; at < userCount; at++) {
      const row = users[at]!;
      const group = this.table.group[row]!;
      if (groups.count > 0 && group > balanced) {
        groups.balance(group, cost);
        balanced = group;
      }
      load += this.userUse[at]! * groups.shareAt(row, cost[row]!);
    }
    return load;
  }
}
