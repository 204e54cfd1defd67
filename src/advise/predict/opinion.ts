import type { Random } from "../../model/random.js";
import { vectorOf } from "../learn/algebra.js";

/** What one model believes of a job's true log time on each of some setups, before the noise of a run. */
export interface Opinion {
  means: Float64Array;
  variances: Float64Array;
  /** Possible truths, each a log time for every setup. */
  drawCurves(pairCount: number, random: Random): Float64Array[];
}

/** Either opinion may be right, so their disagreement adds to the doubt. */
export function evenBlend(first: Opinion, second: Opinion): Opinion {
  const size = first.means.length;
  return {
    means: vectorOf(size, (at) => (first.means[at]! + second.means[at]!) / 2),
    variances: vectorOf(
      size,
      (at) => (first.variances[at]! + second.variances[at]!) / 2 + (first.means[at]! - second.means[at]!) ** 2 / 4,
    ),
    drawCurves: (pairCount, random) =>
      [first, second].flatMap((opinion) => opinion.drawCurves(Math.ceil(pairCount / 2), random)),
  };
}
