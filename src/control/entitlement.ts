import type { PerResource } from "../model/resources.js";
import { NOTHING, type TrackedJob } from "./job.js";

/** The measured rate scatters around the rate that is aimed at, so the aim is a little above the target. */
const TARGET_MARGIN = 1.005;

/**
 * The machine is divided among the busy users, and each user's part among their busy jobs. An idle job is given the
 * fraction that it would have if it became busy.
 */
export function setFairFractions(jobs: readonly TrackedJob[]): void {
  const busyWeightByGroup = new Map<string, number>();
  let busyWeight = 0;
  for (const { terms, wanted } of jobs) {
    if (wanted === NOTHING) continue;
    const before = terms.group === null ? undefined : busyWeightByGroup.get(terms.group);
    if (terms.group !== null) busyWeightByGroup.set(terms.group, (before ?? 0) + terms.weight);
    if (before === undefined) busyWeight += terms.group === null ? terms.weight : terms.groupWeight;
  }
  for (const job of jobs) {
    const { group, groupWeight, weight } = job.terms;
    const idle = job.wanted === NOTHING;
    const siblings = group === null ? undefined : busyWeightByGroup.get(group);
    const outerWeight = group === null ? weight : groupWeight;
    const ofMachine = outerWeight / (busyWeight + (idle && siblings === undefined ? outerWeight : 0));
    job.fairFraction = siblings === undefined ? ofMachine : (ofMachine * weight) / (siblings + (idle ? weight : 0));
  }
}

/** The fraction of what the job wants that its target rate or its reservation needs. */
export function promisedFraction(job: TrackedJob, capacity: Readonly<PerResource>): number {
  if (job.wanted === NOTHING) return 0;
  return Math.min(1, Math.max(targetFraction(job), reservedFraction(job, capacity)));
}

function targetFraction({ terms, usage, wanted }: TrackedJob): number {
  if (terms.targetRate === null) return 0;
  const wantedRate = usage.rateFor(wanted);
  return wantedRate > 0 ? (terms.targetRate * TARGET_MARGIN) / wantedRate : 0;
}

/** A job that has reserved one resource is promised no more than its fair fraction of any other. */
function reservedFraction({ terms, wanted, fairFraction }: TrackedJob, capacity: Readonly<PerResource>): number {
  let fraction = Infinity;
  let hasReservation = false;
  for (const resource in wanted) {
    const reserved = terms.reserved[resource];
    if (reserved) hasReservation = true;
    fraction = Math.min(fraction, (reserved || fairFraction * capacity[resource]!) / wanted[resource]!);
  }
  return hasReservation ? fraction : 0;
}
