// Stage two predicts a job's time on each setup. The scaling law, the job's nearest neighbours and equal blends of the
// two compete by cross-validation on held-out jobs, whose errors also set the width of the intervals.
import { Random } from "../../model/random.js";
import {
  clamp,
  groupBy,
  leastBy,
  mean,
  NORMAL_QUANTILE_90,
  quantile,
  standardDeviation,
  sumOf,
} from "../../model/statistics.js";
import { thinned, weightedMean } from "../learn/algebra.js";
import type { Score, TunedChoice } from "../learn/tuning.js";
import { costUsd, type Setup, setupKey } from "../runs.js";
import { Models, type Predictions } from "./models.js";
import type { Observation, ObservedJob } from "./observations.js";
import { evenBlend, type Prediction } from "./prediction.js";

interface CompetingModel extends Omit<Score, "error"> {
  predictionOf(predictions: Predictions): Prediction;
}

const NEIGHBOUR_COUNTS = [1, 4];
const CONTENDERS: CompetingModel[] = [
  { algorithm: "scaling-model", setting: "the law alone", predictionOf: ({ law }) => law },
  ...NEIGHBOUR_COUNTS.flatMap((count): CompetingModel[] => [
    {
      algorithm: "nearest-neighbours",
      setting: `k ${count}, blended with the law`,
      predictionOf: ({ law, neighbourhood }) =>
        neighbourhood ? evenBlend(law, neighbourhood.predictionOf(count)) : law,
    },
    {
      algorithm: "nearest-neighbours",
      setting: `k ${count}`,
      predictionOf: ({ law, neighbourhood }) => neighbourhood?.predictionOf(count) ?? law,
    },
  ]),
];

/**
 * With more folds each is trained on more of the history, but training takes longer. The count is chosen so that all
 * folds together hold about this many observations.
 */
const FOLDS = { least: 4, most: 12, observations: 6000 };
/**
 * A model's loss is the excess cost of its choices plus this multiple of its error in time, which is the less noisy of
 * the two.
 */
const ERROR_WEIGHT = 0.5;
/** Setups whose predicted costs differ by about this much are nearly as likely to be chosen. */
const CHOICE_SOFTNESS = 0.03;
const HELD_OUT_TESTS = 40;
const SETUPS_PER_TEST = 48;
const COVERAGE = 0.8;
/** An interval's width is shrunk towards a Gaussian's, which weighs as much as this many held-out groups of jobs. */
const GAUSSIAN_WEIGHT = 6;
/**
 * For a job with at most this many known setups, held-out jobs are given the most similar ones. Trials cluster on cheap
 * setups, so random ones would make the prediction look easier than it is.
 */
const MAX_MIRRORED_SETUPS = 5;

/** The winning model for one kind of job, and how many of its standard deviations covered 80% of the held-out runs. */
export interface Selection {
  choice: TunedChoice;
  halfWidth: number;
  predictionOf(predictions: Predictions): Prediction;
}

interface HeldOut {
  record: ObservedJob;
  /** Trained without the job, and without any job that it is held out with. */
  models: Models;
}

/** How one model did on one held-out job. */
interface TestResult {
  /** How much dearer its choice was than the cheapest, plus its weighted error, both in logarithms. */
  loss: number;
  /** Its absolute error on each setup, in its own standard deviations. */
  misses: number[];
}

function groupOf({ job, key }: ObservedJob, newColumn: string | null): string {
  return newColumn === null ? key : job.get(newColumn)!;
}

function gapBetween(a: Setup, b: Setup): number {
  const logRatio = (amountOf: (setup: Setup) => number): number => Math.log(amountOf(a) / amountOf(b));
  const sizes = [
    logRatio(({ type, count }) => count * type.vcpus),
    logRatio(({ type, count }) => count * type.memoryGib),
  ];
  return Math.hypot(...sizes) + Number(setupKey(a) !== setupKey(b));
}

/** Takes out `count` observations, starting with the nearest to each of the setups. */
function takeLike(observations: Observation[], setups: readonly Setup[], count: number): Observation[] {
  return Array.from({ length: count }, (_, at) => {
    const like = setups[at];
    const taken = like ? leastBy(observations, ({ setup }) => gapBetween(setup, like)) : observations[0]!;
    return observations.splice(observations.indexOf(taken), 1)[0]!;
  });
}

/**
 * The one-standard-error rule. Among a few groups of jobs the lowest loss is often luck. So the first model, which is
 * the law, is kept unless another beats it by more than the standard error of their difference.
 */
function winnerOf(lossesByGroup: readonly number[][]): number {
  const isClearlyBetter = (losses: number[]): boolean => {
    const gains = losses.map((loss, group) => lossesByGroup[0]![group]! - loss);
    return gains.length > 1 && mean(gains) > standardDeviation(gains) / Math.sqrt(gains.length);
  };
  const better = lossesByGroup.filter(isClearlyBetter);
  return better.length === 0 ? 0 : lossesByGroup.indexOf(leastBy(better, mean));
}

/** Where an 80% interval for one more group ends, in standard deviations estimated from `count` groups (Student's t). */
function predictionQuantile(count: number): number {
  const degrees = Math.max(1, count - 1);
  return (NORMAL_QUANTILE_90 + 0.847 / degrees + 0.57 / degrees ** 2) * Math.sqrt(1 + 1 / count);
}

export class StageTwo {
  private readonly heldOutByColumn = new Map<string | null, HeldOut[]>();
  private readonly selections = new Map<string, Selection>();

  constructor(private readonly whole: Models) {}

