// Fits what the jobs of a history have in common, by expectation-maximisation: the speed of each instance type, the
// spread of coefficients among jobs, and the residual variance. The last pass also gives each job's own coefficients.
import { clamp, mean, sumOf } from "../../model/statistics.js";
import { addScaled, dot, thinned, vectorOf, zeroVectors } from "../learn/algebra.js";
import { type Examples, fitRidge } from "../learn/regression.js";
import { distinctSetups, type InstanceType, type Setup, setupKey } from "../runs.js";
import {
  Belief,
  type Coefficients,
  type Evidence,
  evidenceAt,
  likeness,
  type ResidualVariance,
  spillOf,
} from "./belief.js";
import type { JobEncoder } from "./features.js";
import { MEMORY_STEPS, type SetupPoint, SPILLS, Space } from "./law.js";
import { type ObservedJob, repeatVariance } from "./observations.js";

const PASSES = 4;
const LANDMARKS = 23;
const OBSERVATIONS_PER_PASS = 1500;
/** Before any data: doubling the cores gives about 1.6 times the speed, and half of all jobs have no memory cliff. */
const USUAL_SCALING = -0.7;
const USUAL_DEVIATIONS = [2, 0.25, 0.4, 0.1, 0.3];
const USUAL_SPILL_CHANCES = [1 / 2, 1 / 6, 1 / 6, 1 / 6];
const USUAL_RESIDUAL: ResidualVariance = { smooth: 0.01, type: 0.005, setup: 0.009, run: 0.001 };
const SMALLEST_RESIDUAL = 1e-4;
/** The default values weigh as much as this many jobs of the history. */
export const PRIOR_JOBS: number = 2;
/** The assumed variance between jobs with the same description, over the variance between one job's runs. */
const JOB_TO_RUN_VARIANCE = 10;
const BASELINE_PENALTY = 0.1;

export interface TriedType {
  type: InstanceType;
  slowness: number;
}

export function cliffGrid(stepChances: ArrayLike<number>, spillChances: readonly number[]): Float64Array {
  return vectorOf(
    MEMORY_STEPS * SPILLS.length,
    (cell) => stepChances[Math.floor(cell / SPILLS.length)]! * spillChances[cell % SPILLS.length]!,
  );
}

/**
 * For each component of the residual variance, adds up the two sides of MacKay's update: the squared error that it
 * explains in a job's runs, and the amount that it is expected to explain.
 */
function tallyResidual(belief: Belief, explained: Float64Array, expected: Float64Array): void {
  const { evidence } = belief;
  const errors = belief.weightedErrors();
  const precisions = belief.factored.inverse();
  for (let row = 0, at = 0; row < evidence.length; row++) {
    const { point, runCount } = evidence[row]!;
    // Each pair of runs stands for two entries of the symmetric matrix, and shares only the first two components.
    for (let column = 0; column < row; column++) {
      const other = evidence[column]!.point;
      const product = 2 * errors[row]! * errors[column]!;
      const precision = 2 * precisions[at++]!;
      const smooth = likeness(point, other);
      explained[0]! += smooth * product;
      expected[0]! += smooth * precision;
      if (point.typeName !== other.typeName) continue;
      explained[1]! += product;
      expected[1]! += precision;
    }
    const ownShares = Float64Array.of(1, 1, 1, 1 / runCount);
    addScaled(explained, ownShares, errors[row]! ** 2);
    addScaled(expected, ownShares, precisions[at++]!);
  }
}

export class Population {
  readonly space: Space;
  readonly triedSetups: Setup[];
  triedTypes: Map<string, TriedType>;
  residual: ResidualVariance = USUAL_RESIDUAL;
  spillChances: number[] = USUAL_SPILL_CHANCES;
  /** The needs of a job of which nothing is known. */
  needs: Coefficients;
  /** Each job's posterior, from its own runs and without its description. */
  readonly beliefs: Belief[];
  /** The variance between runs, where repeats have measured it. */
  readonly repeatVariance: number | null;
  /** A few of the tried setups, on which the lengths of jobs are compared. */
  readonly landmarks: SetupPoint[];
  private readonly points = new Map<string, SetupPoint>();

  constructor(
    readonly records: readonly ObservedJob[],
    private readonly encoder: JobEncoder,
  ) {
    this.repeatVariance = repeatVariance(records);
    this.triedSetups = distinctSetups(records.flatMap(({ observations }) => observations.map(({ setup }) => setup)));
    this.space = new Space(this.triedSetups);
    this.triedTypes = new Map(this.triedSetups.map(({ type }) => [type.name, { type, slowness: 0 }]));
    const evenSteps = vectorOf(MEMORY_STEPS, () => 1 / MEMORY_STEPS);
    this.needs = {
      mean: Float64Array.of(0, USUAL_SCALING, 0, 0, 1),
      covariance: USUAL_DEVIATIONS.map((deviation, a) => vectorOf(5, (b) => (a === b ? deviation ** 2 : 0))),
      cliffChances: cliffGrid(evenSteps, this.spillChances),
    };
    const observationCount = sumOf(records, ({ observations }) => observations.length);
    const sample = thinned(records, Math.ceil((records.length * OBSERVATIONS_PER_PASS) / observationCount));
    const beliefOf = (record: ObservedJob): Belief => new Belief(this.needs, this.residual, this.evidenceOf(record));

    this.fitBaseline(new Map());
    for (let pass = 0; pass < PASSES; pass++) {
      const beliefs = sample.map(beliefOf);
      this.residual = this.rescaledResidual(beliefs);
      this.spillChances = SPILLS.map((spill, at) => {
        const seen = sumOf(beliefs, ({ needs }) =>
          sumOf(needs.cliffChances.entries(), ([cell, chance]) => (spillOf(cell) === spill ? chance : 0)),
        );
        return (seen + PRIOR_JOBS * USUAL_SPILL_CHANCES[at]!) / (beliefs.length + PRIOR_JOBS);
      });
      this.needs = {
        ...this.needs,
        covariance: this.spreadOf(beliefs),
        cliffChances: cliffGrid(evenSteps, this.spillChances),
      };
      this.fitBaseline(new Map(sample.map((record, at) => [record, beliefs[at]!])));
    }
    this.beliefs = records.map(beliefOf);
    this.landmarks = thinned(this.triedSetups, LANDMARKS).map((setup) => this.pointOf(setup));
  }

