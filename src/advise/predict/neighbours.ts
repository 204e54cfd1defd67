// The simple rival to the scaling law: a job runs as some other job did, apart from a factor and a small, smooth
// difference. It starts from the jobs that are described most alike, and moves to those that its own runs agree with.
import { mean, sum } from "../../model/statistics.js";
import { addScaled, dot, vectorOf } from "../learn/algebra.js";
import { Belief, type Coefficients, type Evidence, type Projection } from "./belief.js";
import type { SetupPoint } from "./law.js";
import type { Population } from "./population.js";
import type { Prediction } from "./prediction.js";
import { drawCurves } from "./sampling.js";

export const MAX_NEIGHBOURS: number = 24;
/** A job differs from its neighbour by this part of the variance that there is among all jobs. */
const DIFFERENCE = 0.3;
/** The chance that the job is like one that its description does not point to. */
const SURPRISE = 0.1;
/** The degrees of freedom of the differences, which are heavy-tailed. */
const TAIL_DEGREES = 4;
const TIE = 1e-9;

export interface Neighbour {
  /** Between the two descriptions, squared. */
  distance: number;
  /** What it was measured to take, or where it never ran, what the law and its other runs give. */
  logSecondsAt(point: SetupPoint): number;
}

/** One neighbour's times, shifted and bent to pass through the job's own runs. */
interface FittedNeighbour {
  means: Float64Array;
  logLikelihood: number;
  /** How much more the job's runs differ from this neighbour than was expected, as a factor on the variance. */
  misfit: number;
}

export class Neighbourhood {
  private readonly difference: Belief;
  private readonly projections: Projection[];
  private readonly fits: FittedNeighbour[];

  /**
   * `neighbours` come nearest first. The job's overall length comes from `described`, and only the shape over setups
   * from the neighbours.
   */
  constructor(
    private readonly neighbours: readonly Neighbour[],
    population: Population,
    described: Coefficients,
    evidence: readonly Evidence[],
    points: readonly SetupPoint[],
  ) {
    const { needs, residual, landmarks } = population;
    const prior: Coefficients = {
      mean: new Float64Array(needs.mean.length),
      covariance: needs.covariance.map((row, need) =>
        need === 0 ? row.with(0, described.covariance[0]![0]!) : row.map((value) => DIFFERENCE * value),
      ),
      cliffChances: needs.cliffChances.map((_, cell) => Number(cell === 0)),
    };
    const [smooth, type, setup] = [residual.smooth, residual.type, residual.setup].map((part) => DIFFERENCE * part);
    this.difference = new Belief(prior, { smooth: smooth!, type: type!, setup: setup!, run: residual.run }, evidence);
    this.projections = points.map((point) => this.difference.project(point));

    const law = new Belief(described, residual, []);
    const level = mean(landmarks.map((point) => law.lawAt(point)));
    this.fits = neighbours.map(({ logSecondsAt }) => {
      const shift = level - mean(landmarks.map(logSecondsAt));
      const errors = this.difference.factored.whiten(
        Float64Array.from(evidence, ({ point, logSeconds }) => logSeconds - logSecondsAt(point) - shift),
      );
      const squares = dot(errors, errors);
      return {
        means: Float64Array.from(
          this.projections,
          ({ point, explained }) => logSecondsAt(point) + shift + dot(explained, errors),
        ),
        logLikelihood: (-(TAIL_DEGREES + evidence.length) / 2) * Math.log1p(squares / TAIL_DEGREES),
        misfit: (TAIL_DEGREES + squares) / (TAIL_DEGREES + evidence.length),
      };
    });
  }

  /** Trusts the `count` nearest most, and any that tie with the last of them. */
  predictionOf(count: number): Prediction {
    const { fits, projections, difference } = this;
    const chances = this.chancesOf(count);
    const means = new Float64Array(projections.length);
    for (const [at, fit] of fits.entries()) addScaled(means, fit.means, chances[at]!);
    const misfit = dot(
      chances,
      Float64Array.from(fits, (fit) => fit.misfit),
    );
    const variances = Float64Array.from(
      projections,
      (projection) => misfit * difference.covariance(projection, projection),
    );
    for (const [at, fit] of fits.entries()) {
      for (let point = 0; point < means.length; point++) {
        variances[point]! += chances[at]! * (fit.means[point]! - means[point]!) ** 2;
      }
    }
    return {
      means,
      variances,
      drawCurves: (pairCount, random) =>
        drawCurves(difference, projections, { chances, centreOf: (at) => fits[at]!.means }, pairCount, random),
    };
  }

  private chancesOf(count: number): Float64Array {
    const { neighbours, fits } = this;
    const radius = neighbours[Math.min(count, neighbours.length) - 1]!.distance + TIE;
    const closeness = neighbours.map(({ distance }) => (distance <= radius ? 1 / (distance + TIE) : 0));
    const highest = Math.max(...fits.map(({ logLikelihood }) => logLikelihood));
    const weights = vectorOf(neighbours.length, (at) => {
      const expected = ((1 - SURPRISE) * closeness[at]!) / sum(closeness) + SURPRISE / neighbours.length;
      return expected * Math.exp(fits[at]!.logLikelihood - highest);
    });
    const total = sum(weights);
    return weights.map((weight) => weight / total);
  }
}