  /** For a job that is new in `newColumn`, or in none, and has run on these setups. */
  selectionFor(newColumn: string | null, ownSetups: readonly Setup[]): Selection {
    const trials = ownSetups.length <= MAX_MIRRORED_SETUPS ? ownSetups : [];
    const situation = JSON.stringify([newColumn, Math.round(Math.log2(1 + ownSetups.length)), trials.map(setupKey)]);
    const selection = this.selections.get(situation) ?? this.select(newColumn, trials, ownSetups.length);
    this.selections.set(situation, selection);
    return selection;
  }

  private select(newColumn: string | null, trials: readonly Setup[], knownCount: number): Selection {
    const heldOut = this.heldOutByColumn.get(newColumn) ?? this.holdOut(newColumn);
    this.heldOutByColumn.set(newColumn, heldOut);
    // Where the known runs are drawn at random, a job is tested several times with different draws.
    const turns = knownCount > trials.length ? Math.max(HELD_OUT_TESTS, heldOut.length) : heldOut.length;
    const random = new Random(1);
    const tests = Array.from({ length: turns }, (_, turn) => {
      const { record, models } = heldOut[turn % heldOut.length]!;
      const rest = random.shuffled(record.observations.filter(({ staleVariance }) => staleVariance === 0));
      const known = takeLike(rest, trials, Math.min(knownCount, Math.floor(0.8 * rest.length)));
      return testOnHeldOut(models, record, newColumn, known, rest.slice(0, SETUPS_PER_TEST));
    });

    const scores = CONTENDERS.map(({ algorithm, setting }, at): Score => {
      return { algorithm, setting, error: mean(tests.map((outcomes) => outcomes[at]!.loss)) };
    });
    const groups = [...groupBy(tests.keys(), (turn) => groupOf(heldOut[turn % heldOut.length]!.record, newColumn))];
    const lossesByGroup = CONTENDERS.map((_, at) =>
      groups.map(([, turnsOfGroup]) => mean(turnsOfGroup.map((turn) => tests[turn]![at]!.loss))),
    );
    const winner = winnerOf(lossesByGroup);
    const validated = quantile(
      tests.flatMap((outcomes) => outcomes[winner]!.misses),
      COVERAGE,
    );
    // With no runs known, a job's errors move together, so groups count as evidence and not runs. The Gaussian is only
    // a guard against having few groups, and its part falls with the square of their number.
    const groupsWeight = groups.length * Math.max(1, groups.length / GAUSSIAN_WEIGHT);
    const weight = knownCount === 0 ? groupsWeight : sumOf(heldOut, ({ record }) => record.observations.length - 1);
    const expected = knownCount === 0 ? predictionQuantile(groups.length) : NORMAL_QUANTILE_90;
    return {
      choice: { ...scores[winner]!, candidates: scores },
      halfWidth: (weight * validated + GAUSSIAN_WEIGHT * expected) / (weight + GAUSSIAN_WEIGHT),
      predictionOf: CONTENDERS[winner]!.predictionOf,
    };
  }

  /** Trains on all folds but one, fold after fold, until enough jobs have been held out. */
  private holdOut(newColumn: string | null): HeldOut[] {
    const { records } = this.whole.population;
    const groups = new Random(1).shuffled([...groupBy(records, (record) => groupOf(record, newColumn)).values()]);
    if (groups.length < 2) {
      // With one kind of job there is none to hold out, so the nearest test is by job, or else on the job itself.
      return newColumn === null ? records.map((record) => ({ record, models: this.whole })) : this.holdOut(null);
    }
    const affordable = Math.floor(FOLDS.observations / sumOf(records, ({ observations }) => observations.length));
    const folds = clamp(affordable, FOLDS.least, FOLDS.most);
    const heldOut: HeldOut[] = [];
    for (let fold = 0; fold < Math.min(folds, groups.length) && heldOut.length < HELD_OUT_TESTS; fold++) {
      const members = new Set(groups.filter((_, at) => at % folds === fold).flat());
      const kept = records.filter((record) => !members.has(record));
      const models = new Models(kept, (column) => this.whole.stageOneFor(column).choices);
      heldOut.push(...thinned([...members], HELD_OUT_TESTS).map((record) => ({ record, models })));
    }
    return heldOut;
  }
}

function testOnHeldOut(
  models: Models,
  { job }: ObservedJob,
  newColumn: string | null,
  known: readonly Observation[],
  checks: readonly Observation[],
): TestResult[] {
  const setups = checks.map(({ setup }) => setup);
  const predictions = models.predictionsOn({ job, newColumn, observations: known, setups, augments: true });
  const { run } = models.population.residual;
  const logRates = setups.map((setup) => Math.log(costUsd(setup, 1) + Number.EPSILON));
  const logCosts = checks.map(({ logSeconds }, at) => logSeconds + logRates[at]!);
  return CONTENDERS.map(({ predictionOf }) => {
    const { means, variances } = predictionOf(predictions);
    const errors = checks.map(({ logSeconds }, at) => logSeconds - means[at]!);
    // An error that is the same on all setups changes no choice. Before a job has run it is stage one's error, so it is
    // left out.
    const common = known.length === 0 ? mean(errors) : 0;
    const error = Math.sqrt(mean(errors.map((one) => (one - common) ** 2)));
    const expected = logRates.map((logRate, at) => logRate + means[at]! + variances[at]! / 2);
    const least = Math.min(...expected);
    const chances = expected.map((logCost) => Math.exp((least - logCost) / CHOICE_SOFTNESS));
    return {
      loss: weightedMean(logCosts, chances) - Math.min(...logCosts) + ERROR_WEIGHT * error,
      misses: errors.map((one, at) => Math.abs(one) / Math.sqrt(variances[at]! + run / checks[at]!.runCount)),
    };
  });
}
