// The chance that a run fails: a logistic regression on the setup's memory and size and the job's description, with a
// penalised term for each job, type, and job on a type. The job's own outcomes on that very setup then outweigh it.
import { clamp, groupBy, mean } from "../../model/statistics.js";
import { sigmoid } from "../learn/algebra.js";
import { type JobDescription, jobKeyOf, type RecordedRun, type Setup, setupKey } from "../runs.js";
import { JobEncoder } from "./features.js";
import { RECENT_RUNS } from "./observations.js";

const SWEEPS = 30;
const MAX_RUNS = 20_000;
/** Prior variances, in log odds. */
const WIDE = 4;
const NARROW = 1;
/** The regression's estimate weighs as much as this many of the job's own runs on the setup. */
const REGRESSION_RUNS = 0.5;

interface Term {
  name: string;
  value: number;
  variance: number;
}

interface Coefficient {
  priorVariance: number;
  value: number;
  rows: number[];
  inputs: number[];
}

export class FailureModel {
  private readonly encoder: JobEncoder;
  private readonly coefficients = new Map<string, Coefficient>();
  private readonly baseLogOdds: number;
  private readonly bySetup: Map<string, RecordedRun[]>;
  private readonly centre: number[];

  constructor(allRuns: readonly RecordedRun[]) {
    this.bySetup = groupBy(allRuns.slice(-MAX_RUNS), (run) => run.jobKey + setupKey(run));
    const runs = [...this.bySetup.values()].flatMap((repeats) => repeats.slice(-RECENT_RUNS));
    this.encoder = new JobEncoder([...new Map(runs.map(({ jobKey, job }) => [jobKey, job])).values()]);
    const failures = runs.filter(({ completed }) => !completed).length;
    this.baseLogOdds = Math.log((failures + 0.5) / (runs.length - failures + 0.5));
    const sizes = runs.map(sizesOf);
    this.centre = sizes[0]!.map((_, at) => mean(sizes.map((size) => size[at]!)));
    if (failures === 0) return;

    for (const [row, run] of runs.entries()) {
      for (const { name, value, variance } of this.termsOf(run.job, run.jobKey, run)) {
        if (!this.coefficients.has(name)) {
          this.coefficients.set(name, { priorVariance: variance, value: 0, rows: [], inputs: [] });
        }
        this.coefficients.get(name)!.rows.push(row);
        this.coefficients.get(name)!.inputs.push(value);
      }
    }
    this.fit(Float64Array.from(runs, ({ completed }) => Number(!completed)));
  }

  riskOf(job: JobDescription, setup: Setup): number {
    const own = this.bySetup.get(jobKeyOf(job) + setupKey(setup))?.slice(-RECENT_RUNS) ?? [];
    const failures = own.filter(({ completed }) => !completed).length;
    return (failures + REGRESSION_RUNS * this.regressedRisk(job, setup)) / (own.length + REGRESSION_RUNS);
  }

  private regressedRisk(job: JobDescription, setup: Setup): number {
    if (this.coefficients.size === 0) return sigmoid(this.baseLogOdds);
    let logOdds = this.baseLogOdds;
    let unseenVariance = 0;
    for (const { name, value, variance } of this.termsOf(job, jobKeyOf(job), setup)) {
      const coefficient = this.coefficients.get(name);
      logOdds += value * (coefficient?.value ?? 0);
      unseenVariance += coefficient ? 0 : value ** 2 * variance;
    }
    // Terms never seen could go either way, which pulls the odds towards even (the probit approximation).
    return sigmoid(logOdds / Math.sqrt(1 + (Math.PI * unseenVariance) / 8));
  }

  private termsOf(job: JobDescription, jobKey: string, setup: Setup): Term[] {
    const sizes = sizesOf(setup).map((size, at) => size - this.centre[at]!);
    const terms = [
      { name: "all", value: 1, variance: WIDE },
      ...sizes.map((value, at) => ({ name: `size ${at}`, value, variance: WIDE })),
      { name: `type ${setup.type.name}`, value: 1, variance: NARROW },
      { name: `job ${jobKey}`, value: 1, variance: NARROW },
      { name: `job ${jobKey} type ${setup.type.name}`, value: 1, variance: NARROW },
    ];
    for (const [at, value] of this.encoder.encode(job).entries()) {
      if (value === 0) continue;
      terms.push({ name: `feature ${at}`, value, variance: WIDE });
    }
    return terms;
  }

  /** Newton steps on one coefficient at a time, which suits inputs that are nearly all zero. */
  private fit(failed: Float64Array): void {
    const logOdds = failed.map(() => this.baseLogOdds);
    for (let sweep = 0; sweep < SWEEPS; sweep++) {
      for (const coefficient of this.coefficients.values()) {
        const { rows, inputs, priorVariance } = coefficient;
        let slope = -coefficient.value / priorVariance;
        let curvature = 1 / priorVariance;
        for (let at = 0; at < rows.length; at++) {
          const chance = sigmoid(logOdds[rows[at]!]!);
          slope += inputs[at]! * (failed[rows[at]!]! - chance);
          curvature += inputs[at]! ** 2 * chance * (1 - chance);
        }
        const step = clamp(slope / curvature, -1, 1);
        coefficient.value += step;
        for (let at = 0; at < rows.length; at++) logOdds[rows[at]!]! += step * inputs[at]!;
      }
    }
  }
}

function sizesOf({ type, count }: Setup): number[] {
  return [Math.log(count * type.memoryGib), Math.log(count * type.vcpus), Math.log(count)];
}
