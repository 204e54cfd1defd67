// One machine of a plain replay: what is free on it, when its jobs are due to end, and the room held in this pass.
import { FOREVER_SECONDS } from "../../../schedule/timeline.js";

/** A job takes at least one core, so slots never run out first. GPUs are alike and held whole, so they are counted. */
export interface Amounts {
  cores: number;
  memoryBytes: number;
  gpus: number;
}

export interface Demand extends Amounts {
  /** Its time limit, or for ever. */
  limitSeconds: number;
}

/** Room that comes back at a time, or is taken then if `sign` is -1. */
export interface Change {
  atSeconds: number;
  amounts: Amounts;
  sign: number;
}

interface PlainHeldRoom {
  fromSeconds: number;
  free: Amounts;
}

export function fitsIn(wanted: Amounts, room: Amounts): boolean {
  return (
    wanted.cores <= room.cores &&
    (wanted.memoryBytes <= room.memoryBytes || wanted.memoryBytes === 0) &&
    (wanted.gpus <= room.gpus || wanted.gpus === 0)
  );
}

function add(room: Amounts, amounts: Amounts, times: number): void {
  room.cores += times * amounts.cores;
  room.memoryBytes += times * amounts.memoryBytes;
  room.gpus += times * amounts.gpus;
}

function copyOf({ cores, memoryBytes, gpus }: Amounts): Amounts {
  return { cores, memoryBytes, gpus };
}

/** The first place at which a change is later than the time. */
function placeAfter(changes: readonly Change[], atSeconds: number): number {
  let [low, high] = [0, changes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (changes[middle]!.atSeconds <= atSeconds) low = middle + 1;
    else high = middle;
  }
  return low;
}

export class Node {
  readonly free: Amounts;
  runningJobs = 0;
  /** The running jobs, by when their limits end them. */
  private readonly endings: Change[] = [];
  private readonly holds: PlainHeldRoom[] = [];
  private readonly heldChanges: Change[] = [];

  constructor(
    capacity: Amounts,
    private readonly blindBackfillSeconds: number,
  ) {
    this.free = copyOf(capacity);
  }

  clearHolds(): void {
    this.holds.length = 0;
    this.heldChanges.length = 0;
  }

  canStart(demand: Demand, nowSeconds: number): boolean {
    return fitsIn(demand, this.free) && this.keepsHolds(demand, nowSeconds);
  }

  /** The index of the first demand from `from` on that can start, or `end` if none before it can. */
  firstStartable(demands: readonly Demand[], from: number, end: number, nowSeconds: number): number {
    const freeCores = this.free.cores;
    // A demand that cannot start rules out all that are at least as large and as long.
    let refused: Demand | undefined;
    for (let at = from; at < end; at++) {
      const demand = demands[at]!;
      if (demand.cores > freeCores) continue;
      if (refused && demand.limitSeconds >= refused.limitSeconds && fitsIn(refused, demand)) continue;
      if (this.canStart(demand, nowSeconds)) return at;
      refused = demand;
    }
    return end;
  }

  start(demand: Demand, nowSeconds: number): Change {
    const ending = { atSeconds: nowSeconds + demand.limitSeconds, amounts: demand, sign: 1 };
    add(this.free, demand, -1);
    this.runningJobs++;
    this.endings.splice(placeAfter(this.endings, ending.atSeconds), 0, ending);
    for (const hold of this.holds) if (hold.fromSeconds < ending.atSeconds) add(hold.free, demand, -1);
    return ending;
  }

  end(ending: Change): void {
    const { endings } = this;
    add(this.free, ending.amounts, 1);
    this.runningJobs--;
    endings.splice(endings.lastIndexOf(ending, placeAfter(endings, ending.atSeconds) - 1), 1);
  }

  /** The first moment at which the demand fits if jobs run to their limits, and what is free then. */
  firstChance(demand: Demand, nowSeconds: number): { atSeconds: number; room: Amounts } | null {
    const { endings, heldChanges } = this;
    const room = copyOf(this.free);
    // As in the planner, a job at its limit is given one more second.
    const endOf = (at: number): number =>
      at < endings.length ? Math.max(endings[at]!.atSeconds, nowSeconds + 1) : Infinity;
    for (let ended = 0, changed = 0; ended < endings.length || changed < heldChanges.length; ) {
      const atSeconds = Math.min(endOf(ended), heldChanges[changed]?.atSeconds ?? Infinity);
      while (endOf(ended) === atSeconds) add(room, endings[ended++]!.amounts, 1);
      for (; changed < heldChanges.length && heldChanges[changed]!.atSeconds === atSeconds; changed++) {
        add(room, heldChanges[changed]!.amounts, heldChanges[changed]!.sign);
      }
      if (fitsIn(demand, room) && this.keepsHolds(demand, atSeconds)) return { atSeconds, room };
    }
    return null;
  }

  hold(demand: Demand, fromSeconds: number, room: Amounts): void {
    const untilSeconds = fromSeconds + demand.limitSeconds;
    this.holds.push({ fromSeconds, free: room });
    for (const hold of this.holds) {
      if (fromSeconds <= hold.fromSeconds && hold.fromSeconds < untilSeconds) add(hold.free, demand, -1);
    }
    for (const change of [
      { atSeconds: fromSeconds, amounts: demand, sign: -1 },
      { atSeconds: untilSeconds, amounts: demand, sign: 1 },
    ]) {
      this.heldChanges.splice(placeAfter(this.heldChanges, change.atSeconds), 0, change);
    }
  }

  private keepsHolds(demand: Demand, startSeconds: number): boolean {
    for (const { fromSeconds, free } of this.holds) {
      if (fromSeconds < startSeconds) continue;
      const isBlind = fromSeconds - startSeconds > FOREVER_SECONDS / 2;
      const runsInto = isBlind
        ? demand.limitSeconds > this.blindBackfillSeconds
        : startSeconds + demand.limitSeconds > fromSeconds;
      if (runsInto && !fitsIn(demand, free)) return false;
    }
    return true;
  }
}
