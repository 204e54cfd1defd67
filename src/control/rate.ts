import { clamp } from "../model/statistics.js";

/** The rate is averaged over the time that this many units take, since a slow job finishes none in most readings. */
const RATE_MEMORY_UNITS = 6;
const SHORTEST_RATE_MEMORY_SECONDS = 0.1;
const LONGEST_RATE_MEMORY_SECONDS = 30;
const COST_MEMORY_UNITS = 20;
const COST_MEMORY_SECONDS = 1;
/** A count this far from the expected one means a change, and not rounding or noise. */
const CHANGE_UNITS = 1.5;
const CHANGE_FRACTION = 0.25;
/**
 * This much of each reading's surplus or shortfall of units is added to the next reading's. Rounding errors then
 * cancel, while a real change in cost adds up until it is noticed.
 */
const CARRIED_FRACTION = 0.7;

/** How fast a job finishes units of work, and how much use each one costs. */
export class RateEstimate {
  /** Units a second. */
  rate: number = 0;
  private ageSeconds: number = 0;
  private recentUnits: number = 0;
  private recentUse: number = 0;
  private unexpectedUnits: number = 0;

  /** `use` is what the job consumed for these units, in any measure that stays the same. */
  add(units: number, use: number, seconds: number): void {
    const memorySeconds = clamp(
      RATE_MEMORY_UNITS / this.rate,
      SHORTEST_RATE_MEMORY_SECONDS,
      LONGEST_RATE_MEMORY_SECONDS,
    );
    const rateChanged = isChange(units - this.rate * seconds, this.rate * seconds);
    const rememberedSeconds = rateChanged ? 0 : Math.min(this.ageSeconds, memorySeconds);
    this.rate += ((units / seconds - this.rate) * seconds) / (seconds + rememberedSeconds);
    this.ageSeconds = rememberedSeconds + seconds;

    const expected = this.unitsFor(use);
    this.unexpectedUnits = this.unexpectedUnits * CARRIED_FRACTION + units - expected;
    const costChanged = isChange(this.unexpectedUnits, expected);
    if (costChanged) this.unexpectedUnits = 0;
    const kept = costChanged ? 0 : Math.exp(-Math.min(units / COST_MEMORY_UNITS, seconds / COST_MEMORY_SECONDS));
    this.recentUnits = this.recentUnits * kept + units;
    this.recentUse = this.recentUse * kept + use;
  }

  /** The units that the job finishes with this much use, or 0 while the cost is unknown. */
  unitsFor(use: number): number {
    return this.recentUse > 0 ? (use * this.recentUnits) / this.recentUse : 0;
  }
}

function isChange(unexpectedUnits: number, expectedUnits: number): boolean {
  return Math.abs(unexpectedUnits) > CHANGE_UNITS + CHANGE_FRACTION * expectedUnits;
}
