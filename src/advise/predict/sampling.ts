import type { Random } from "../../model/random.js";
import { addScaled, vectorOf, zeroVectors } from "../learn/algebra.js";
import type { Belief, Projection } from "./belief.js";

const MAX_RANK = 16;
const NOISE_SHIFTS = 4096;

/** A pivoted Cholesky factor: a few directions that hold most of the covariance, and each point's remaining variance. */
function mainDirections(belief: Belief, projections: Projection[]): { directions: Float64Array[]; rest: Float64Array } {
  const rest = Float64Array.from(projections, (projection) => belief.covariance(projection, projection));
  const directions: Float64Array[] = [];
  while (directions.length < Math.min(MAX_RANK, projections.length)) {
    const pivot = rest.reduce((largest, variance, at) => (variance > rest[largest]! ? at : largest), 0);
    if (rest[pivot]! < 1e-9) break;
    const column = Float64Array.from(projections, (projection) => belief.covariance(projection, projections[pivot]!));
    for (const earlier of directions) addScaled(column, earlier, -earlier[pivot]!);
    const direction = column.map((value) => value / Math.sqrt(rest[pivot]!));
    for (const [at, value] of direction.entries()) rest[at] = Math.max(0, rest[at]! - value ** 2);
    directions.push(direction);
  }
  return { directions, rest };
}

/**
 * A mixture of Gaussians that share one covariance. Each component has a probability, and a mean log time on every
 * setup.
 */
export interface Mixture {
  chances: Float64Array;
  centreOf(index: number): Float64Array;
}

/**
 * Draws samples of the job's log time on every setup. They come in antithetic pairs, which lowers the sampling error.
 */
export function drawCurves(
  belief: Belief,
  projections: Projection[],
  { chances, centreOf }: Mixture,
  pairCount: number,
  random: Random,
): Float64Array[] {
  const { directions, rest } = mainDirections(belief, projections);
  const deviations = rest.map(Math.sqrt);
  // Fresh numbers for every point of every draw would take most of the time, so each draw reads a window of these.
  const normals = vectorOf(NOISE_SHIFTS + rest.length, () => random.normal());
  const curves = zeroVectors(2 * pairCount, rest.length);
  let [chosen, covered, centres] = [-1, 0, rest];
  for (let pair = 0; pair < pairCount; pair++) {
    const before = chosen;
    while (covered < (pair + 0.5) / pairCount && chosen < chances.length - 1) covered += chances[++chosen]!;
    if (chosen !== before) centres = centreOf(chosen);
    const above = curves[2 * pair]!;
    const below = curves[2 * pair + 1]!;
    for (const direction of directions) addScaled(above, direction, random.normal());
    const offset = random.below(NOISE_SHIFTS);
    for (let at = 0; at < rest.length; at++) {
      const noise = above[at]! + deviations[at]! * normals[offset + at]!;
      above[at] = centres[at]! + noise;
      below[at] = centres[at]! - noise;
    }
  }
  return curves;
}
