// Replays a history in order. Before a run, each variant of the advisor chooses from the setups that the job is
// recorded on anywhere in the history, knowing only the earlier runs, and is charged what that setup really cost.
import { InputError } from "../model/errors.js";
import { groupBy, leastBy, mean, sumOf } from "../model/statistics.js";
import { Advisor } from "./advisor.js";
import { neighboursChoices } from "./baselines.js";
import type { CandidateSetup } from "./candidates.js";
import { MIN_COMPLETED_RUNS } from "./history.js";
import { thinned } from "./learn/algebra.js";
import { Retrainer } from "./retraining.js";
import { costUsd, type JobDescription, type RecordedRun, setupKey } from "./runs.js";

const SMALLEST_COST_USD = 1e-9;
export const STRATEGIES = [
  "optimum",
  "advisor",
  "advisorWithoutAugmentation",
  "advisorWithoutRetraining",
  "advisorWithoutEither",
  "actual",
  "bestFixed",
  "nearestNeighbour",
] as const;
export type Strategy = (typeof STRATEGIES)[number];

export interface ReplaySettings {
  /** The fraction of the history that is known before the first decision. */
  warmUp: number;
  maxDecisions: number;
  onProgress?(fraction: number): void;
}

export interface Decision {
  /** The run's place in the history, from 1. */
  run: number;
  costUsd: Record<Strategy, number>;
}

export interface AdviceReplay {
  warmUpRuns: number;
  retrainings: number;
  promotions: number;
  bestFixed: string;
  /** `costRatio` is the mean over decisions of cost over the optimum. */
  strategies: Array<{ strategy: Strategy; costUsd: number; costRatio: number }>;
  decisions: Decision[];
}

/** What each setup would have cost a job at one moment, going by its nearest run there. */
class Outcomes {
  readonly runs: RecordedRun[];
  readonly cheapestUsd: number;
  private readonly dearestUsd: number;
  private readonly usdBySetup: Map<string, number>;

  constructor(
    history: readonly RecordedRun[],
    ownRows: readonly number[],
    readonly row: number,
  ) {
    const farthestFirst = ownRows.toSorted((a, b) => Math.abs(b - row) - Math.abs(a - row)).map((at) => history[at]!);
    this.runs = [...new Map(farthestFirst.map((run) => [setupKey(run), run])).values()];
    const completed = this.runs.filter((run) => run.completed);
    this.usdBySetup = new Map(completed.map((run) => [setupKey(run), costUsd(run, run.seconds) + SMALLEST_COST_USD]));
    this.cheapestUsd = Math.min(...this.usdBySetup.values());
    this.dearestUsd = Math.max(...this.usdBySetup.values());
  }

  /** A setup that failed, or was never measured, is charged as the dearest. */
  usdOf(key: string): number {
    return this.usdBySetup.get(key) ?? this.dearestUsd;
  }
}

function warmUpRunsOf(runs: readonly RecordedRun[], fraction: number): number {
  const completedRows = [...runs.keys()].filter((row) => runs[row]!.completed);
  return Math.max(Math.round(fraction * runs.length), completedRows[MIN_COMPLETED_RUNS - 1]! + 1);
}

function momentsIn(runs: readonly RecordedRun[], warmUpRuns: number, limit: number): Outcomes[] {
  const rowsByJob = groupBy(runs.keys(), (row) => runs[row]!.jobKey);
  const comparable = [...rowsByJob.values()].filter(
    (rows) => new Set(rows.map((row) => setupKey(runs[row]!))).size > 1,
  );
  const rows = comparable
    .flat()
    .filter((row) => row >= warmUpRuns)
    .sort((a, b) => a - b);
  const moments = thinned(rows, limit)
    .map((row) => new Outcomes(runs, rowsByJob.get(runs[row]!.jobKey)!, row))
    .filter(({ cheapestUsd }) => Number.isFinite(cheapestUsd));
  if (moments.length > 0) return moments;
  throw new InputError(
    `There is no choice to replay: after the first ${warmUpRuns} runs, no job is recorded on two setups. ` +
      "Record some jobs on several, or lower --warm-up.",
  );
}

