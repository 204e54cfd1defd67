// Two jobs that differ in one column only are called relatives. If that column is a size, a relative's memory cliff
// says where this job's lies, once scaled by the work. If it is a setting, the cliff may stay where it is, and if it
// names the program, the relative says little. Which case holds for each column is learnt from the relatives in the
// history.
import { clamp, groupBy, sum } from "../../model/statistics.js";
import { addScaled, dot, thinned, vectorOf } from "../learn/algebra.js";
import { fitRidge, type Predict } from "../learn/regression.js";
import type { JobDescription } from "../runs.js";
import type { JobEncoder } from "./features.js";
import { MEMORY_STEPS, SPILLS } from "./law.js";
import type { Population } from "./population.js";

const MAX_RELATIVES = 4;
const MAX_TEST_JOBS = 40;
const PASSES = 20;
const WORK_PENALTY = 0.1;
/** The standard deviations of a cliff that is taken from a relative: of its log memory, and of its log slowdown. */
const PLACE_DEVIATION = 0.25;
const HEIGHT_DEVIATION = 0.25;

/** How likely it is that a relative says nothing, that it has the same cliff, and that its cliff scales with work. */
type Trust = [unrelated: number, same: number, scaled: number];

function keyWithout(job: JobDescription, column: string): string {
  return JSON.stringify([...job].filter(([name]) => name !== column));
}

function normalised(values: Float64Array): Float64Array {
  const total = sum(values);
  return values.map((value) => value / total);
}

const HEIGHT_BLUR = SPILLS.map((from) =>
  normalised(vectorOf(SPILLS.length, (to) => Math.exp(-(((SPILLS[to]! - from) / HEIGHT_DEVIATION) ** 2) / 2))),
);

export class Kinship {
  private readonly workOf: Predict;
  /** The most trusted first. */
  private readonly columns: Array<{ column: string; families: Map<string, number[]>; trust: Trust }>;

  constructor(
    private readonly population: Population,
    private readonly encoder: JobEncoder,
  ) {
    const { records, beliefs } = population;
    const inputs = records.map(({ job }) => encoder.encode(job));
    const targets = beliefs.map(({ needs }) => needs.mean[0]!);
    this.workOf = fitRidge({ inputs, targets, weights: targets.map(() => 1) }, WORK_PENALTY);
    this.columns = [...records[0]!.job.keys()]
      .map((column) => {
        const families = groupBy(records.keys(), (row) => keyWithout(records[row]!.job, column));
        return { column, families, trust: this.trustAmong([...families.values()]) };
      })
      .sort((a, b) => a.trust[0] - b.trust[0]);
  }

  /** Mixes what the job's relatives show into `chances`. `isKnown` says which of the population's records may be used. */
  informed(chances: Float64Array, job: JobDescription, isKnown: (row: number) => boolean): Float64Array {
    for (const { column, families, trust } of this.columns) {
      const relatives = families.get(keyWithout(job, column))?.filter(isKnown) ?? [];
      if (relatives.length === 0) continue;
      const mixture = chances.map((chance) => trust[0] * chance);
      for (const [at, cliffs] of this.cliffsFrom(relatives, job).entries()) addScaled(mixture, cliffs, trust[at + 1]!);
      return mixture;
    }
    return chances;
  }

  /** The cliffs of the relatives nearest in work: as they are, and scaled to this job. */
  private cliffsFrom(relatives: readonly number[], job: JobDescription): Float64Array[] {
    const { records, beliefs } = this.population;
    const work = this.workOf(this.encoder.encode(job));
    const nearest = relatives
      .map((row) => ({ row, growth: work - this.workOf(this.encoder.encode(records[row]!.job)) }))
      .sort((a, b) => Math.abs(a.growth) - Math.abs(b.growth))
      .slice(0, MAX_RELATIVES);
    return [0, 1].map((scales) => {
      const cliffs = new Float64Array(MEMORY_STEPS * SPILLS.length);
      for (const { row, growth } of nearest) {
        addScaled(cliffs, this.moved(beliefs[row]!.needs.cliffChances, scales * growth), 1 / nearest.length);
      }
      return cliffs;
    });
  }

  /** A cliff that moves out of the history's range of memory stays at its edge, where it has no effect. */
  private moved(chances: Float64Array, logFactor: number): Float64Array {
    const { memoryStep } = this.population.space;
    const offsets = [-2, -1, 0, 1, 2].map((offset) => offset + Math.round(logFactor / memoryStep));
    const deviation = Math.max(PLACE_DEVIATION, memoryStep / 2);
    const weights = offsets.map((offset) => Math.exp(-(((offset * memoryStep - logFactor) / deviation) ** 2) / 2));
    const result = new Float64Array(chances.length);
    const heights = new Float64Array(SPILLS.length);
    for (let step = 0; step < MEMORY_STEPS; step++) {
      heights.fill(0);
      for (let from = 0; from < SPILLS.length; from++)
        addScaled(heights, HEIGHT_BLUR[from]!, chances[step * SPILLS.length + from]!);
      for (let at = 0; at < offsets.length; at++) {
        const first = SPILLS.length * clamp(step + offsets[at]!, 0, MEMORY_STEPS - 1);
        for (let to = 0; to < SPILLS.length; to++) result[first + to]! += weights[at]! * heights[to]!;
      }
    }
    return normalised(result);
  }

  /**
   * Estimates the probability of each of the three cases, by expectation-maximisation over the jobs that have
   * relatives.
   */
  private trustAmong(families: readonly number[][]): Trust {
    const { records, beliefs, needs } = this.population;
    const tests = families.filter((rows) => rows.length > 1).flatMap((rows) => rows.map((row) => ({ row, rows })));
    const likelihoods = thinned(tests, MAX_TEST_JOBS).map(({ row, rows }) => {
      const support = beliefs[row]!.needs.cliffChances.map((chance, cell) => chance / needs.cliffChances[cell]!);
      const readings = this.cliffsFrom(
        rows.filter((other) => other !== row),
        records[row]!.job,
      );
      return Float64Array.of(1, ...readings.map((cliffs) => dot(cliffs, support)));
    });
    let trust = normalised(Float64Array.of(1, 1, 1));
    for (let pass = 0; pass < PASSES; pass++) {
      const counts = Float64Array.of(1, 0.5, 0.5);
      for (const likelihood of likelihoods)
        addScaled(counts, normalised(likelihood.map((value, at) => value * trust[at]!)), 1);
      trust = normalised(counts);
    }
    return [...trust] as Trust;
  }
}
