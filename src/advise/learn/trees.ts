import { thinned, weightedMean } from "./algebra.js";
import type { Examples, Predict } from "./regression.js";

const ROUNDS = 20;
const LEARNING_RATE = 0.3;
const MAX_CUTS = 15;

type Tree = number | { feature: number; cut: number; below: Tree; above: Tree };

/** A feature reduced to a few bins, so that the best split is found from a histogram without sorting. */
interface BinnedFeature {
  feature: number;
  cuts: number[];
  bins: Uint8Array;
}

function binned(inputs: Float64Array[], feature: number): BinnedFeature {
  const values = [...new Set(inputs.map((input) => input[feature]!))].sort((a, b) => a - b);
  const midpoints = values.slice(1).map((value, at) => (value + values[at]!) / 2);
  const cuts = [...thinned(midpoints, MAX_CUTS)];
  const bins = new Uint8Array(inputs.length);
  for (let row = 0; row < inputs.length; row++) {
    while (bins[row]! < cuts.length && inputs[row]![feature]! > cuts[bins[row]!]!) bins[row]!++;
  }
  return { feature, cuts, bins };
}

function evaluate(tree: Tree, input: Float64Array): number {
  let node = tree;
  while (typeof node !== "number") node = input[node.feature]! > node.cut ? node.above : node.below;
  return node;
}

class Grower {
  private readonly features: BinnedFeature[];
  /** Each example's error so far, times its weight. */
  private readonly errors: Float64Array;
  private readonly weights: Float64Array;
  private readonly binErrors = new Float64Array(MAX_CUTS + 1);
  private readonly binWeights = new Float64Array(MAX_CUTS + 1);

  constructor(
    { inputs, targets, weights }: Examples,
    level: number,
    private readonly leafPenalty: number,
  ) {
    this.features = Array.from(inputs[0]!, (_, feature) => binned(inputs, feature)).filter(({ cuts }) => cuts.length);
    this.errors = Float64Array.from(targets, (target, row) => (target - level) * weights[row]!);
    this.weights = Float64Array.from(weights);
  }

  /** Grows one tree on these rows, and takes its prediction off their errors. */
  grow(rows: number[], depth: number): Tree {
    let error = 0;
    let weight = 0;
    for (const row of rows) {
      error += this.errors[row]!;
      weight += this.weights[row]!;
    }
    const split = depth > 0 && rows.length > 1 ? this.bestSplit(rows, error, weight) : null;
    if (!split) {
      const step = (LEARNING_RATE * error) / (weight + this.leafPenalty);
      for (const row of rows) this.errors[row]! -= step * this.weights[row]!;
      return step;
    }
    const { feature, cuts, bins } = split.feature;
    const [below, above]: [number[], number[]] = [[], []];
    for (const row of rows) (bins[row]! > split.bin ? above : below).push(row);
    return { feature, cut: cuts[split.bin]!, below: this.grow(below, depth - 1), above: this.grow(above, depth - 1) };
  }

  private bestSplit(rows: number[], error: number, weight: number): { feature: BinnedFeature; bin: number } | null {
    const { binErrors, binWeights, errors, weights, leafPenalty } = this;
    let best = null;
    let bestScore = error ** 2 / (weight + leafPenalty) + 1e-12;
    for (const feature of this.features) {
      const { bins, cuts } = feature;
      for (let bin = 0; bin <= cuts.length; bin++) binErrors[bin] = binWeights[bin] = 0;
      for (let at = 0; at < rows.length; at++) {
        const row = rows[at]!;
        binErrors[bins[row]!]! += errors[row]!;
        binWeights[bins[row]!]! += weights[row]!;
      }
      let errorBelow = 0;
      let weightBelow = 0;
      for (let bin = 0; bin < cuts.length; bin++) {
        errorBelow += binErrors[bin]!;
        weightBelow += binWeights[bin]!;
        const score =
          errorBelow ** 2 / (weightBelow + leafPenalty) +
          (error - errorBelow) ** 2 / (weight - weightBelow + leafPenalty);
        if (score > bestScore) [best, bestScore] = [{ feature, bin }, score];
      }
    }
    return best;
  }
}

/** Gradient-boosted regression trees. `leafPenalty` shrinks each leaf as that many examples at zero would. */
export function fitBoostedTrees(examples: Examples, depth: number, leafPenalty: number): Predict {
  const level = weightedMean(examples.targets, examples.weights);
  const grower = new Grower(examples, level, leafPenalty);
  const rows = examples.inputs.map((_, row) => row);
  const trees = Array.from({ length: ROUNDS }, () => grower.grow(rows, depth));
  return (input) => trees.reduce<number>((total, tree) => total + evaluate(tree, input), level);
}
