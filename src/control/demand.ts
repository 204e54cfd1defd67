import { CPU, type PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { MAX_GAIN } from "./steering.js";
import type { ResourceUse } from "./usage.js";

/** A job that wants less than this of every core and device is idle. */
const IDLE_AMOUNT = 0.005;
/** A resource is left out of a job's demand when the job uses less of it than this, relative to its main resource. */
const TRACE_FRACTION = 0.002;
/** A starved job has no use to measure, so this fraction of its waiting stands in for its use. */
const STARVED_FRACTION = 0.001;
/** Demand is set a little above use, so that a job whose needs are growing is not held to its past. */
const ROOM_TO_GROW = 1.02;
/** Once a job's gain is above this, less and less of its waiting counts as demand, and at `MAX_GAIN` none does. */
const DISCOUNT_FROM_GAIN = 8;

/**
 * What the job would use with the machine to itself. Its measured use gives the proportions of the resources, and
 * its waiting gives the factor by which it could go faster. A job with no history is taken to want every core.
 */
export function estimateDemand(job: TrackedJob, capacity: Readonly<PerResource>): PerResource {
  const { usage, terms } = job;
  if (!usage.hasHistory) return { [CPU]: Math.min(capacity[CPU]!, terms.maxCpus ?? Infinity) };

  const growth = Math.min(speedUp(job) * ROOM_TO_GROW, growthAllowed(job, capacity));
  let largest = 0;
  let largestFraction = 0;
  for (const use of usage.uses) {
    largest = Math.max(largest, mixOf(use));
    largestFraction = Math.max(largestFraction, mixOf(use) / use.capacity);
  }
  if (!(largest * growth >= IDLE_AMOUNT)) return NOTHING;

  const wanted: PerResource = {};
  for (const use of usage.uses) {
    if (mixOf(use) / use.capacity >= TRACE_FRACTION * largestFraction) wanted[use.resource] = mixOf(use) * growth;
  }
  return wanted;
}

function mixOf(use: ResourceUse): number {
  return Math.max(use.used.value, use.waited.value * STARVED_FRACTION);
}

/**
 * How many times faster the job could run if it never waited. This is the lower of two upper bounds, which hold whether
 * its CPU and GPU work overlap or alternate. It cannot speed up by more than the largest ratio of (use + waiting) to
 * use on any resource, and it cannot save more time than it spent waiting.
 */
function speedUp({ usage, paced }: TrackedJob): number {
  const slept = paced ? Math.min(usage.slept.value, 0.999) : 0;
  let stretch = 1;
  let lostFraction = slept;
  for (const use of usage.uses) {
    const waited = use.waited.value * (usage.changed ? 1 : curableFraction(use.gain));
    if (waited > 0) stretch = Math.max(stretch, 1 + waited / mixOf(use));
    lostFraction += waited;
  }
  return Math.min(stretch / (1 - slept), lostFraction < 1 ? 1 / (1 - lostFraction) : Infinity);
}

/**
 * The part of a job's waiting that a higher weight could remove. A job that still waits at a high gain is waiting for
 * something that weights do not affect, such as another job's long kernel, and that is not demand.
 */
function curableFraction(gain: number): number {
  return clamp(Math.log(MAX_GAIN / gain) / Math.log(MAX_GAIN / DISCOUNT_FROM_GAIN), 0, 1);
}

function growthAllowed({ usage, terms }: TrackedJob, capacity: Readonly<PerResource>): number {
  let growth = terms.maxRate !== null && usage.steadyRate > 0 ? terms.maxRate / usage.steadyRate : Infinity;
  for (const use of usage.uses) {
    const most = Math.min(capacity[use.resource]!, use.resource === CPU ? (terms.maxCpus ?? Infinity) : Infinity);
    growth = Math.min(growth, most / mixOf(use));
  }
  return growth;
}
