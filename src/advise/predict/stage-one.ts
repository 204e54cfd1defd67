// Stage one: from a job's description to its needs.
import { clamp, sum, sumOf } from "../../model/statistics.js";
import { dot, vectorOf, weightedMean } from "../learn/algebra.js";
import {
  boostedTrees,
  gaussianProcess,
  nearestNeighbours,
  type Regressor,
  scalingModel,
  Tuned,
  type TunedChoice,
} from "../learn/tuning.js";
import { type JobDescription, jobKeyOf } from "../runs.js";
import { type Coefficients, spillOf, stepOf } from "./belief.js";
import type { JobEncoder } from "./features.js";
import type { Kinship } from "./kinship.js";
import { LINEAR_NEEDS, SPILLS } from "./law.js";
import { cliffGrid, type Population, PRIOR_JOBS } from "./population.js";

const NEED_NAMES = [...LINEAR_NEEDS, "spill", "memory"];
const SPILL = NEED_NAMES.indexOf("spill");
const MEMORY = NEED_NAMES.indexOf("memory");
const CANDIDATES: Regressor[] = [
  ...[1e4, 100, 3, 0.3, 0.01].map(scalingModel),
  ...[1, 2, 6].map(nearestNeighbours),
  gaussianProcess(1, 0.3),
  gaussianProcess(1, 0.01),
  boostedTrees(1, 3),
  boostedTrees(3, 1),
];
/** The chance that a job's memory cliff is unlike what its description suggests. */
const SURPRISE = 0.1;
const NEW_WORK_DEVIATION = 3;
const LEAST_WEIGHT = 1e-3;

export type StageOneChoices = Record<string, TunedChoice>;

interface Estimate {
  mean: number;
  variance: number;
}

function estimatesOf({ mean, covariance, cliffChances }: Coefficients, memoryGrid: Float64Array): Estimate[] {
  const over = (chances: Float64Array, amountOf: (cell: number) => number): Estimate => {
    const values = chances.map((_, cell) => amountOf(cell));
    const centre = weightedMean(values, chances);
    return {
      mean: centre,
      variance: weightedMean(
        values.map((value) => (value - centre) ** 2),
        chances,
      ),
    };
  };
  // The position of a cliff is weighted by its slowdown, since a cliff of no height has no position.
  const heights = cliffChances.map((chance, cell) => chance * spillOf(cell) + Number.EPSILON);
  return [
    ...Array.from(mean, (value, need) => ({ mean: value, variance: covariance[need]![need]! })),
    over(cliffChances, spillOf),
    over(heights, (cell) => memoryGrid[stepOf(cell)]!),
  ];
}

/** The chances nearest to `usual`, in relative entropy, that have this mean spill. */
function tilted(usual: readonly number[], meanSpill: number): number[] {
  let chances = [...usual];
  let [low, high] = [-20, 20];
  for (let halving = 0; halving < 20; halving++) {
    const tilt = (low + high) / 2;
    chances = usual.map((chance, at) => chance * Math.exp(tilt * SPILLS[at]!));
    if (weightedMean(SPILLS, chances) < meanSpill) low = tilt;
    else high = tilt;
  }
  return chances.map((chance) => chance / sum(chances));
}

export class StageOne {
  readonly choices: StageOneChoices = {};
  private readonly models: Tuned[];
  private readonly usual: Estimate[];
  private readonly rowByJob: Map<string, number>;
  private readonly needsByJob = new Map<string, Coefficients>();
  private readonly covariance: Float64Array[];
  private readonly memoryVariance: number;

