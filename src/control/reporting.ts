import { CPU, type PerResource, type ResourceId } from "../model/resources.js";
import { mostBy } from "../model/statistics.js";
import { NOTHING, type TrackedJob } from "./job.js";
import { type Optimum, usedFraction } from "./optimum.js";
import type { OutsideLoad } from "./outside.js";
import type { ControlReport, JobLimit, JobReport, ResourceReport } from "./report.js";

/** Near enough to a limit, or to all that a job wants, for that to be the explanation. */
const AT_LIMIT = 0.93;
const IDLE: JobLimit = { kind: "idle" };

export interface Turn {
  atSeconds: number;
  policyName: string;
  jobs: readonly TrackedJob[];
  outside: OutsideLoad;
  optimum: Optimum;
}

export function reportOf({ atSeconds, policyName, jobs, outside, optimum }: Turn): ControlReport {
  const { capacity } = outside;
  const resources: Record<ResourceId, ResourceReport> = {};
  for (const resource in capacity) {
    const outsideFraction = outside.amountOf(resource) / capacity[resource]!;
    resources[resource] = { used: 0, outside: outsideFraction, price: optimum.prices[resource] ?? 0 };
  }
  const jobReports = jobs.map((job) => jobReportOf(job, capacity));
  for (const { measured } of jobReports) {
    for (const resource in measured) resources[resource]!.used += measured[resource]!;
  }
  for (const resource in resources) resources[resource]!.used = Math.min(1, resources[resource]!.used);
  const { score, bestScore, fairness, gap, iterations } = optimum;
  return { atSeconds, policy: policyName, resources, jobs: jobReports, score, bestScore, fairness, gap, iterations };
}

function jobReportOf(job: TrackedJob, capacity: Readonly<PerResource>): JobReport {
  const { usage } = job;
  const measured: PerResource = {};
  for (const use of usage.uses) {
    const spin = use.resource === CPU ? usage.spin.value : 0;
    measured[use.resource] = Math.min(1, (use.used.value + spin) / use.capacity);
  }
  return {
    id: job.terms.id,
    wanted: fractionsOf(job.wanted, capacity),
    allocated: fractionsOf(job.share ?? NOTHING, capacity),
    measured,
    rate: usage.rate,
    unitKind: usage.unitKind,
    limit: limitOf(job),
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
  // Threads that queue behind each other are one wait, not many.
  const longest = mostBy(usage.uses, ({ waited }) => Math.min(1, waited.value));
  return { kind: "contended", resource: longest.resource };
}
