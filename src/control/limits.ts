import type { ResourceId } from "../model/resources.js";
import { clamp, mostBy } from "../model/statistics.js";
import type { ResourceUse, Usage } from "./usage.js";

const LOWEST_CEILING = 0.005;
/** A job that is this many units ahead of its rate, without having slept, is one that the host cannot pace. */
const UNPACED_UNITS = 2;
/** The fraction of the rate's error that one reading corrects. */
const CORRECTION = 0.1;
/**
 * An error is taken relative to at least this many units, so that one unit of a slow job does not look like a large
 * one.
 */
const MIN_UNITS_PER_READING = 4;
/**
 * The ceiling is multiplied by a trim, since hosts enforce ceilings inexactly. The trim's upper bound is low, so that a
 * job cannot build it up while idle and then run too fast.
 */
const MIN_TRIM = 0.5;
const MAX_TRIM = 1.1;

/** Holds a job to a rate through a ceiling on its main resource, where the host cannot pace its units. */
export class RateLimiter {
  /** The resource that has a ceiling, if any. */
  resource: ResourceId | null = null;
  ceiling: number = Infinity;
  private trim: number = 1;
  private unitsAhead: number = 0;

  update(usage: Usage, maxRate: number): void {
    if (maxRate === Infinity || usage.unitKind === null || usage.sleptNow > 0) {
      this.resource = null;
      this.unitsAhead = 0;
      return;
    }
    const allowedUnits = maxRate * usage.readSeconds;
    const excessUnits = usage.readSeconds > 0 ? usage.unitsNow - allowedUnits : 0;
    if (this.resource === null) {
      this.unitsAhead = Math.max(0, this.unitsAhead + excessUnits);
      if (this.unitsAhead <= UNPACED_UNITS) return;
    } else {
      const error = Math.min(1, excessUnits / Math.max(allowedUnits, MIN_UNITS_PER_READING));
      this.trim = clamp(this.trim * Math.exp(-CORRECTION * error), MIN_TRIM, MAX_TRIM);
    }
    if (usage.steadyRate === 0) return;
    const main = mainUse(usage);
    this.resource = main.resource;
    this.ceiling = Math.max(LOWEST_CEILING, (this.trim * main.used.value * maxRate) / usage.steadyRate);
  }
}

/** The resource that the job spends the most time on, where a ceiling controls its rate most precisely. */
function mainUse(usage: Usage): ResourceUse {
  return mostBy(usage.uses, ({ used }) => used.value);
}
