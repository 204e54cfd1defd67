import type { Random } from "../../model/random.js";
import { vectorOf } from "../learn/algebra.js";

/** One model's prediction of a job's log time on each of some setups, without the noise of a run. */
export interface Prediction {
  means: Float64Array;
  variances: Float64Array;
  /** Draws samples, each with a log time for every setup. */
  drawCurves(pairCount: number, random: Random): Float64Array[];
}

/** An equal mixture of two predictions. Their disagreement adds to its variance. */
export function evenBlend(first: Prediction, second: Prediction): Prediction {
  const size = first.means.length;
  return {
    means: vectorOf(size, (at) => (first.means[at]! + second.means[at]!) / 2),
    variances: vectorOf(
      size,
      (at) => (first.variances[at]! + second.variances[at]!) / 2 + (first.means[at]! - second.means[at]!) ** 2 / 4,
    ),
    drawCurves: (pairCount, random) =>
      [first, second].flatMap((prediction) => prediction.drawCurves(Math.ceil(pairCount / 2), random)),
  };
}