/** The setups chosen with and without augmentation. Without it, only those that have been used can be chosen. */
function choicesOf(advisor: Advisor, job: JobDescription, outcomes: Outcomes): Array<string | undefined> {
  const used = new Set(advisor.candidates([]).map(setupKey));
  const all = outcomes.runs
    .map(
      (run): CandidateSetup => ({
        type: run.type,
        count: run.count,
        basis: used.has(setupKey(run)) ? "history" : "augmented",
      }),
    )
    .sort((a, b) => setupKey(a).localeCompare(setupKey(b)));
  const choose = (candidates: CandidateSetup[]): string | undefined => {
    if (candidates.length === 0) return undefined;
    const { instanceType, instanceCount } = advisor.rank({ jobs: [job], explores: true }, candidates).options[0]!;
    return setupKey(candidates.find(({ type, count }) => type.name === instanceType && count === instanceCount)!);
  };
  const tried = all.filter(({ basis }) => basis === "history");
  const ofAll = choose(all);
  return [ofAll, tried.length === all.length ? ofAll : choose(tried)];
}

/** What the nearest job's cheapest setup so far costs now. The nearest job is the job itself once it has run. */
function neighboursUsd(known: readonly RecordedRun[], run: RecordedRun, outcomes: Outcomes): number {
  const choices = neighboursChoices(known, run.job, new Set(outcomes.runs.map(setupKey))).map(
    ([cheapest]) => cheapest!,
  );
  return mean((choices.length > 0 ? choices : [setupKey(run)]).map((key) => outcomes.usdOf(key)));
}

function bestFixedOf(runs: readonly RecordedRun[], moments: readonly Outcomes[]): string {
  const scores = [...new Set(runs.map(setupKey))].map((key) => ({
    key,
    ratio: mean(moments.map((outcomes) => outcomes.usdOf(key) / outcomes.cheapestUsd)),
  }));
  return leastBy(scores, ({ ratio }) => ratio).key;
}

export function replay(
  runs: readonly RecordedRun[],
  { warmUp, maxDecisions, onProgress }: ReplaySettings,
): AdviceReplay {
  const warmUpRuns = warmUpRunsOf(runs, warmUp);
  const moments = momentsIn(runs, warmUpRuns, maxDecisions);
  const bestFixed = bestFixedOf(runs, moments);
  const learner = Retrainer.trainedOn(runs.slice(0, warmUpRuns));
  const frozen = new Advisor(learner.predictor(runs), runs.slice(0, warmUpRuns));
  const staleChoices = new Map<string, Array<string | undefined>>();
  let retrainings = 0;

  const decisions = moments.map((outcomes, done): Decision => {
    onProgress?.(done / moments.length);
    const run = runs[outcomes.row]!;
    const known = runs.slice(0, outcomes.row);
    if (learner.review(known).outcome !== "current") retrainings++;
    const fresh = choicesOf(new Advisor(learner.predictor(known), known), run.job, outcomes);
    const stale = staleChoices.get(run.jobKey) ?? choicesOf(frozen, run.job, outcomes);
    staleChoices.set(run.jobKey, stale);
    // With nothing to advise, the user's own choice stands.
    const usdOf = (key: string | undefined): number => outcomes.usdOf(key ?? setupKey(run));
    return {
      run: outcomes.row + 1,
      costUsd: {
        optimum: outcomes.cheapestUsd,
        advisor: usdOf(fresh[0]),
        advisorWithoutAugmentation: usdOf(fresh[1]),
        advisorWithoutRetraining: usdOf(stale[0]),
        advisorWithoutEither: usdOf(stale[1]),
        actual: usdOf(setupKey(run)),
        bestFixed: usdOf(bestFixed),
        nearestNeighbour: neighboursUsd(known, run, outcomes),
      },
    };
  });

  const strategies = STRATEGIES.map((strategy) => ({
    strategy,
    costUsd: sumOf(decisions, ({ costUsd }) => costUsd[strategy]),
    costRatio: mean(decisions.map((decision) => decision.costUsd[strategy] / decision.costUsd.optimum)),
  }));
  return { warmUpRuns, retrainings, promotions: learner.model.version - 1, bestFixed, strategies, decisions };
}
