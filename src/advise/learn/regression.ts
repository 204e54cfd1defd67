import { addScaled, dot, Factored, squaredDistance, thinned, vectorOf, weightedMean } from "./algebra.js";

export interface Examples {
  inputs: Float64Array[];
  targets: number[];
  weights: number[];
}

export type Predict = (input: Float64Array) => number;

const INDUCING_POINTS = 40;
const JITTER = 1e-6;

function centreOf({ inputs, weights }: Examples): Float64Array {
  const centre = new Float64Array(inputs[0]!.length);
  const totalWeight = weights.reduce((total, weight) => total + weight, 0);
  for (const [at, input] of inputs.entries()) addScaled(centre, input, weights[at]! / totalWeight);
  return centre;
}

/** Weighted least squares with a penalty on every coefficient but the intercept. */
export function fitRidge(examples: Examples, penalty: number): Predict {
  const { inputs, targets, weights } = examples;
  const width = inputs[0]!.length;
  const centre = centreOf(examples);
  const level = weightedMean(targets, weights);
  const gram = Array.from({ length: width }, (_, row) => new Float64Array(row + 1));
  const moments = new Float64Array(width);
  let totalWeight = 0;
  // Centring is applied afterwards, so that the zeros of indicator features can be skipped here.
  for (const [at, input] of inputs.entries()) {
    totalWeight += weights[at]!;
    addScaled(moments, input, weights[at]! * (targets[at]! - level));
    for (let row = 0; row < width; row++) {
      if (input[row] !== 0) addScaled(gram[row]!, input, weights[at]! * input[row]!);
    }
  }
  const coefficients = new Factored(
    width,
    (row, column) =>
      gram[row]![column]! - totalWeight * centre[row]! * centre[column]! + (row === column ? penalty : 0),
  ).solve(moments);
  const intercept = level - dot(coefficients, centre);
  return (input) => intercept + dot(coefficients, input);
}

/** The nearest examples, weighted by closeness, and pulled towards the mean as one more neighbour would. */
export function fitNeighbours(examples: Examples, neighbourCount: number): Predict {
  const { inputs, targets, weights } = examples;
  const level = weightedMean(targets, weights);
  return (input) => {
    const nearest: Array<{ at: number; distance: number }> = [];
    for (let at = 0; at < inputs.length; at++) {
      const distance = squaredDistance(input, inputs[at]!);
      // Ties are all kept: among unrelated jobs the order of the file must not choose.
      if (nearest.length >= neighbourCount && distance > nearest[neighbourCount - 1]!.distance) continue;
      nearest.splice(nearest.findLastIndex((other) => other.distance <= distance) + 1, 0, { at, distance });
      while (nearest.at(-1)!.distance > (nearest[neighbourCount - 1]?.distance ?? Infinity)) nearest.pop();
    }
    let totalWeight = 1 / (1 + nearest.at(-1)!.distance);
    let total = 0;
    for (const { at, distance } of nearest) {
      const weight = weights[at]! / (distance + JITTER);
      total += weight * (targets[at]! - level);
      totalWeight += weight;
    }
    return level + total / totalWeight;
  };
}

/**
 * The mean of a Gaussian process with a linear plus squared-exponential kernel. It is expressed through a bounded
 * number of inducing points, which makes it a ridge regression and keeps its cost linear in the examples.
 */
export function fitGaussianProcess(examples: Examples, lengthScale: number, noise: number): Predict {
  const centre = centreOf(examples);
  const centred = (input: Float64Array): Float64Array => vectorOf(input.length, (at) => input[at]! - centre[at]!);
  const anchors = thinned(examples.inputs, INDUCING_POINTS).map(centred);
  const anchorNorms = anchors.map((anchor) => dot(anchor, anchor));
  const spread = JITTER + anchorNorms.reduce((total, norm) => total + norm, 0) / anchors.length;
  const width = 2 * spread * lengthScale ** 2;
  const kernels = (point: Float64Array): Float64Array => {
    const norm = dot(point, point);
    const values = new Float64Array(anchors.length);
    for (let at = 0; at < anchors.length; at++) {
      const product = dot(point, anchors[at]!);
      values[at] = product / spread + Math.exp((2 * product - norm - anchorNorms[at]!) / width);
    }
    return values;
  };
  const amongAnchors = anchors.map(kernels);
  const factored = new Factored(
    anchors.length,
    (row, column) => amongAnchors[row]![column]! + (row === column ? JITTER : 0),
  );
  const featuresOf = (input: Float64Array): Float64Array => factored.whiten(kernels(centred(input)));
  const predict = fitRidge({ ...examples, inputs: examples.inputs.map(featuresOf) }, noise);
  return (input) => predict(featuresOf(input));
}
