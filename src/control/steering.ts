import { CPU, type PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { LARGE_CORRECTION } from "./share-error.js";
import type { ResourceUse } from "./usage.js";

export const MOST_GAIN: number = 32;
/** A job with most of a resource can win little more by its weight, but can keep the small users waiting. */
const MOST_GAIN_OF_LARGEST = 3;
const LEAST_WEIGHT = 0.001;
/** A job is satisfied when its share is this much of what it wants. Below the second figure its gain is forfeit. */
const SATISFIED_FRACTION = 0.96;
const CONTENDED_FRACTION = 0.85;
/** A satisfied job is served first on a resource of which it takes little, or not much more than its fair part. */
const MODEST_FRACTION = 0.25;
const MODEST_MULTIPLE = 1.1;
/** A share below this much of a fair one may be finer than the host can hold, so no other gain is measured by it. */
const ANCHOR_FRACTION = 0.1;
/** Less waiting than this, relative to use, gives a weight nothing to cure. */
const NOTABLE_WAIT = 0.02;
/** How fast the gain of a job that is to be served first grows while it still waits. */
const PROMPT_GROWTH = 4;
const LEAST_SENSITIVITY = 0.25;
/** Raising the planned load to this power leaves near 1 only the resources that are full. */
const FULLNESS_POWER = 32;

/** Corrects each job's gains by the gap between the share that it had and the use just measured. */
export function correctGains(jobs: readonly TrackedJob[], dividesGpusExactly: boolean): void {
  for (const job of jobs) {
    if (job.usage.readSeconds === 0 || !hasShare(job)) continue;
    const correction = job.usage.changed && usesOtherResources(job) ? 0 : correctionStep(job);
    for (const use of job.usage.uses) {
      // Correcting an exact division only adds noise. A job with a target or few wants still gains by going first.
      if (dividesGpusExactly && use.resource !== CPU && !job.satisfied && job.promised === 0) {
        use.gain = 1;
        continue;
      }
      const step = isServedFirst(job, use) ? Math.log(PROMPT_GROWTH) : correction;
      if (step > 0 && use.waitedNow <= NOTABLE_WAIT * use.usedNow) continue;
      use.gain *= Math.exp(Math.min(step, spinAllowance(job, use)));
    }
  }
}

/** Takes note of new shares. A job that was served first because it wanted little loses that when it wants much. */
export function settleGains(jobs: readonly TrackedJob[]): void {
  const lowest: PerResource = {};
  for (const job of jobs) {
    const granted = hasShare(job) ? grantedFraction(job) : 0;
    const kept = clamp((granted - CONTENDED_FRACTION) / (SATISFIED_FRACTION - CONTENDED_FRACTION), 0, 1);
    const forfeits = job.satisfied || !hasShare(job);
    job.satisfied = granted >= SATISFIED_FRACTION;
    for (const use of job.usage.uses) {
      if (forfeits && use.gain !== 1) use.gain **= kept;
      if (isSteered(job, use) && fractionOf(job, use) >= ANCHOR_FRACTION * job.fairFraction) {
        lowest[use.resource] = Math.min(lowest[use.resource] ?? Infinity, use.gain);
      }
    }
  }
  // Only ratios matter. Keeping the lowest at 1 stops an error that all share from winding every gain up.
  for (const job of jobs) {
    for (const use of job.usage.uses) {
      if (isSteered(job, use)) use.gain /= lowest[use.resource] ?? 1;
      const mostGain = clamp(2 * MOST_GAIN * (1 - fractionOf(job, use)) ** 2, MOST_GAIN_OF_LARGEST, MOST_GAIN);
      use.gain = clamp(use.gain, 1, mostGain);
    }
  }
}

/** For each resource, what turns an amount of it into a weight: about 1/capacity if it is full, else about 0. */
export function scarcityOf(jobs: readonly TrackedJob[], capacity: Readonly<PerResource>): PerResource {
  const scarcity: PerResource = {};
  for (const resource in capacity) {
    let planned = 0;
    for (const job of jobs) planned += job.share?.[resource] ?? 0;
    const load = clamp(planned / capacity[resource]!, 0, 1);
    scarcity[resource] = load ** FULLNESS_POWER / capacity[resource]!;
  }
  return scarcity;
}

/**
 * A job's weight is its largest share of a full resource, and is the same on every resource. That divides each full
 * one as planned, and serves a job promptly on those where it needs only a little.
 */
export function weightsOf(job: TrackedJob, scarcity: Readonly<PerResource>): PerResource {
  let weight = job.satisfied || !hasShare(job) ? job.fairFraction : 0;
  for (const resource in job.share) weight = Math.max(weight, job.share[resource]! * scarcity[resource]!);
  weight = Math.max(weight, LEAST_WEIGHT);

  const weights: PerResource = {};
  for (const resource in scarcity) weights[resource] = weight;
  for (const use of job.usage.uses) weights[use.resource] = weight * use.gain;
  return weights;
}

function hasShare(job: TrackedJob): boolean {
  return job.share !== null && job.wanted !== NOTHING;
}

function fractionOf(job: TrackedJob, use: ResourceUse): number {
  return (job.share?.[use.resource] ?? 0) / use.capacity;
}

function isServedFirst(job: TrackedJob, use: ResourceUse): boolean {
  return job.satisfied && fractionOf(job, use) <= Math.max(MODEST_FRACTION, MODEST_MULTIPLE * job.fairFraction);
}

function isSteered(job: TrackedJob, use: ResourceUse): boolean {
  return job.share !== null && job.wanted[use.resource] !== undefined && !isServedFirst(job, use);
}

/** The part of what it wants that the job's share gives it. */
function grantedFraction({ wanted, share }: TrackedJob): number {
  let fraction = 1;
  for (const resource in wanted) fraction = Math.min(fraction, (share?.[resource] ?? 0) / wanted[resource]!);
  return fraction;
}

/** A share that was planned for other resources than the job now uses says nothing about the host. */
function usesOtherResources(job: TrackedJob): boolean {
  return job.usage.uses.some((use) => use.usedNow > 0.01 !== (job.wanted[use.resource] ?? 0) > 0.01);
}

/** How far to move the log of the job's gains. */
function correctionStep(job: TrackedJob): number {
  let allocated = 0;
  let used = 0;
  for (const use of job.usage.uses) {
    allocated += fractionOf(job, use);
    used += use.usedNow / use.capacity;
  }
  if (allocated === 0) return 0;
  const correction = job.shareError.correctionFor(clamp(1 - used / allocated, -1, 1));
  // The nearer a job is to all that it wants, the less a weight moves it.
  return clamp(correction / Math.max(LEAST_SENSITIVITY, 1 - grantedFraction(job)), -1, 1);
}

/** The most that the log of a gain may move. A job that spins gets no more than its fair part of the cores for it. */
function spinAllowance(job: TrackedJob, use: ResourceUse): number {
  const spin = use === job.usage.uses[0] ? job.usage.spin.value : 0;
  if (spin < 0.01) return Infinity;
  const allowed = Math.max(job.fairFraction, fractionOf(job, use)) * use.capacity;
  return LARGE_CORRECTION * Math.log(allowed / (use.usedNow + spin));
}
