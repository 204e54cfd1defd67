import { Random } from "../../model/random.js";
import { groupBy, NORMAL_QUANTILE_90 } from "../../model/statistics.js";
import type { TunedChoice } from "../learn/tuning.js";
import { type JobDescription, jobKeyOf, type RecordedRun, type Setup, setupKey } from "../runs.js";
import { Models } from "./models.js";
import { recordOf, runVarianceOf, surprisingGap } from "./observations.js";
import type { Population } from "./population.js";
import type { StageOneChoices } from "./stage-one.js";
import { StageTwo } from "./stage-two.js";

const MAX_JOBS = 1500;

/** What tuning chose. With the runs, it is enough to rebuild a predictor exactly. */
export interface Recipe {
  stageOne: StageOneChoices;
  stageTwo: TunedChoice;
}

export interface Forecast {
  /** By setup: the median log time, and half the width of its 80% interval. */
  logSeconds: number[];
  halfWidths: number[];
  /** Draws samples, each with a log time for every setup. */
  drawCurves(pairCount: number): Float64Array[];
  /** The column in which no other job has this job's value, if there is one. */
  newColumn: string | null;
  ownSetupCount: number;
  /** The factor by which the job's run times last jumped, if they did. */
  change: number | null;
  recipe: Recipe;
}

/** The two stages, trained on a history. */
export class Predictor {
  readonly population: Population;
  private readonly gapLimit: number;
  private readonly models: Models;
  private readonly stageTwo: StageTwo;

  /** `runs` must hold a completed one. With a `recipe`, stage one is not tuned again. */
  constructor(runs: readonly RecordedRun[], recipe?: Recipe) {
    this.gapLimit = surprisingGap(runs);
    const completed = runs.filter((run) => run.completed);
    const newestFirst = [...groupBy(completed.toReversed(), (run) => run.jobKey).values()].slice(0, MAX_JOBS);
    const records = newestFirst.reverse().map((own) => recordOf(own.reverse(), this.gapLimit));
    this.models = new Models(records, (newColumn) => (newColumn === null ? recipe?.stageOne : undefined));
    this.population = this.models.population;
    this.stageTwo = new StageTwo(this.models);
  }

  /** Stage two chooses anew for each job, by what is known of it. This is its choice for a job that has never run. */
  get recipe(): Recipe {
    return { stageOne: this.models.stageOneFor(null).choices, stageTwo: this.stageTwo.selectionFor(null, []).choice };
  }

  /** `ownRuns` are the job's runs so far, which may be newer than the training. */
  forecast(
    job: JobDescription,
    ownRuns: readonly RecordedRun[],
    setups: readonly Setup[],
    augments: boolean = true,
  ): Forecast {
    const newColumn = this.newColumnOf(job);
    const { observations, change } =
      ownRuns.length > 0 ? recordOf(ownRuns, this.gapLimit) : { observations: [], change: null };
    const predictions = this.models.predictionsOn({ job, newColumn, observations, setups, augments });
    const { choice, halfWidth, predictionOf } = this.stageTwo.selectionFor(
      newColumn,
      observations.map(({ setup }) => setup),
    );
    const prediction = predictionOf(predictions);
    const { residual, repeatVariance } = this.population;
    const seen = new Map(observations.map((observation) => [setupKey(observation.setup), observation]));
    return {
      logSeconds: [...prediction.means],
      halfWidths: predictions.points.map(({ key, slownessVariance }, at) => {
        const ofRun = runVarianceOf(seen.get(key), residual.run);
        // Cross-validation scales only the variance that it tested. It did not test untried types, and the noise of a
        // run needs no scaling where repeats have measured it.
        const [augmented, measured] = [
          Math.min(prediction.variances[at]!, slownessVariance),
          repeatVariance === null ? 0 : ofRun,
        ];
        const validated = prediction.variances[at]! + ofRun - augmented - measured;
        return Math.sqrt(
          halfWidth ** 2 * validated +
            Math.max(halfWidth, NORMAL_QUANTILE_90) ** 2 * augmented +
            NORMAL_QUANTILE_90 ** 2 * measured,
        );
      }),
      drawCurves: (pairCount) => prediction.drawCurves(pairCount, new Random(1)),
      newColumn,
      ownSetupCount: observations.length,
      change,
      recipe: { stageOne: this.models.stageOneFor(newColumn).choices, stageTwo: choice },
    };
  }

  /**
   * Among the columns in which no other job has this job's value, the one with the fewest values, since that is likely
   * the broadest category.
   */
  private newColumnOf(job: JobDescription): string | null {
    const key = jobKeyOf(job);
    const others = this.population.records.filter((record) => record.key !== key);
    const columns = this.models.encoder.textColumns
      .map((column) => ({ column, values: new Set(others.map((record) => record.job.get(column))) }))
      .filter(({ column, values }) => !values.has(job.get(column)));
    return columns.sort((a, b) => a.values.size - b.values.size)[0]?.column ?? null;
  }
}
