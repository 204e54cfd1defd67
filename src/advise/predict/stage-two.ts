// Stage two: from what is known of a job to its time on each setup. The scaling law, the job's nearest neighbours and
// even blends of the two compete by rehearsal on jobs that they were not trained on, which also sizes the intervals.
import { Random } from "../../model/random.js";
import { clamp, GAUSSIAN_REACH_80, groupBy, leastBy, mean, quantile, sumOf } from "../../model/statistics.js";
import { thinned, weightedMean } from "../learn/algebra.js";
import type { Choice, Score } from "../learn/tuning.js";
import { costUsd, type Setup, setupKey } from "../runs.js";
import { Models, type Opinions } from "./models.js";
import type { JobRecord, Observation } from "./observations.js";
import { evenBlend, type Opinion } from "./opinion.js";

interface Contender extends Omit<Score, "error"> {
  opinionOf(opinions: Opinions): Opinion;
}

const NEIGHBOUR_COUNTS = [1, 4];
const CONTENDERS: Contender[] = [
  { algorithm: "scaling-model", setting: "the law alone", opinionOf: ({ law }) => law },
  ...NEIGHBOUR_COUNTS.flatMap((count): Contender[] => [
    {
      algorithm: "nearest-neighbours",
      setting: `k ${count}, blended with the law`,
      opinionOf: ({ law, neighbourhood }) => (neighbourhood ? evenBlend(law, neighbourhood.opinionOf(count)) : law),
    },
    {
      algorithm: "nearest-neighbours",
      setting: `k ${count}`,
      opinionOf: ({ law, neighbourhood }) => neighbourhood?.opinionOf(count) ?? law,
    },
  ]),
];

/** More folds keep each nearer to the whole history, and cost more. They are cut to fit this many observations. */
const FOLDS = { least: 4, most: 12, observations: 6000 };
/** A contender is judged by its choices, and by its errors at this weight, which are the steadier guide. */
const ERROR_WEIGHT = 0.5;
/** Setups whose predicted costs differ by about this much are nearly as likely to be chosen. */
const CHOICE_SOFTNESS = 0.03;
const REHEARSALS = 40;
const CHECKS_PER_REHEARSAL = 48;
const COVERAGE = 0.8;
/** The reach starts from a Gaussian's, which counts as this many rehearsed groups of jobs. */
const GAUSSIAN_WEIGHT = 6;
/** Up to this many setups, it matters which they are: trials bunch where runs are cheap, and say less of the rest. */
const MAX_MIRRORED_SETUPS = 5;

/** The winner for one kind of job, and how many of its standard deviations covered 80% of the rehearsed runs. */
export interface Verdict {
  choice: Choice;
  reach: number;
  opinionOf(opinions: Opinions): Opinion;
}

interface HeldOut {
  record: JobRecord;
  /** Trained without the job, and without any job that it is held out with. */
  models: Models;
}

/** One contender on one job. */
interface Outcome {
  /** How much dearer its choice was than the cheapest, plus its weighted error, both in logarithms. */
  loss: number;
  /** In standard deviations. */
  misses: number[];
}

function groupOf({ job, key }: JobRecord, newColumn: string | null): string {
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

export class StageTwo {
  private readonly heldOutByColumn = new Map<string | null, HeldOut[]>();
  private readonly verdicts = new Map<string, Verdict>();

  constructor(private readonly whole: Models) {}

  /** For a job that is new in `newColumn`, or in none, and has run on these setups. */
  verdictFor(newColumn: string | null, ownSetups: readonly Setup[]): Verdict {
    const trials = ownSetups.length <= MAX_MIRRORED_SETUPS ? ownSetups : [];
    const situation = JSON.stringify([newColumn, Math.round(Math.log2(1 + ownSetups.length)), trials.map(setupKey)]);
    const verdict = this.verdicts.get(situation) ?? this.judge(newColumn, trials, ownSetups.length);
    this.verdicts.set(situation, verdict);
    return verdict;
  }

  private judge(newColumn: string | null, trials: readonly Setup[], knownCount: number): Verdict {
    const heldOut = this.heldOutByColumn.get(newColumn) ?? this.holdOut(newColumn);
    this.heldOutByColumn.set(newColumn, heldOut);
    // Runs that are drawn at random make a job worth rehearsing more than once.
    const turns = knownCount > trials.length ? Math.max(REHEARSALS, heldOut.length) : heldOut.length;
    const random = new Random(1);
    const rehearsals = Array.from({ length: turns }, (_, turn) => {
      const { record, models } = heldOut[turn % heldOut.length]!;
      const rest = random.shuffled(record.observations.filter(({ staleVariance }) => staleVariance === 0));
      const known = takeLike(rest, trials, Math.min(knownCount, Math.floor(0.8 * rest.length)));
      return rehearse(models, record, newColumn, known, rest.slice(0, CHECKS_PER_REHEARSAL));
    });

    const scores = CONTENDERS.map(({ algorithm, setting }, at): Score => {
      return { algorithm, setting, error: mean(rehearsals.map((outcomes) => outcomes[at]!.loss)) };
    });
    const winner = scores.indexOf(leastBy(scores, ({ error }) => error));
    const rehearsed = quantile(
      rehearsals.flatMap((outcomes) => outcomes[winner]!.misses),
      COVERAGE,
    );
    // With no runs known a job's errors move together, so it is groups that count as evidence and not runs.
    const groupCount = new Set(heldOut.map(({ record }) => groupOf(record, newColumn))).size;
    const weight = knownCount === 0 ? groupCount : sumOf(heldOut, ({ record }) => record.observations.length - 1);
    return {
      choice: { ...scores[winner]!, candidates: scores },
      reach: (weight * rehearsed + GAUSSIAN_WEIGHT * GAUSSIAN_REACH_80) / (weight + GAUSSIAN_WEIGHT),
      opinionOf: CONTENDERS[winner]!.opinionOf,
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
    for (let fold = 0; fold < Math.min(folds, groups.length) && heldOut.length < REHEARSALS; fold++) {
      const members = new Set(groups.filter((_, at) => at % folds === fold).flat());
      const kept = records.filter((record) => !members.has(record));
      const models = new Models(kept, (column) => this.whole.stageOneFor(column).choices);
      heldOut.push(...thinned([...members], REHEARSALS).map((record) => ({ record, models })));
    }
    return heldOut;
  }
}

function rehearse(
  models: Models,
  { job }: JobRecord,
  newColumn: string | null,
  known: readonly Observation[],
  checks: readonly Observation[],
): Outcome[] {
  const setups = checks.map(({ setup }) => setup);
  const opinions = models.opinionsOn({ job, newColumn, observations: known, setups, augments: true });
  const { run } = models.population.scatter;
  const logRates = setups.map((setup) => Math.log(costUsd(setup, 1) + Number.EPSILON));
  const logCosts = checks.map(({ logSeconds }, at) => logSeconds + logRates[at]!);
  return CONTENDERS.map(({ opinionOf }) => {
    const { means, variances } = opinionOf(opinions);
    const errors = checks.map(({ logSeconds }, at) => logSeconds - means[at]!);
    // An error that is common to all setups changes no choice, and stage one answers for it until the job has run.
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
