import { sum } from "../../model/statistics.js";
import { addScaled, dot, Factored, squaredDistance, thinned, weightedMean, zeroVectors } from "./algebra.js";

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
  for (let at = 0; at < inputs.length; at++) addScaled(centre, inputs[at]!, weights[at]! / totalWeight);
  return centre;
}

/** Weighted least squares with a penalty on every coefficient but the intercept. */
export function fitRidge(examples: Examples, penalty: number): Predict {
  const { inputs, targets, weights } = examples;
  const width = inputs[0]!.length;
  const centre = centreOf(examples);
  const level = weightedMean(targets, weights);
  const gram = new Float64Array(width * width);
  const moments = new Float64Array(width);
  let totalWeight = 0;
  // Centring is applied afterwards, so that the zeros of indicator features can be skipped here.
  for (let at = 0; at < inputs.length; at++) {
    const input = inputs[at]!;
    totalWeight += weights[at]!;
    addScaled(moments, input, weights[at]! * (targets[at]! - level));
    for (let row = 0; row < width; row++) {
      const scale = weights[at]! * input[row]!;
      if (scale === 0) continue;
      for (let column = 0; column <= row; column++) gram[row * width + column]! += scale * input[column]!;
    }
  }
  const coefficients = new Factored(
    width,
    (row, column) =>
      gram[row * width + column]! - totalWeight * centre[row]! * centre[column]! + (row === column ? penalty : 0),
  ).solve(moments);
  const intercept = level - dot(coefficients, centre);
  return (input) => intercept + dot(coefficients, input);
}

/** The nearest examples, weighted by closeness, and pulled towards the mean as one more neighbour would. */
export function fitNeighbours(examples: Examples, neighbourCount: number): Predict {
  const { inputs, targets, weights } = examples;
  const level = weightedMean(targets, weights);
  const distances = new Float64Array(inputs.length);
  const smallest = new Float64Array(Math.min(neighbourCount, inputs.length));
  return (input) => {
    smallest.fill(Infinity);
    for (let at = 0; at < inputs.length; at++) {
      const distance = squaredDistance(input, inputs[at]!);
      distances[at] = distance;
      let place = smallest.length - 1;
      if (distance >= smallest[place]!) continue;
      for (; place > 0 && smallest[place - 1]! > distance; place--) smallest[place] = smallest[place - 1]!;
      smallest[place] = distance;
    }
    const radius = smallest.at(-1)!;
    let totalWeight = 1 / (1 + radius);
    let total = 0;
    for (let at = 0; at < inputs.length; at++) {
      // Ties are all kept: among unrelated jobs the order of the file must not choose.
      if (distances[at]! > radius) continue;
      const weight = weights[at]! / (distances[at]! + JITTER);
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
  const anchors = thinned(examples.inputs, INDUCING_POINTS).map((input) =>
    input.map((value, at) => value - centre[at]!),
  );
  const anchorNorms = Float64Array.from(anchors, (anchor) => dot(anchor, anchor));
  const spread = JITTER + sum(anchorNorms) / anchors.length;
  const width = 2 * spread * lengthScale ** 2;
  const kernel = (product: number, norm: number, anchor: number): number =>
    product / spread + Math.exp((2 * product - norm - anchorNorms[anchor]!) / width);
  const factored = new Factored(
    anchors.length,
    (row, column) =>
      kernel(dot(anchors[row]!, anchors[column]!), anchorNorms[row]!, column) + (row === column ? JITTER : 0),
  );
  const point = new Float64Array(centre.length);
  const featuresOf = (input: Float64Array, features: Float64Array): Float64Array => {
    point.set(input);
    addScaled(point, centre, -1);
    const norm = dot(point, point);
    for (let at = 0; at < anchors.length; at++) features[at] = kernel(dot(point, anchors[at]!), norm, at);
    return factored.whiten(features);
  };
  const [scratch, ...rows] = zeroVectors(1 + examples.inputs.length, anchors.length);
  const inputs = rows.map((features, row) => featuresOf(examples.inputs[row]!, features));
  const predict = fitRidge({ inputs, targets: examples.targets, weights: examples.weights }, noise);
  return (input) => predict(featuresOf(input, scratch!));
}
