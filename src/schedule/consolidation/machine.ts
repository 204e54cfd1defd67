/** Capacity and load share one unit, such as MIPS or cores. So do the amounts of memory. */
export interface MachineKind {
  capacity: number;
  coreCapacity: number;
  memory: number;
  /** Power at evenly spaced loads from idle to full. It is linear in between. */
  watts: readonly number[];
}

/** A virtual machine or a job, as it was last reported. */
export interface Guest {
  demand: number;
  /** It can run only where one core offers this much. */
  coreNeed: number;
  memory: number;
  /** Its demand in past periods, newest first and with `demand` as the first. Zeros fill what is not known. */
  history: Float64Array;
  movable: boolean;
  /** Any further condition on where it may run. */
  allowedOn?: (machine: HostView) => boolean;
}

export function wattsAt({ capacity, watts }: MachineKind, load: number): number {
  const last = watts.length - 1;
  const position = (load / capacity) * last;
  if (position >= last) return watts[last]!;
  const below = position | 0;
  return watts[below]! + (watts[below + 1]! - watts[below]!) * (position - below);
}

/** A machine as a manager sees it: its last report, with the moves planned since. */
export class HostView<G extends Guest = Guest> {
  readonly guests: G[] = [];
  load = 0;
  reportedLoad = 0;
  freeMemory = 0;
  /** It is overloaded or being emptied, and takes no guest until it reports again. */
  closed = false;
  /** The summed history of the guests that are on it now. */
  readonly history: Float64Array;
  private isAsReported = false;

  constructor(
    readonly id: number,
    readonly kind: MachineKind,
    historyLength: number,
  ) {
    this.freeMemory = kind.memory;
    this.history = new Float64Array(historyLength);
  }

  /** A machine with no guests is switched off. */
  get isAwake(): boolean {
    return this.guests.length > 0;
  }

  /** As it would be after reporting nothing at all. */
  get isBlank(): boolean {
    return !this.isAwake && !this.closed && this.reportedLoad === 0 && this.freeMemory === this.kind.memory;
  }

  /** Replaces all that is known. `heldMemory` is taken by something other than these guests. */
  report(guests: readonly G[], heldMemory: number): void {
    if (this.isAwake) {
      this.guests.length = 0;
      this.history.fill(0);
    }
    this.load = 0;
    this.freeMemory = this.kind.memory - heldMemory;
    this.closed = false;
    for (const guest of guests) this.add(guest);
    this.reportedLoad = this.load;
    this.isAsReported = true;
  }

  /** As `report`, one period after the last. Most machines still have the same guests, and need not sum them afresh. */
  reportNextPeriod(guests: readonly G[], heldMemory: number): void {
    const isSame = this.isAsReported && guests.length === this.guests.length;
    let load = 0;
    let freeMemory = this.kind.memory - heldMemory;
    let count = 0;
    for (; isSame && count < guests.length && guests[count] === this.guests[count]; count++) {
      load += guests[count]!.demand;
      freeMemory -= guests[count]!.memory;
    }
    if (!isSame || count < guests.length) {
      this.report(guests, heldMemory);
      return;
    }
    this.load = this.reportedLoad = load;
    this.freeMemory = freeMemory;
    this.closed = false;
    if (this.history.length > 0) this.history.copyWithin(1, 0)[0] = load;
  }

  fits(guest: Guest): boolean {
    const { kind } = this;
    return (
      this.load + guest.demand <= kind.capacity &&
      guest.memory <= this.freeMemory &&
      guest.coreNeed <= kind.coreCapacity &&
      (guest.allowedOn?.(this) ?? true)
    );
  }

  add(guest: G): void {
    this.guests.push(guest);
    this.count(guest, 1);
  }

  remove(guest: G): void {
    this.guests.splice(this.guests.lastIndexOf(guest), 1);
    this.count(guest, -1);
  }

  /** Writes the history as fractions of capacity, with `extra` added (`sign` 1) or taken out (-1). Returns its length. */
  utilizationHistory(into: Float64Array, extra?: Guest, sign: 1 | -1 = 1): number {
    const { history } = this;
    const scale = 1 / this.kind.capacity;
    let length = history.length;
    if (extra) for (let age = 0; age < length; age++) into[age] = (history[age]! + sign * extra.history[age]!) * scale;
    else for (let age = 0; age < length; age++) into[age] = history[age]! * scale;
    // Adding and removing guests leaves rounding errors where there should be zeros.
    while (length > 0 && into[length - 1]! < 1e-12) length--;
    return length;
  }

  private count(guest: Guest, sign: 1 | -1): void {
    const { history } = this;
    this.load = Math.max(0, this.load + sign * guest.demand);
    this.isAsReported = false;
    this.freeMemory -= sign * guest.memory;
    for (let age = 0; age < history.length; age++) history[age]! += sign * guest.history[age]!;
  }
}
