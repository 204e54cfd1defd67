import { CPU, type PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { MOST_GAIN } from "./steering.js";
import type { ResourceUse } from "./usage.js";

/** A job that wants less than this of every core and device is idle. */
const IDLE_AMOUNT = 0.005;
/** A resource that a job uses less than this, relative to its main one, is no part of its mix. */
const TRACE_FRACTION = 0.002;
/** A job that gets nothing shows its mix only by what it waits for. */
const STARVED_FRACTION = 0.001;
const ROOM_TO_GROW = 1.02;
/** Waiting that outlasts this much gain is discounted, and counts for nothing at the most gain. */
const TRUSTED_GAIN = 8;

/**
 * What the job would use with the machine to itself. Its use gives the mix of resources, and its waiting gives
 * the factor by which it could go faster. A job with no history is taken to want every core.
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
 * The lower of two upper bounds, which hold whether the job's stages overlap or alternate: no stage can gain more than
 * it was stretched by waiting, and the whole cannot gain more time than was spent waiting.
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

/** Some waiting yields to no weight, such as that behind another job's long kernel. It is not appetite. */
function curableFraction(gain: number): number {
  return clamp(Math.log(MOST_GAIN / gain) / Math.log(MOST_GAIN / TRUSTED_GAIN), 0, 1);
}

function growthAllowed({ usage, terms }: TrackedJob, capacity: Readonly<PerResource>): number {
  let growth = terms.maxRate !== null && usage.steadyRate > 0 ? terms.maxRate / usage.steadyRate : Infinity;
  for (const use of usage.uses) {
    const most = Math.min(capacity[use.resource]!, use.resource === CPU ? (terms.maxCpus ?? Infinity) : Infinity);
    growth = Math.min(growth, most / mixOf(use));
  }
  return growth;
}