  /** For a setup of a tried type. */
  pointOf(setup: Setup): SetupPoint {
    const key = setupKey(setup);
    const slowness = { value: this.triedTypes.get(setup.type.name)!.slowness, variance: 0 };
    if (!this.points.has(key)) this.points.set(key, this.space.pointOf(setup, slowness));
    return this.points.get(key)!;
  }

  evidenceOf({ observations }: ObservedJob): Evidence[] {
    return observations.map((observation) => evidenceAt(this.pointOf(observation.setup), observation));
  }

  /**
   * One regression over all jobs gives the mean scaling and each type's slowness. Most of each job's mean is taken
   * off its rows first (a random effect), so that a type is not thought slow because the long jobs were sent to it.
   */
  private fitBaseline(beliefs: Map<ObservedJob, Belief>): void {
    const typeNames = [...this.triedTypes.keys()];
    const examples: Examples = { inputs: [], targets: [], weights: [] };
    const expectedSpill = new Belief(this.needs, this.residual, []);
    const spillAt = (record: ObservedJob, point: SetupPoint): number =>
      (beliefs.get(record) ?? expectedSpill).spillAt(point);
    for (const record of this.records) {
      const evidence = this.evidenceOf(record);
      const described = this.encoder.encode(record.job);
      const inputs = zeroVectors(evidence.length, 3 + typeNames.length + described.length).map((input, at) => {
        const { point } = evidence[at]!;
        for (let need = 0; need < 3; need++) input[need] = point.basis[need]!;
        input[3 + typeNames.indexOf(point.typeName)] = 1;
        input.set(described, 3 + typeNames.length);
        return input;
      });
      const targets = evidence.map(
        ({ point, logSeconds }) => logSeconds - spillAt(record, point) - USUAL_SCALING * point.logUnits,
      );
      const pull = 1 - 1 / Math.sqrt(1 + evidence.length * JOB_TO_RUN_VARIANCE);
      const centre = new Float64Array(inputs[0]!.length);
      for (const input of inputs) addScaled(centre, input, 1 / inputs.length);
      const level = mean(targets);
      for (const [at, input] of inputs.entries()) {
        addScaled(input, centre, -pull);
        examples.inputs.push(input);
        examples.targets.push(targets[at]! - pull * level);
        examples.weights.push(this.residual.run / (this.residual.run + evidence[at]!.staleVariance));
      }
    }
    const predict = fitRidge(examples, BASELINE_PENALTY);
    const width = examples.inputs[0]!.length;
    const coefficient = (feature: number): number =>
      predict(vectorOf(width, (at) => Number(at === feature))) - predict(new Float64Array(width));

    const meanSlowness = mean(typeNames.map((_, at) => coefficient(3 + at)));
    for (const [at, name] of typeNames.entries())
      this.triedTypes.get(name)!.slowness = coefficient(3 + at) - meanSlowness;
    this.points.clear();
    const shape = Float64Array.of(0, USUAL_SCALING + coefficient(1), coefficient(2), 0, 1);
    shape[0] = mean(
      this.records.map((record) =>
        mean(
          this.evidenceOf(record).map(
            ({ point, logSeconds }) => logSeconds - spillAt(record, point) - dot(shape, point.basis),
          ),
        ),
      ),
    );
    this.needs = { ...this.needs, mean: shape };
  }

  private spreadOf(beliefs: Belief[]): Float64Array[] {
    const centre = this.needs.mean;
    return USUAL_DEVIATIONS.map((deviation, a) =>
      vectorOf(centre.length, (b) => {
        if (a !== b) return 0;
        const seen = sumOf(beliefs, ({ needs }) => (needs.mean[a]! - centre[a]!) ** 2 + needs.covariance[a]![a]!);
        return (seen + PRIOR_JOBS * deviation ** 2) / (beliefs.length + PRIOR_JOBS);
      }),
    );
  }

  /**
   * MacKay's fixed-point update: each variance is multiplied by the error that it explains over the error that it is
   * expected to explain.
   */
  private rescaledResidual(beliefs: Belief[]): ResidualVariance {
    const parts = Object.keys(USUAL_RESIDUAL) as Array<keyof ResidualVariance>;
    const explained = new Float64Array(parts.length);
    const expected = new Float64Array(parts.length);
    for (const belief of beliefs) tallyResidual(belief, explained, expected);
    const residual = { ...this.residual };
    for (const [at, part] of parts.entries()) {
      const now = residual[part];
      const next =
        (part === "run" ? this.repeatVariance : null) ??
        (now * now * explained[at]! + PRIOR_JOBS * USUAL_RESIDUAL[part]) / (now * expected[at]! + PRIOR_JOBS);
      residual[part] = clamp(next, SMALLEST_RESIDUAL, 1);
    }
    return residual;
  }
}
