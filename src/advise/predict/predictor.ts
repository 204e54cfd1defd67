import { Random } from "../../model/random.js";
import { GAUSSIAN_REACH_80, groupBy } from "../../model/statistics.js";
import type { Choice } from "../learn/tuning.js";
import { type JobDescription, jobKeyOf, type Run, type Setup, setupKey } from "../runs.js";
import { Models } from "./models.js";
import { recordOf, runVarianceOf, surprisingGap } from "./observations.js";
import type { Population } from "./population.js";
import type { StageOneChoices } from "./stage-one.js";
import { StageTwo } from "./stage-two.js";

const MAX_JOBS = 1500;

/** What tuning chose. With the runs, it is enough to rebuild a predictor exactly. */
export interface Recipe {
  stageOne: StageOneChoices;
  stageTwo: Choice;
}

export interface Forecast {
  /** By setup: the median log time, and half the width of its 80% interval. */
  logSeconds: number[];
  reaches: number[];
  /** Possible truths, each a log time for every setup. */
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
  constructor(runs: readonly Run[], recipe?: Recipe) {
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
    return { stageOne: this.models.stageOneFor(null).choices, stageTwo: this.stageTwo.verdictFor(null, []).choice };
  }

  /** `ownRuns` are the job's runs so far, which may be newer than the training. */
  forecast(job: JobDescription, ownRuns: readonly Run[], setups: readonly Setup[], augments: boolean = true): Forecast {
    const newColumn = this.newColumnOf(job);
    const { observations, change } =
      ownRuns.length > 0 ? recordOf(ownRuns, this.gapLimit) : { observations: [], change: null };
    const opinions = this.models.opinionsOn({ job, newColumn, observations, setups, augments });
    const { choice, reach, opinionOf } = this.stageTwo.verdictFor(
      newColumn,
      observations.map(({ setup }) => setup),
    );
    const opinion = opinionOf(opinions);
    const { scatter, repeatVariance } = this.population;
    const seen = new Map(observations.map((observation) => [setupKey(observation.setup), observation]));
    return {
      logSeconds: [...opinion.means],
      reaches: opinions.points.map(({ key, slownessVariance }, at) => {
        const ofRun = runVarianceOf(seen.get(key), scatter.run);
        // Rehearsal says nothing about untried types, or about the noise of a run where repeats have measured it.
        const [augmented, measured] = [
          Math.min(opinion.variances[at]!, slownessVariance),
          repeatVariance === null ? 0 : ofRun,
        ];
        const rehearsed = opinion.variances[at]! + ofRun - augmented - measured;
        return Math.sqrt(
          reach ** 2 * rehearsed +
            Math.max(reach, GAUSSIAN_REACH_80) ** 2 * augmented +
            GAUSSIAN_REACH_80 ** 2 * measured,
        );
      }),
      drawCurves: (pairCount) => opinion.drawCurves(pairCount, new Random(1)),
      newColumn,
      ownSetupCount: observations.length,
      change,
      recipe: { stageOne: this.models.stageOneFor(newColumn).choices, stageTwo: choice },
    };
  }

  /** Of the columns in which the job's value is new, the one with the fewest values: the broadest kind of novelty. */
  private newColumnOf(job: JobDescription): string | null {
    const key = jobKeyOf(job);
    const others = this.population.records.filter((record) => record.key !== key);
    const columns = this.models.encoder.textColumns
      .map((column) => ({ column, values: new Set(others.map((record) => record.job.get(column))) }))
      .filter(({ column, values }) => !values.has(job.get(column)));
    return columns.sort((a, b) => a.values.size - b.values.size)[0]?.column ?? null;
  }
}
