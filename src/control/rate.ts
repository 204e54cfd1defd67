import { clamp } from "../model/statistics.js";

/** Units come whole, so a slow job's rate needs a longer memory than a fast one's. */
const RATE_MEMORY_UNITS = 6;
const SHORTEST_RATE_MEMORY_SECONDS = 0.1;
const LONGEST_RATE_MEMORY_SECONDS = 30;
const COST_MEMORY_UNITS = 30;
const COST_MEMORY_SECONDS = 1.5;
/** A count this far from what the known cost predicts means that the cost has changed. */
const COST_CHANGE_UNITS = 1.5;
const COST_CHANGE_FRACTION = 0.25;

/** How fast a job finishes units of work, and how much use each one costs. */
export class RateEstimate {
  /** Units a second. */
  rate: number = 0;
  private ageSeconds: number = 0;
  private recentUnits: number = 0;
  private recentUse: number = 0;

  /** `use` is what the job consumed for these units, in any measure that stays the same. */
  add(units: number, use: number, seconds: number): void {
    const memorySeconds = clamp(
      RATE_MEMORY_UNITS / this.rate,
      SHORTEST_RATE_MEMORY_SECONDS,
      LONGEST_RATE_MEMORY_SECONDS,
    );
    const rememberedSeconds = isSurprise(units, this.rate * seconds) ? 0 : Math.min(this.ageSeconds, memorySeconds);
    this.rate += ((units / seconds - this.rate) * seconds) / (seconds + rememberedSeconds);
    this.ageSeconds = rememberedSeconds + seconds;

    const kept = isSurprise(units, this.unitsFor(use))
      ? 0
      : Math.exp(-Math.min(units / COST_MEMORY_UNITS, seconds / COST_MEMORY_SECONDS));
    this.recentUnits = this.recentUnits * kept + units;
    this.recentUse = this.recentUse * kept + use;
  }

  /** The units that this much use buys, or 0 while the cost is unknown. */
  unitsFor(use: number): number {
    return this.recentUse > 0 ? (use * this.recentUnits) / this.recentUse : 0;
  }
}

function isSurprise(units: number, expected: number): boolean {
  return Math.abs(units - expected) > COST_CHANGE_UNITS + COST_CHANGE_FRACTION * expected;
}
