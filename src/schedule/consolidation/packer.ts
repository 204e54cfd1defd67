import type { Algorithm, PlanningRules, Purpose } from "./algorithm.js";
import { type Guest, type HostView, wattsAt } from "./machine.js";
import { OUTLOOK_HISTORY_LENGTH, type Outlook, OutlookReader } from "./outlook.js";

/** Says how full a machine with a given outlook should be, as fractions of capacity. */
export interface LoadLimits {
  /** Guests are added up to this load. */
  fillLimit(outlook: Outlook): number;
  /** A guest is moved off above this load. */
  shedLimit(outlook: Outlook): number;
  /** Is told what became of an outlook one period later. */
  learn?(before: Outlook, after: Outlook): void;
}

/** More than any running machine can cost. */
const WAKING_COST = 100;
/** A machine is emptied only if the others keep this much room, or it would soon be woken again. */
const EMPTYING_MARGIN = 0.05;
/** Moving an idle guest costs as much as it adds to move one with this fraction of the machine's capacity. */
const IDLE_MOVE_COST = 0.1;

/** The placement code that the learner and its ablation share. Only their load limits differ. */
export class Packer implements Algorithm {
  readonly historyLength: number = OUTLOOK_HISTORY_LENGTH;
  readonly rules: PlanningRules = { patience: 6, onlyUntriedReceive: false, movesTwice: false };
  private readonly outlook: OutlookReader = new OutlookReader();
  private readonly earlier: OutlookReader = new OutlookReader();

  constructor(
    private readonly limits: LoadLimits,
    private readonly isFrozen: boolean = false,
  ) {}

  observe(machine: HostView): void {
    const before = !this.isFrozen && this.limits.learn && this.earlier.readPrevious(machine);
    if (before) this.limits.learn?.(before, this.outlook.read(machine));
  }

  isOverloaded(machine: HostView): boolean {
    const outlook = this.outlook.read(machine);
    return machine.guests.length > 1 && outlook.load > this.limits.shedLimit(outlook);
  }

  headroom(machine: HostView, guest?: Guest): number {
    return this.roomOf(machine, guest) * machine.kind.capacity;
  }

  /** The most relief for the work that its move would lose, which grows with its memory and its demand. */
  victim<G extends Guest>(machine: HostView<G>): G | undefined {
    const room = this.roomOf(machine);
    let best: G | undefined;
    let bestWorth = Number.NEGATIVE_INFINITY;
    for (const guest of machine.guests) {
      if (!guest.movable) continue;
      const relief = Math.min(0, this.roomOf(machine, guest, -1)) - room;
      const worth = relief / (guest.memory * (IDLE_MOVE_COST + guest.demand / machine.kind.capacity));
      if (worth > bestWorth) [best, bestWorth] = [guest, worth];
    }
    return best;
  }

  /** The tightest fit, on the kind of machine that does most for its power. */
  cost(machine: HostView, guest: Guest, purpose: Purpose): number {
    const { kind } = machine;
    const waste = Math.log(wattsAt(kind, kind.capacity) / kind.capacity);
    if (!machine.isAwake) return WAKING_COST + waste;
    const room = this.roomOf(machine, guest);
    return room < (purpose === "emptying" ? EMPTYING_MARGIN : 0) ? Number.POSITIVE_INFINITY : waste + room;
  }

  /** First the machines that save the most power for the least load and the fewest moves. */
  emptyingRank(machine: HostView): number {
    const { load, trend } = this.outlook.read(machine);
    return ((load - trend) * machine.kind.capacity * machine.guests.length) / wattsAt(machine.kind, machine.load);
  }

  private roomOf(machine: HostView, extra?: Guest, sign: 1 | -1 = 1): number {
    const outlook = this.outlook.read(machine, extra, sign);
    return this.limits.fillLimit(outlook) - outlook.load;
  }
}

export const USUAL_SPREADS: number = 1.5;

/** The heuristic: a fixed rule in the learner's place. It keeps `spreads` spreads between the mean load and capacity. */
export class FixedLimits implements LoadLimits {
  constructor(private readonly spreads: number) {}

  fillLimit({ trend, spread }: Outlook): number {
    return Math.min(1, 1 + trend - this.spreads * spread);
  }

  /** Shedding sooner than at saturation made it worse. */
  shedLimit(): number {
    return 1;
  }
}
