import type { Algorithm, Purpose } from "./algorithm.js";
import type { Guest, HostView, MachineKind } from "./machine.js";

export interface Departure<G extends Guest> {
  guest: G;
  from: HostView<G>;
}

export interface Move<G extends Guest> extends Departure<G> {
  to: HostView<G>;
  purpose: Purpose;
  /** The planner's count of checks when this move was settled. */
  checks: number;
}

function byFallingDemand(a: Guest, b: Guest): number {
  return b.demand - a.demand;
}

/** One decision over a scope of machines. Each move is entered in the machines at once, so later ones allow for it. */
export class Planner<G extends Guest> {
  readonly moves: Move<G>[] = [];
  /** How many times a machine was examined: the measure of decision time. */
  checks = 0;
  private receivers: HostView<G>[] = [];
  /** Sleeping machines of one kind are alike, so only the first that fits is examined. */
  private readonly sleepers = new Map<MachineKind, HostView<G>[]>();

  constructor(
    scope: readonly HostView<G>[],
    private readonly algorithm: Algorithm,
  ) {
    for (let at = scope.length - 1; at >= 0; at--) {
      const machine = scope[at]!;
      if (machine.closed) continue;
      if (machine.isAwake) this.receivers.push(machine);
      else if (this.sleepers.has(machine.kind)) this.sleepers.get(machine.kind)!.push(machine);
      else this.sleepers.set(machine.kind, [machine]);
    }
    this.receivers.reverse();
  }

  /**
   * Moves guests off those of `machines` that are overloaded, and returns the ones that found no room in the scope.
   * With `saturatedToo`, a machine past its capacity is overloaded whatever the algorithm thinks.
   */
  relieve(machines: readonly HostView<G>[], saturatedToo: boolean = false): Departure<G>[] {
    const departures: Departure<G>[] = [];
    for (const from of machines) {
      if (!from.isAwake) continue;
      this.checks++;
      while ((saturatedToo && from.load > from.kind.capacity) || this.algorithm.isOverloaded(from)) {
        from.closed = true;
        const guest = this.algorithm.victim(from);
        if (!guest) break;
        from.remove(guest);
        departures.push({ guest, from });
        this.checks++;
      }
    }
    departures.sort((a, b) => byFallingDemand(a.guest, b.guest));
    const stranded = departures.filter((departure) => !this.rehouse(departure));
    for (const { guest, from } of stranded) from.add(guest);
    return stranded;
  }

  /** Finds room in the scope for a guest that is not entered in any of its machines. */
  rehouse({ guest, from }: Departure<G>): boolean {
    const to = this.destination(guest, "relief");
    if (!to) return false;
    if (!to.isAwake) this.wake(to);
    to.add(guest);
    guest.movable = this.algorithm.rules.movesTwice;
    this.moves.push({ guest, from, to, purpose: "relief", checks: this.checks });
    return true;
  }

  /** Moves every guest off as many of `machines` as the other running machines can absorb. */
  empty(machines: readonly HostView<G>[]): void {
    const { algorithm } = this;
    const { patience, onlyUntriedReceive } = algorithm.rules;
    if (onlyUntriedReceive) this.receivers = this.receivers.filter((machine) => machine.reportedLoad > 0);
    const candidates = machines
      .filter((machine) => machine.isAwake && !machine.closed)
      .map((machine) => ({ machine, rank: algorithm.emptyingRank(machine) }))
      .filter(({ rank }) => rank < Number.POSITIVE_INFINITY)
      .sort((a, b) => a.rank - b.rank);
    let failures = 0;
    for (const { machine } of candidates) {
      if (!machine.guests.every((guest) => guest.movable)) continue;
      const isEmptied = this.tryToEmpty(machine);
      const at = isEmptied || onlyUntriedReceive ? this.receivers.indexOf(machine) : -1;
      if (at >= 0) this.receivers.splice(at, 1);
      if (!isEmptied && ++failures >= patience) return;
    }
  }

  /** All or nothing. */
  private tryToEmpty(from: HostView<G>): boolean {
    const placed: { guest: G; to: HostView<G> }[] = [];
    from.closed = true;
    for (const guest of from.guests.toSorted(byFallingDemand)) {
      const to = this.destination(guest, "emptying");
      if (!to) {
        for (const undone of placed) undone.to.remove(undone.guest);
        from.closed = false;
        return false;
      }
      to.add(guest);
      placed.push({ guest, to });
    }
    for (const { guest, to } of placed) {
      from.remove(guest);
      guest.movable = false;
      this.moves.push({ guest, from, to, purpose: "emptying", checks: this.checks });
    }
    return true;
  }

  /** The cheapest machine that should take the guest; the lowest id among equals. */
  private destination(guest: G, purpose: Purpose): HostView<G> | undefined {
    const { algorithm } = this;
    let best = purpose === "relief" ? this.cheapestSleeper(guest) : undefined;
    let bestCost = best ? algorithm.cost(best, guest, purpose) : Number.POSITIVE_INFINITY;
    for (const machine of this.receivers) {
      if (machine.closed || !machine.fits(guest)) continue;
      const cost = algorithm.cost(machine, guest, purpose);
      if (cost > bestCost || (cost === bestCost && (!best || machine.id > best.id))) continue;
      // Headroom is the dear question, so it is asked last.
      if (algorithm.headroom(machine, guest) < 0) continue;
      best = machine;
      bestCost = cost;
    }
    this.checks += this.receivers.length;
    return best;
  }

  /** A guest can do no better than an empty machine, so headroom is not asked. */
  private cheapestSleeper(guest: G): HostView<G> | undefined {
    let best: HostView<G> | undefined;
    let bestCost = Number.POSITIVE_INFINITY;
    for (const [kind, machines] of this.sleepers) {
      this.checks++;
      if (guest.coreNeed > kind.coreCapacity || guest.demand > kind.capacity) continue;
      const machine = machines.findLast((sleeper) => sleeper.fits(guest));
      const cost = machine ? this.algorithm.cost(machine, guest, "relief") : Number.POSITIVE_INFINITY;
      if (cost < bestCost) [best, bestCost] = [machine, cost];
    }
    return best;
  }

  private wake(machine: HostView<G>): void {
    const alike = this.sleepers.get(machine.kind)!;
    alike.splice(alike.lastIndexOf(machine), 1);
    this.receivers.push(machine);
  }
}
