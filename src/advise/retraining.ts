// Continuous retraining. A new model is trained when enough runs have been recorded or the errors drift, and it
// replaces the model in service only if it predicts the newest runs better.
import { groupBy, leastBy, mean } from "../model/statistics.js";
import { MIN_COMPLETED_RUNS } from "./history.js";
import { thinned } from "./learn/algebra.js";
import { Predictor, type Recipe } from "./predict/predictor.js";
import type { RecordedRun } from "./runs.js";

const MIN_NEW_RUNS = 4;
const GROWTH_TO_RETRAIN = 0.2;
const DRIFT_WINDOW = 30;
const DRIFT_SIGNIFICANCE = 0.01;
const MISS_CHANCE = 0.2;
const MAX_VALIDATION_RUNS = 60;
const MAX_VALIDATION_JOBS = 12;

/** Training is deterministic, so a model is stored as a range of the history and the choices that tuning made. */
export interface Model {
  version: number;
  firstRun: number;
  endRun: number;
  /** How long the history was when this model was last challenged. */
  reviewedRuns: number;
  recipe: Recipe;
}

export interface Review {
  outcome: "trained" | "current" | "promoted" | "kept";
  cause: "new-data" | "drift" | null;
  /** Mean absolute errors of log time on the newest runs, which neither model had seen. */
  championError: number | null;
  challengerError: number | null;
}

function completedIn(runs: readonly RecordedRun[]): RecordedRun[] {
  return runs.filter(({ completed }) => completed);
}

function missesOf(
  predictor: Predictor,
  known: readonly RecordedRun[],
  tests: RecordedRun[],
): Array<{ miss: number; halfWidth: number }> {
  return thinned([...groupBy(tests, ({ jobKey }) => jobKey)], MAX_VALIDATION_JOBS).flatMap(([key, own]) => {
    const earlier = known.filter(({ jobKey }) => jobKey === key);
    const { logSeconds, halfWidths } = predictor.forecast(own[0]!.job, earlier, own);
    return own.map((run, at) => ({
      miss: Math.abs(Math.log(run.seconds) - logSeconds[at]!),
      halfWidth: halfWidths[at]!,
    }));
  });
}

/** The chance that calibrated intervals miss at least this often. */
function chanceOfMisses(missCount: number, runCount: number): number {
  let exactly = (1 - MISS_CHANCE) ** runCount;
  let fewer = 0;
  for (let misses = 0; misses < missCount; misses++) {
    fewer += exactly;
    exactly *= ((runCount - misses) / (misses + 1)) * (MISS_CHANCE / (1 - MISS_CHANCE));
  }
  return 1 - fewer;
}

export class Retrainer {
  private constructor(
    public model: Model,
    private built: Predictor | null,
  ) {}

  static trainedOn(runs: readonly RecordedRun[], version: number = 1): Retrainer {
    const predictor = new Predictor(runs);
    const model = { version, firstRun: 0, endRun: runs.length, reviewedRuns: runs.length, recipe: predictor.recipe };
    return new Retrainer(model, predictor);
  }

  static resuming(model: Model): Retrainer {
    return new Retrainer(model, null);
  }

  /** `runs` is the history that the model came from, perhaps with more at its end. */
  predictor(runs: readonly RecordedRun[]): Predictor {
    this.built ??= new Predictor(runs.slice(this.model.firstRun, this.model.endRun), this.model.recipe);
    return this.built;
  }

  review(runs: readonly RecordedRun[]): Review {
    const cause = this.causeToRetrain(runs);
    if (cause === null) return { outcome: "current", cause, championError: null, challengerError: null };

    const { firstRun, endRun, version } = this.model;
    const unseen = completedIn(runs.slice(endRun));
    const tests = unseen.slice(-Math.min(MAX_VALIDATION_RUNS, Math.floor(unseen.length / 2)));
    const known = runs.slice(0, runs.lastIndexOf(tests[0]!));
    const errorOf = (predictor: Predictor): number => mean(missesOf(predictor, known, tests).map(({ miss }) => miss));
    // After drift the older runs may mislead, so a model of the newer half competes too.
    const starts = cause === "drift" ? [firstRun, Math.floor((firstRun + known.length) / 2)] : [firstRun];
    const challengers = starts
      .filter((start) => completedIn(known.slice(start)).length >= MIN_COMPLETED_RUNS)
      .map((start) => {
        const predictor = new Predictor(known.slice(start));
        return { start, recipe: predictor.recipe, error: errorOf(predictor) };
      });
    const challenger = leastBy(challengers, ({ error }) => error);
    const errors = { championError: errorOf(this.predictor(runs)), challengerError: challenger.error };

    this.model = { ...this.model, reviewedRuns: runs.length };
    if (errors.challengerError >= errors.championError) return { outcome: "kept", cause, ...errors };
    const { start, recipe } = challenger;
    this.model = { ...this.model, version: version + 1, firstRun: start, endRun: runs.length, recipe };
    this.built = null;
    return { outcome: "promoted", cause, ...errors };
  }

  private causeToRetrain(runs: readonly RecordedRun[]): Review["cause"] {
    const { firstRun, endRun, reviewedRuns } = this.model;
    const arrived = completedIn(runs.slice(reviewedRuns));
    if (arrived.length < MIN_NEW_RUNS) return null;
    const misses = missesOf(this.predictor(runs), runs.slice(0, endRun), arrived.slice(-DRIFT_WINDOW));
    const missCount = misses.filter(({ miss, halfWidth }) => miss > halfWidth).length;
    if (chanceOfMisses(missCount, misses.length) < DRIFT_SIGNIFICANCE) return "drift";
    return arrived.length >= GROWTH_TO_RETRAIN * (reviewedRuns - firstRun) ? "new-data" : null;
  }
}
