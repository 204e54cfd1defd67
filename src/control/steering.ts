// Turns shares into weights. A host does not deliver weights exactly, so each weight is multiplied by a gain, which
// rises while the job gets less than its share and falls while it gets more.
import { CPU, type PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { LARGE_CORRECTION } from "./share-error.js";
import type { ResourceUse } from "./usage.js";

export const MAX_GAIN: number = 32;
/**
 * The limit for a job whose share is most of a resource. A higher gain would give it little more, and delay the others.
 */
const MAX_GAIN_OF_LARGE_JOB = 3;
const MIN_WEIGHT = 0.001;
/** A job is satisfied when its share is at least this fraction of what it wants. */
const SATISFIED_FRACTION = 0.96;
/** When a satisfied job's share drops below this fraction of what it wants, its gain goes back to 1. */
const CONTENDED_FRACTION = 0.85;
/** A satisfied job is served first on a resource if its share is at most this fraction of the resource, */
const MODEST_FRACTION = 0.25;
/** or at most this multiple of its fair fraction. */
const MODEST_MULTIPLE = 1.1;
/**
 * Gains are normalised so that the lowest is 1. A job whose share is below this fraction of a fair one is left out of
 * that, since the host may be unable to deliver so small a share, and its gain would then keep falling.
 */
const ANCHOR_FRACTION = 0.1;
/**
 * A gain rises only while the job's waiting is more than this fraction of its use. Otherwise more weight cannot help.
 */
const NOTABLE_WAIT = 0.02;
/** How fast the gain of a job that is to be served first grows while it still waits. */
const PROMPT_GROWTH = 4;
/** Where weights lag, several readings show the same error before a step acts. Larger steps would then overshoot. */
const LARGEST_LAGGING_STEP = 0.02;
const MIN_SENSITIVITY = 0.25;
/** The planned load is raised to this power, which gives about 1 for a full resource and about 0 for any other. */
const FULLNESS_POWER = 32;

/** Corrects each job's gains by the gap between the share that it had and the use just measured. */
export function correctGains(jobs: readonly TrackedJob[], dividesGpusExactly: boolean, cpuWeightsLag: boolean): void {
  for (const job of jobs) {
    if (job.usage.readSeconds === 0 || !hasShare(job)) continue;
    const correction = job.usage.changed && usesOtherResources(job) ? 0 : correctionStep(job);
    for (const use of job.usage.uses) {
      // Where the host is exact, a correction only adds noise. Satisfied jobs and those with a promise keep their
      // gains, which get them served first.
      if (dividesGpusExactly && use.resource !== CPU && !job.satisfied && job.promised === 0) {
        use.gain = 1;
        continue;
      }
      const largest = cpuWeightsLag && use.resource === CPU ? LARGEST_LAGGING_STEP : Infinity;
      const step = isServedFirst(job, use) ? Math.log(PROMPT_GROWTH) : clamp(correction, -largest, largest);
      if (step > 0 && use.waitedNow <= NOTABLE_WAIT * use.usedNow) continue;
      use.gain *= Math.exp(Math.min(step, spinAllowance(job, use)));
    }
  }
}

/**
 * Adjusts the gains to new shares. A job that was served first while it wanted little loses its gain when it wants
 * more.
 */
export function settleGains(jobs: readonly TrackedJob[]): void {
  const lowest: PerResource = {};
  for (const job of jobs) {
    const granted = hasShare(job) ? grantedFraction(job) : 0;
    const kept = clamp((granted - CONTENDED_FRACTION) / (SATISFIED_FRACTION - CONTENDED_FRACTION), 0, 1);
    const mayLoseGain = job.satisfied || !hasShare(job);
    job.satisfied = granted >= SATISFIED_FRACTION;
    for (const use of job.usage.uses) {
      if (mayLoseGain && use.gain !== 1) use.gain **= kept;
      if (isSteered(job, use) && fractionOf(job, use) >= ANCHOR_FRACTION * job.fairFraction) {
        lowest[use.resource] = Math.min(lowest[use.resource] ?? Infinity, use.gain);
      }
    }
  }
  // Only ratios matter. Keeping the lowest at 1 stops an error that all share from winding every gain up.
  for (const job of jobs) {
    for (const use of job.usage.uses) {
      if (isSteered(job, use)) use.gain /= lowest[use.resource] ?? 1;
      const maxGain = clamp(2 * MAX_GAIN * (1 - fractionOf(job, use)) ** 2, MAX_GAIN_OF_LARGE_JOB, MAX_GAIN);
      use.gain = clamp(use.gain, 1, maxGain);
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
  weight = Math.max(weight, MIN_WEIGHT);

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

/** Whether the job has moved to other resources than its share was planned for. Its error is then not the host's. */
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
  // A job that already has most of what it wants responds less to its weight, so its correction is made larger.
  return clamp(correction / Math.max(MIN_SENSITIVITY, 1 - grantedFraction(job)), -1, 1);
}

/**
 * An upper limit on the step in a gain's log, which keeps a job from winning more than its fair cores only to spin on
 * them.
 */
function spinAllowance(job: TrackedJob, use: ResourceUse): number {
  const spin = use === job.usage.uses[0] ? job.usage.spin.value : 0;
  if (spin < 0.01) return Infinity;
  const allowed = Math.max(job.fairFraction, fractionOf(job, use)) * use.capacity;
  return LARGE_CORRECTION * Math.log(allowed / (use.usedNow + spin));
}
