import { leastBy } from "../../model/statistics.js";
import { thinned, weightedMean } from "./algebra.js";
import { type Examples, fitGaussianProcess, fitNeighbours, fitRidge, type Predict } from "./regression.js";
import { fitBoostedTrees } from "./trees.js";

export type RegressorName = "scaling-model" | "nearest-neighbours" | "gaussian-process" | "boosted-trees";

export interface Regressor {
  algorithm: RegressorName;
  setting: string;
  fit(examples: Examples): Predict;
}

export function scalingModel(penalty: number): Regressor {
  return { algorithm: "scaling-model", setting: `penalty ${penalty}`, fit: (data) => fitRidge(data, penalty) };
}

export function nearestNeighbours(count: number): Regressor {
  return { algorithm: "nearest-neighbours", setting: `k ${count}`, fit: (data) => fitNeighbours(data, count) };
}

export function gaussianProcess(lengthScale: number, noise: number): Regressor {
  const setting = `length ${lengthScale}, noise ${noise}`;
  return { algorithm: "gaussian-process", setting, fit: (data) => fitGaussianProcess(data, lengthScale, noise) };
}

export function boostedTrees(depth: number, leafPenalty: number): Regressor {
  const setting = `depth ${depth}, leaf penalty ${leafPenalty}`;
  return { algorithm: "boosted-trees", setting, fit: (data) => fitBoostedTrees(data, depth, leafPenalty) };
}

/** Examples of one group are always held out together. */
export interface GroupedExamples extends Examples {
  groups: string[];
}

export interface Score {
  algorithm: RegressorName;
  setting: string;
  /** Root mean squared error on held-out groups, or for stage two its own loss. */
  error: number;
}

export interface TunedChoice extends Score {
  candidates: Score[];
}

export interface TuningSettings {
  candidates: readonly Regressor[];
  foldCount: number;
  /** The candidates are compared on at most this many examples. */
  exampleLimit: number;
  /** The same for the winner's out-of-fold models. */
  outOfFoldLimit: number;
}

function subset(examples: Examples, rows: readonly number[]): Examples {
  return {
    inputs: rows.map((row) => examples.inputs[row]!),
    targets: rows.map((row) => examples.targets[row]!),
    weights: rows.map((row) => examples.weights[row]!),
  };
}

/** The best of several candidates by grouped cross-validation. Models are fitted when first asked for. */
export class Tuned {
  readonly choice: TunedChoice;
  private readonly winner: Regressor;
  private readonly rows: number[];
  private readonly outOfFoldRows: readonly number[];
  private readonly foldByGroup = new Map<string, number>();
  private readonly models = new Map<number | undefined, Predict>();

  /** `earlier` repeats a stored choice without comparing again. */
  constructor(
    private readonly examples: GroupedExamples,
    { candidates, foldCount, exampleLimit, outOfFoldLimit }: TuningSettings,
    earlier?: TunedChoice,
  ) {
    for (const group of examples.groups) {
      if (!this.foldByGroup.has(group)) this.foldByGroup.set(group, this.foldByGroup.size % foldCount);
    }
    this.rows = examples.groups.map((_, row) => row);
    this.outOfFoldRows = thinned(this.rows, outOfFoldLimit);
    const named = (score: Score): Regressor | undefined =>
      candidates.find(({ algorithm, setting }) => algorithm === score.algorithm && setting === score.setting);
    this.choice = earlier && named(earlier) ? earlier : this.compare(candidates, thinned(this.rows, exampleLimit));
    this.winner = named(this.choice)!;
  }

  /** The winner fitted on everything but this group's fold; on everything, for a group that it was not given. */
  outOfFold(group?: string): Predict {
    const fold = group === undefined ? undefined : this.foldByGroup.get(group);
    let model = this.models.get(fold);
    if (!model) {
      const kept = fold === undefined ? this.rows : this.outOfFoldRows.filter((row) => this.foldOf(row) !== fold);
      model = this.fit(this.winner, kept);
      this.models.set(fold, model);
    }
    return model;
  }

  /** The winner fitted on everything but one example. */
  without(leftOutRow: number): Predict {
    return this.fit(this.winner, this.rows.toSpliced(leftOutRow, 1));
  }

  private foldOf(row: number): number {
    return this.foldByGroup.get(this.examples.groups[row]!)!;
  }

  /** Targets are departures from a baseline, so with nothing to learn from the answer is zero. */
  private fit(candidate: Regressor, rows: readonly number[]): Predict {
    return rows.length === 0 ? () => 0 : candidate.fit(subset(this.examples, rows));
  }

  private compare(candidates: readonly Regressor[], rows: readonly number[]): TunedChoice {
    const { inputs, targets, weights } = subset(this.examples, rows);
    const folds = rows.map((row) => this.foldOf(row));
    const fitted = candidates.map(() => new Map<number, Predict>());
    const scores = candidates.map((candidate, index): Score => {
      const squares = new Float64Array(rows.length);
      for (const fold of new Set(folds)) {
        const kept = rows.filter((_, at) => folds[at] !== fold);
        const predict = this.fit(candidate, kept);
        fitted[index]!.set(fold, predict);
        for (let at = 0; at < rows.length; at++) {
          if (folds[at] === fold) squares[at] = (predict(inputs[at]!) - targets[at]!) ** 2;
        }
      }
      const { algorithm, setting } = candidate;
      return { algorithm, setting, error: Math.sqrt(weightedMean(squares, weights)) };
    });
    const winner = leastBy(scores, ({ error }) => error);
    if (rows.length === this.outOfFoldRows.length) {
      for (const [fold, model] of fitted[scores.indexOf(winner)]!) this.models.set(fold, model);
    }
    return { ...winner, candidates: scores };
  }
}
