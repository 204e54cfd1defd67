import { CPU, type PerResource, type ResourceId } from "../model/resources.js";
import { mostBy, sumOf } from "../model/statistics.js";
import { estimateDemand } from "./demand.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { type Optimum, usedFraction } from "./optimum.js";
import type { OutsideLoad } from "./outside.js";
import type { ControlReport, JobLimit, JobReport, ResourceReport } from "./report.js";

/** A job that reaches this fraction of a limit, or of what it wants, is reported as being at it. */
const AT_LIMIT = 0.93;
/** Outside load is given as the reason for a job's shortfall only when it takes this fraction of a resource. */
const NOTABLE_OUTSIDE = 0.1;
const IDLE: JobLimit = { kind: "idle" };

export interface StepResult {
  atSeconds: number;
  policyName: string;
  jobs: readonly TrackedJob[];
  outside: OutsideLoad;
  optimum: Optimum;
}

export function reportOf({ atSeconds, policyName, jobs, outside, optimum }: StepResult): ControlReport {
  const { capacity } = outside;
  const resources: Record<ResourceId, ResourceReport> = {};
  for (const resource in capacity) {
    const outsideFraction = outside.amountOf(resource) / capacity[resource]!;
    resources[resource] = { used: 0, outside: outsideFraction, price: optimum.prices[resource] ?? 0 };
  }
  const jobReports = jobs.map((job) => jobReportOf(job, capacity, resources));
  for (const resource in resources)
    if (resource !== CPU) discountOutsideTurns(jobReports, resource, resources[resource]!);
  for (const { measured } of jobReports) {
    for (const resource in measured) resources[resource]!.used += measured[resource]!;
  }
  for (const resource in resources) resources[resource]!.used = Math.min(1, resources[resource]!.used);
  const { score, bestScore, fairness, gap, iterations } = optimum;
  return { atSeconds, policy: policyName, resources, jobs: jobReports, score, bestScore, fairness, gap, iterations };
}

/**
 * A kernel's measured duration includes any time slices that the GPU gave to outside programs meanwhile. So the jobs'
 * figures are scaled down until they fit in what those programs left.
 */
function discountOutsideTurns(jobs: JobReport[], resource: ResourceId, { outside }: ResourceReport): void {
  if (outside < NOTABLE_OUTSIDE) return;
  const users = jobs.filter(({ measured }) => measured[resource]);
  const scale = Math.min(1, (1 - outside) / sumOf(users, ({ measured }) => measured[resource]!));
  for (const { measured } of users) measured[resource]! *= scale;
}

/**
 * The allocator cuts each demand down to what outside programs leave. This is the demand before that cut, if it was
 * cut.
 */
function crowdedOut(
  job: TrackedJob,
  capacity: Readonly<PerResource>,
  resources: ControlReport["resources"],
): { resource: ResourceId; wanted: PerResource } | null {
  const crowded = Object.keys(job.wanted).filter((resource) => resources[resource]!.outside >= NOTABLE_OUTSIDE);
  if (crowded.length === 0 || !job.usage.hasHistory) return null;
  const wanted = fractionsOf(estimateDemand(job, capacity), capacity);
  const resource = crowded.find((each) => AT_LIMIT * (wanted[each] ?? 0) > 1 - resources[each]!.outside);
  return resource === undefined ? null : { resource, wanted };
}

function jobReportOf(
  job: TrackedJob,
  capacity: Readonly<PerResource>,
  resources: ControlReport["resources"],
): JobReport {
  const { usage } = job;
  const measured: PerResource = {};
  for (const use of usage.uses) {
    const spin = use.resource === CPU ? usage.spin.value : 0;
    measured[use.resource] = Math.min(1, (use.used.value + spin) / use.capacity);
  }
  const [limit, cut] = [limitOf(job), crowdedOut(job, capacity, resources)];
  return {
    id: job.terms.id,
    wanted: cut?.wanted ?? fractionsOf(job.wanted, capacity),
    allocated: fractionsOf(job.share ?? NOTHING, capacity),
    measured,
    rate: usage.rate,
    unitKind: usage.unitKind,
    limit: cut && limit.kind === "satisfied" ? { kind: "contended", resource: cut.resource, outside: true } : limit,
    floorScaled: job.floorScaled,
  };
}

function fractionsOf(amounts: Readonly<PerResource>, capacity: Readonly<PerResource>): PerResource {
  if (amounts === NOTHING) return NOTHING;
  const fractions: PerResource = {};
  for (const resource in amounts) fractions[resource] = amounts[resource]! / capacity[resource]!;
  return fractions;
}

function limitOf(job: TrackedJob): JobLimit {
  const { terms, usage } = job;
  if (terms.maxRate !== null && (usage.rate ?? 0) >= AT_LIMIT * terms.maxRate) return { kind: "max-rate" };
  if (job.wanted === NOTHING) return IDLE;
  if (job.paced) return { kind: "paced" };
  const cores = usage.uses[0]!.used.value + usage.spin.value;
  if (terms.maxCpus !== null && cores >= AT_LIMIT * terms.maxCpus) return { kind: "max-cpus" };
  if (job.satisfied || !usage.hasHistory || usedFraction(job) >= AT_LIMIT) return { kind: "satisfied" };
  // Waiting is capped at 1, or a job with many threads would always seem to be limited by the CPU.
  const longest = mostBy(usage.uses, ({ waited }) => Math.min(1, waited.value));
  return { kind: "contended", resource: longest.resource };
}
