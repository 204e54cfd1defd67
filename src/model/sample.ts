import type { LabEvent } from "./lab.js";
import type { PerResource, ResourceId } from "./resources.js";
import { groupBy, sum, sumOf } from "./statistics.js";

/** How many colours the monitor tells jobs, and users, apart by. */
export const COLOUR_COUNT: number = 8;
export const LIMIT_KINDS = ["idle", "satisfied", "contended", "max-cpus", "max-rate", "paced"] as const;

/** What a job, or all of a user's jobs, asked for and got. Shares are fractions of each resource's capacity. */
export interface Portion {
  name: string;
  /** Below `COLOUR_COUNT`, and the same for every viewer. */
  colour: number;
  wanted: PerResource;
  allocated: PerResource;
  measured: PerResource;
  memoryBytes: number;
}

export interface JobPortion extends Portion {
  id: string;
  user: string;
  rate: number | null;
  /** Why it runs no faster, and for "contended" on which resource. */
  limit: (typeof LIMIT_KINDS)[number];
  limitedBy: ResourceId | null;
}

export interface ResourceSample {
  used: number;
  outside: number;
  price: number;
}

/** The machine over a stretch of time. */
export interface Sample {
  at: string;
  /** How much of the time from `at` on was observed. */
  seconds: number;
  policy: string;
  score: number | null;
  bestScore: number | null;
  fairness: number | null;
  gap: number;
  iterations: number;
  resources: Record<ResourceId, ResourceSample>;
  /** Every running job counts here, even one that `jobs` leaves out. */
  users: Portion[];
  jobs: JobPortion[];
}

export interface History {
  stepSeconds: number;
  samples: Sample[];
  /** The newest of the range. */
  events: LabEvent[];
  /** How many earlier events the range has. */
  omittedEvents: number;
}

/** Four figures are more than any chart shows, and keep samples small. */
export function rounded(value: number): number {
  return Number(value.toPrecision(4));
}

/** Adds shares up, each times its weight, to a hundredth of a percent. What comes to nothing is left out. */
export function combineShares<T>(
  items: readonly T[],
  sharesOf: (item: T) => PerResource,
  weightOf: (item: T) => number = (): number => 1,
): PerResource {
  const totals: PerResource = {};
  for (const item of items) {
    const shares = sharesOf(item);
    for (const resource in shares) totals[resource] = (totals[resource] ?? 0) + shares[resource]! * weightOf(item);
  }
  const kept: PerResource = {};
  for (const resource in totals) {
    const share = Math.round(totals[resource]! * 1e4) / 1e4;
    if (share > 0) kept[resource] = share;
  }
  return kept;
}

/** Keeps the jobs that used the most, in their order. */
export function withBusiestJobs(sample: Sample, limit: number): Sample {
  if (sample.jobs.length <= limit) return sample;
  const ranked = sample.jobs.map((job) => ({ job, use: sum(Object.values(job.measured)) }));
  ranked.sort((a, b) => b.use - a.use);
  const kept = new Set(ranked.slice(0, limit).map(({ job }) => job));
  return { ...sample, jobs: sample.jobs.filter((job) => kept.has(job)) };
}

export function withOnlyJob(sample: Sample, id: string): Sample {
  return { ...sample, users: [], jobs: sample.jobs.filter((job) => job.id === id) };
}

type Weighted<T> = { value: T; weight: number };

/** The mean over the parts that have the figure. */
function meanOf<T>(parts: readonly Weighted<T>[], figureOf: (value: T) => number | null | undefined): number | null {
  const known = parts.filter(({ value }) => typeof figureOf(value) === "number");
  const weight = sumOf(known, (part) => part.weight);
  return weight > 0 ? rounded(sumOf(known, (part) => figureOf(part.value)! * part.weight) / weight) : null;
}

/** Time in which it was absent counts as zero, so that portions still add up to the whole. */
function meanPortion<T extends Portion>(parts: readonly Weighted<T>[]): T {
  const mean = (kind: "wanted" | "allocated" | "measured"): PerResource =>
    combineShares(
      parts,
      ({ value }) => value[kind],
      ({ weight }) => weight,
    );
  return {
    ...parts.at(-1)!.value,
    wanted: mean("wanted"),
    allocated: mean("allocated"),
    measured: mean("measured"),
    memoryBytes: Math.round(sumOf(parts, ({ value, weight }) => value.memoryBytes * weight)),
  };
}

/** One sample for several: figures are means over time, and words are the last ones. */
export function mergeSamples(samples: readonly Sample[], atMs: number): Sample {
  const seconds = sumOf(samples, (sample) => sample.seconds);
  const parts = samples.map((value) => ({ value, weight: value.seconds / seconds }));
  const gather = <T>(listOf: (sample: Sample) => T[], keyOf: (item: T) => string): Weighted<T>[][] => {
    const all = parts.flatMap(({ value: sample, weight }) => listOf(sample).map((value) => ({ value, weight })));
    return [...groupBy(all, ({ value }) => keyOf(value)).values()];
  };
  const resourceMean = (id: ResourceId): [ResourceId, ResourceSample] => {
    const mean = (key: keyof ResourceSample): number => meanOf(parts, ({ resources }) => resources[id]?.[key]) ?? 0;
    return [id, { used: mean("used"), outside: mean("outside"), price: mean("price") }];
  };
  const last = samples.at(-1)!;
  return {
    at: new Date(atMs).toISOString(),
    seconds,
    policy: last.policy,
    score: meanOf(parts, ({ score }) => score),
    bestScore: meanOf(parts, ({ bestScore }) => bestScore),
    fairness: meanOf(parts, ({ fairness }) => fairness),
    gap: meanOf(parts, ({ gap }) => gap) ?? 0,
    iterations: meanOf(parts, ({ iterations }) => iterations) ?? 0,
    resources: Object.fromEntries(Object.keys(last.resources).map(resourceMean)),
    users: gather(
      ({ users }) => users,
      ({ name }) => name,
    ).map(meanPortion),
    jobs: gather(
      ({ jobs }) => jobs,
      ({ id }) => id,
    ).map((own) => ({ ...meanPortion(own), rate: meanOf(own, ({ rate }) => rate) })),
  };
}
