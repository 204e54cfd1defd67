import { groupBy, mean, standardDeviation, sumOf } from "../../model/statistics.js";
import type { JobDescription } from "../runs.js";

const MAX_INDICATORS = 128;

type Feature = (job: JobDescription) => number;

export function numberIn(value: string): number | null {
  return value !== "" && Number.isFinite(Number(value)) ? Number(value) : null;
}

function wordsIn(value: string): string[] {
  return [...new Set(value.split(/[^\p{L}\p{N}.]+/u).filter((word) => word !== ""))];
}

/** Positive amounts are taken as logarithms, so that a linear model of log time is a power law. */
function numericFeature(column: string, amounts: number[]): Feature {
  const smallest = amounts.reduce((low, amount) => Math.min(low, amount));
  const scaled = (amount: number): number => (smallest > 0 ? Math.log(amount > 0 ? amount : smallest) : amount);
  const centre = mean(amounts.map(scaled));
  const spread = standardDeviation(amounts.map(scaled)) || 1;
  return (job) => {
    const amount = numberIn(job.get(column) ?? "");
    return amount === null ? 0 : (scaled(amount) - centre) / spread;
  };
}

/** One indicator for each value, and one for each word that relates some values, as in "resnet 50" and "resnet 18". */
function indicators(column: string, values: string[]): Array<{ jobCount: number; feature: Feature }> {
  const jobsByValue = groupBy(values, (value) => value);
  const valuesByWord = groupBy(
    [...jobsByValue.keys()].flatMap((value) => wordsIn(value).map((word) => ({ word, value }))),
    ({ word }) => word,
  );
  const whole = [...jobsByValue].map(([value, jobs]) => ({
    jobCount: jobs.length,
    feature: (job: JobDescription) => Number(job.get(column) === value),
  }));
  const shared = [...valuesByWord]
    .filter(([, holders]) => holders.length > 1 && holders.length < jobsByValue.size)
    .map(([word, holders]) => ({
      jobCount: sumOf(holders, ({ value }) => jobsByValue.get(value)!.length),
      feature: (job: JobDescription) => {
        const value = job.get(column) ?? "";
        return Number(value.includes(word) && wordsIn(value).includes(word));
      },
    }));
  return [...whole, ...shared];
}

/** Whether every value given in a column is a number. */
export function isNumeric(values: readonly string[]): boolean {
  const given = values.filter((value) => value !== "");
  return given.length > 0 && given.every((value) => numberIn(value) !== null);
}

/** Turns job descriptions into vectors: numbers first, then indicators from the commonest down. */
export class JobEncoder {
  /** The columns whose values are names and not amounts. */
  readonly textColumns: string[] = [];
  private readonly features: Feature[] = [];
  private readonly encoded = new WeakMap<JobDescription, Float64Array>();

  constructor(jobs: readonly JobDescription[]) {
    const found = [];
    for (const column of jobs[0]!.keys()) {
      const values = jobs.map((job) => job.get(column)!);
      if (isNumeric(values)) {
        this.features.push(numericFeature(column, values.filter((value) => value !== "").map(Number)));
      } else {
        this.textColumns.push(column);
        found.push(...indicators(column, values).filter(({ jobCount }) => jobCount < jobs.length));
      }
    }
    found.sort((a, b) => b.jobCount - a.jobCount);
    this.features.push(...found.slice(0, MAX_INDICATORS).map(({ feature }) => feature));
    // The learners need at least one column, even when nothing tells the jobs apart.
    if (this.features.length === 0) this.features.push(() => 0);
  }

  encode(job: JobDescription): Float64Array {
    const vector = this.encoded.get(job) ?? Float64Array.from(this.features, (feature) => feature(job));
    this.encoded.set(job, vector);
    return vector;
  }
}