  /**
   * Validation holds out whole jobs. With `newColumn` it holds out all jobs that share a value in that column, which
   * is the test that matters for a job whose value there has never been seen.
   */
  constructor(
    private readonly population: Population,
    private readonly encoder: JobEncoder,
    private readonly kinship: Kinship,
    newColumn: string | null,
    earlier?: StageOneChoices,
  ) {
    const { records, beliefs, space } = population;
    this.usual = estimatesOf(population.needs, space.memoryGrid);
    const groups = records.map(({ job, key }) => (newColumn === null ? key : job.get(newColumn)!));
    const groupCount = new Set(groups).size;
    this.rowByJob = new Map(records.map(({ key }, row) => [key, row]));
    const inputs = records.map(({ job }) => encoder.encode(job));
    const fitted = beliefs.map(({ needs }) => estimatesOf(needs, space.memoryGrid));
    // A job is weighted, for each coefficient, by how much its runs reduced the variance of that coefficient.
    const weights = this.usual.map(({ variance }, need) =>
      fitted.map((estimates) => {
        const relevance = need === MEMORY ? Math.min(1, estimates[SPILL]!.mean) ** 2 : 1;
        return Math.max(LEAST_WEIGHT, relevance * (1 - estimates[need]!.variance / variance));
      }),
    );
    const tuning = {
      candidates: CANDIDATES,
      foldCount: records.length <= 24 ? 24 : 5,
      exampleLimit: 240,
      outOfFoldLimit: Infinity,
    };
    this.models = NEED_NAMES.map((name, need) => {
      const targets = fitted.map((estimates) => estimates[need]!.mean - this.usual[need]!.mean);
      const model = new Tuned({ inputs, targets, weights: weights[need]!, groups }, tuning, earlier?.[name]);
      this.choices[name] = model.choice;
      return model;
    });

    const outOfFold = inputs.map((input, row) =>
      this.models.map((model, need) => this.usual[need]!.mean + model.outOfFold(groups[row])(input)),
    );
    const errors = NEED_NAMES.map((_, need) =>
      Float64Array.from(fitted, (estimates, row) => estimates[need]!.mean - outOfFold[row]![need]!),
    );
    this.covariance = LINEAR_NEEDS.map((_, a) =>
      vectorOf(LINEAR_NEEDS.length, (b) => {
        const seen = dot(errors[a]!, errors[b]!) + sumOf(beliefs, ({ needs }) => needs.covariance[a]![b]!);
        // Errors measured on a few jobs understate the variance. This allowance shrinks with the square of their
        // number.
        const allowance = a === b ? (PRIOR_JOBS * this.usual[a]!.variance) / records.length : 0;
        // A few programs of like length say little about the length of the next.
        const novelty = newColumn !== null && a === 0 && b === 0 ? (NEW_WORK_DEVIATION / groupCount) ** 2 : 0;
        return (seen + allowance) / records.length + novelty;
      }),
    );
    const memoryErrors = sumOf(errors[MEMORY]!.entries(), ([row, error]) => weights[MEMORY]![row]! * error ** 2);
    this.memoryVariance =
      space.memoryStep ** 2 + (memoryErrors + this.usual[MEMORY]!.variance) / (sum(weights[MEMORY]!) + 1);
  }

  /** From the other jobs alone: the job's own runs are weighed afterwards, and must not count twice. */
  needsOf(job: JobDescription): Coefficients {
    const key = jobKeyOf(job);
    if (this.needsByJob.has(key)) return this.needsByJob.get(key)!;
    const row = this.rowByJob.get(key);
    const input = this.encoder.encode(job);
    const needs = this.needsFrom(
      this.models.map(
        (model, need) => this.usual[need]!.mean + (row === undefined ? model.outOfFold() : model.without(row))(input),
      ),
      job,
      (other) => other !== row,
    );
    this.needsByJob.set(key, needs);
    return needs;
  }

  private needsFrom(predicted: number[], job: JobDescription, isKnown: (row: number) => boolean): Coefficients {
    const { space, spillChances, needs } = this.population;
    const memory = clamp(predicted[MEMORY]!, space.memoryGrid[0]!, space.memoryGrid.at(-1)!);
    const steps = space.memoryGrid.map((step) => Math.exp(-((step - memory) ** 2) / (2 * this.memoryVariance)));
    const total = sum(steps);
    const described = cliffGrid(
      steps.map((step) => step / total),
      tilted(spillChances, predicted[SPILL]!),
    );
    const expected = this.kinship.informed(described, job, isKnown);
    return {
      mean: Float64Array.from(predicted.slice(0, LINEAR_NEEDS.length)),
      covariance: this.covariance,
      cliffChances: expected.map((chance, cell) => (1 - SURPRISE) * chance + SURPRISE * needs.cliffChances[cell]!),
    };
  }
}
