import type { Guest, HostView } from "./machine.js";

/** A guest moves to relieve its machine, or so that the machine can be switched off. */
export type Purpose = "relief" | "emptying";

export interface PlanningRules {
  /** Emptying stops after this many machines could not be emptied. */
  patience: number;
  /** While emptying, only machines that were on and have not been tried take guests. */
  onlyUntriedReceive: boolean;
  /** A guest that was moved for relief may be moved again in the same round. */
  movesTwice: boolean;
}

/** The decisions of consolidation. The planner asks, and a framework chooses which machines the planner sees. */
export interface Algorithm {
  /** How many periods of history it reads. */
  readonly historyLength: number;
  readonly rules: PlanningRules;
  /** Is shown each machine's fresh report, once a period. */
  observe?(machine: HostView): void;
  isOverloaded(machine: HostView): boolean;
  /** The further load that the machine should take, after `guest` if one is given. Below zero, it should not take it. */
  headroom(machine: HostView, guest?: Guest): number;
  /** The movable guest that should leave an overloaded machine first. */
  victim<G extends Guest>(machine: HostView<G>): G | undefined;
  /** The cheapest destination with headroom wins. */
  cost(machine: HostView, guest: Guest, purpose: Purpose): number;
  /** Machines are emptied from the lowest rank up. One of infinite rank stays on. */
  emptyingRank(machine: HostView): number;
}
