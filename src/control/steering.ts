import type { PerResource } from "../model/resources.js";
import { clamp } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import type { ResourceUse } from "./usage.js";

export const MOST_GAIN: number = 32;
const LEAST_WEIGHT = 0.001;
/** A job is satisfied when its share is this much of what it wants. Below the second figure its gain is forfeit. */
const SATISFIED_FRACTION = 0.96;
const CONTENDED_FRACTION = 0.85;
/** Less waiting than this, relative to use, gives a weight nothing to cure. */
const NOTABLE_WAIT = 0.02;
/** How fast a satisfied job's gain grows while it still waits. */
const PROMPT_GROWTH = 4;
/** The part of a share's error that one reading corrects: little of a small one, which may be noise. */
const SMALL_CORRECTION = 0.12;
const LARGE_CORRECTION = 0.7;
const LARGE_ERROR = 0.4;
const LEAST_SENSITIVITY = 0.25;
/** Raising the planned load to this power leaves near 1 only the resources that are full. */
const FULLNESS_POWER = 32;

/** Corrects each job's gains by the gap between the share that it had and the use just measured. */
export function correctGains(jobs: readonly TrackedJob[]): void {
  for (const job of jobs) {
    if (job.usage.readSeconds === 0 || job.share === null || job.wanted === NOTHING) continue;
    if (!job.satisfied && job.usage.changed && isFirstUse(job)) continue;
    const step = job.satisfied ? Math.log(PROMPT_GROWTH) : correctionStep(job, job.share);
    for (const use of job.usage.uses) {
      if (step > 0 && use.waitedNow <= NOTABLE_WAIT * use.usedNow) continue;
      use.gain *= Math.exp(Math.min(step, spinAllowance(job, use)));
      if (job.satisfied) use.gain = clamp(use.gain, 1, MOST_GAIN);
    }
  }
}

/** A share that was planned without a resource that the job now uses says nothing about the host. */
function isFirstUse(job: TrackedJob): boolean {
  return job.usage.uses.some((use) => use.usedNow > 0.01 !== (job.wanted[use.resource] ?? 0) > 0.01);
}

function correctionStep(job: TrackedJob, share: Readonly<PerResource>): number {
  let allocated = 0;
  let used = 0;
  for (const use of job.usage.uses) {
    allocated += (share[use.resource] ?? 0) / use.capacity;
    used += use.usedNow / use.capacity;
  }
  if (allocated === 0) return 0;
  const error = clamp(1 - used / allocated, -1, 1);
  const correction = Math.min(LARGE_CORRECTION, SMALL_CORRECTION + Math.abs(error) * (LARGE_CORRECTION / LARGE_ERROR));
  // The nearer a job is to all that it wants, the less a weight moves it.
  const sensitivity = Math.max(LEAST_SENSITIVITY, 1 - grantedFraction(job));
  return clamp((correction * error) / sensitivity, -1, 1);
}

/** The most that the log of a gain may move. A job that spins gets no more than its fair part of the cores for it. */
function spinAllowance(job: TrackedJob, use: ResourceUse): number {
  const spin = use === job.usage.uses[0] ? job.usage.spin.value : 0;
  if (spin < 0.01) return Infinity;
  const allowed = Math.max(job.fairFraction * use.capacity, job.share?.[use.resource] ?? 0);
  return LARGE_CORRECTION * Math.log(allowed / (use.usedNow + spin));
}

/** The part of what it wants that the job's share gives it. */
export function grantedFraction({ wanted, share }: TrackedJob): number {
  let fraction = 1;
  for (const resource in wanted) fraction = Math.min(fraction, (share?.[resource] ?? 0) / wanted[resource]!);
  return fraction;
}

/** Takes note of new shares. A job that was given priority because it wanted little loses it when it wants much. */
export function settleGains(jobs: readonly TrackedJob[]): void {
  const lowest: PerResource = {};
  for (const job of jobs) {
    const granted = job.share === null || job.wanted === NOTHING ? 0 : grantedFraction(job);
    const kept = clamp((granted - CONTENDED_FRACTION) / (SATISFIED_FRACTION - CONTENDED_FRACTION), 0, 1);
    const forfeits = job.satisfied || job.share === null || job.wanted === NOTHING;
    job.satisfied = granted >= SATISFIED_FRACTION;
    for (const use of job.usage.uses) {
      if (forfeits && use.gain !== 1) use.gain **= kept;
      if (isSteered(job, use)) lowest[use.resource] = Math.min(lowest[use.resource] ?? Infinity, use.gain);
    }
  }
  // Only ratios matter. Keeping the lowest at 1 stops an error that all share from winding every gain up.
  for (const job of jobs) {
    for (const use of job.usage.uses) {
      if (isSteered(job, use)) use.gain /= lowest[use.resource]!;
      use.gain = clamp(use.gain, 1, MOST_GAIN);
    }
  }
}

function isSteered(job: TrackedJob, use: ResourceUse): boolean {
  return !job.satisfied && job.share !== null && job.wanted[use.resource] !== undefined;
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
  let weight = job.satisfied || job.share === null || job.wanted === NOTHING ? job.fairFraction : 0;
  for (const resource in job.share) weight = Math.max(weight, job.share[resource]! * (scarcity[resource] ?? 0));
  weight = Math.max(weight, LEAST_WEIGHT);

  const weights: PerResource = {};
  for (const resource in scarcity) weights[resource] = weight;
  for (const use of job.usage.uses) weights[use.resource] = weight * use.gain;
  return weights;
}
