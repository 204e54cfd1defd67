import { thinned, weightedMean } from "./algebra.js";
import type { Examples, Predict } from "./regression.js";

const ROUNDS = 20;
const LEARNING_RATE = 0.3;
const MAX_CUTS = 15;
const BINS = MAX_CUTS + 1;
/** Splits that differ only by rounding tie, and the earlier one is kept. */
const LEAST_GAIN = 1e-12;

type Tree = number | { feature: number; cut: number; below: Tree; above: Tree };

/** A feature reduced to a few bins, so that the best split is found from a histogram without sorting. */
interface BinnedFeature {
  feature: number;
  cuts: number[];
  bins: Uint8Array;
  /** The bin with most rows. Its totals are what the other bins leave, so that indicators cost little. */
  commonBin: number;
}

function binned(inputs: Float64Array[], feature: number): BinnedFeature {
  const values = new Float64Array(inputs.length);
  for (let row = 0; row < inputs.length; row++) values[row] = inputs[row]![feature]!;
  values.sort();
  const midpoints: number[] = [];
  for (let at = 1; at < values.length; at++) {
    if (values[at]! > values[at - 1]!) midpoints.push((values[at]! + values[at - 1]!) / 2);
  }
  const cuts = [...thinned(midpoints, MAX_CUTS)];
  const bins = new Uint8Array(inputs.length);
  const counts = new Int32Array(BINS);
  let commonBin = 0;
  for (let row = 0; row < inputs.length; row++) {
    let bin = 0;
    while (bin < cuts.length && inputs[row]![feature]! > cuts[bin]!) bin++;
    bins[row] = bin;
    if (++counts[bin]! > counts[commonBin]!) commonBin = bin;
  }
  return { feature, cuts, bins, commonBin };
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
  /** The histograms of all features, end to end. */
  private readonly binErrors: Float64Array;
  private readonly binWeights: Float64Array;
  /** Where in them each row counts, leaving out the common bins. */
  private readonly slotsByRow: number[][];

  constructor(
    { inputs, targets, weights }: Examples,
    level: number,
    private readonly leafPenalty: number,
  ) {
    this.features = Array.from(inputs[0]!, (_, feature) => binned(inputs, feature)).filter(({ cuts }) => cuts.length);
    this.errors = Float64Array.from(targets, (target, row) => (target - level) * weights[row]!);
    this.weights = Float64Array.from(weights);
    this.binErrors = new Float64Array(this.features.length * BINS);
    this.binWeights = new Float64Array(this.features.length * BINS);
    this.slotsByRow = inputs.map((_, row) => {
      const slots: number[] = [];
      for (let at = 0; at < this.features.length; at++) {
        const { bins, commonBin } = this.features[at]!;
        if (bins[row] !== commonBin) slots.push(at * BINS + bins[row]!);
      }
      return slots;
    });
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

  private fillHistograms(rows: number[]): void {
    const { binErrors, binWeights, errors, weights, slotsByRow } = this;
    binErrors.fill(0);
    binWeights.fill(0);
    for (const row of rows) {
      for (const slot of slotsByRow[row]!) {
        binErrors[slot]! += errors[row]!;
        binWeights[slot]! += weights[row]!;
      }
    }
  }

  private bestSplit(rows: number[], error: number, weight: number): { feature: BinnedFeature; bin: number } | null {
    const { binErrors, binWeights, features, leafPenalty } = this;
    this.fillHistograms(rows);
    let best = null;
    let bestScore = error ** 2 / (weight + leafPenalty);
    for (let at = 0; at < features.length; at++) {
      const feature = features[at]!;
      const { cuts, commonBin } = feature;
      let commonError = error;
      let commonWeight = weight;
      for (let bin = 0; bin <= cuts.length; bin++) {
        commonError -= binErrors[at * BINS + bin]!;
        commonWeight -= binWeights[at * BINS + bin]!;
      }
      let errorBelow = 0;
      let weightBelow = 0;
      for (let bin = 0; bin < cuts.length; bin++) {
        errorBelow += bin === commonBin ? commonError : binErrors[at * BINS + bin]!;
        weightBelow += bin === commonBin ? commonWeight : binWeights[at * BINS + bin]!;
        const score =
          errorBelow ** 2 / (weightBelow + leafPenalty) +
          (error - errorBelow) ** 2 / (weight - weightBelow + leafPenalty);
        if (score <= bestScore + LEAST_GAIN) continue;
        best = { feature, bin };
        bestScore = score;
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
