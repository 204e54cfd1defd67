// Treats jobs of a history as new: each is held out, may make some trial runs, and then settles on one setup.
// Every strategy makes as many trials, and pays for them.
import { groupBy, leastBy, mean, sumOf } from "../model/statistics.js";
import { Advisor } from "./advisor.js";
import { expectedBest, neighboursChoices } from "./baselines.js";
import type { CandidateSetup } from "./candidates.js";
import { MIN_COMPLETED_RUNS } from "./history.js";
import { thinned } from "./learn/algebra.js";
import type { Option } from "./options.js";
import { Predictor } from "./predict/predictor.js";
import { costUsd, type RecordedRun, setupKey } from "./runs.js";

const SMALLEST_COST_USD = 1e-9;
export const NEW_JOB_STRATEGIES = ["advisor", "nearestNeighbour", "randomTrials"] as const;
export type NewJobStrategy = (typeof NEW_JOB_STRATEGIES)[number];

export interface NewJobSettings {
  trials: number;
  /** How often the job runs on its chosen setup after the trials. */
  reruns: number;
  /** Jobs that share a value in this column are held out together. Otherwise each job is a group of its own. */
  holdOutColumn?: string;
  maxJobs: number;
  /** The groups are dealt into at most this many folds, and a model is trained for each. */
  maxFolds: number;
  onProgress?(fraction: number): void;
}

/** Costs over the job's cheapest setup. A failed run is charged as its dearest. */
export interface NewJobCosts {
  /** Of the setup chosen with no trials, and after them. */
  firstChoiceRatio: number;
  choiceRatio: number;
  /** Of the trials and the reruns together. */
  totalRatio: number;
}

export interface NewJobs {
  jobs: number;
  trials: number;
  reruns: number;
  /** Means over the jobs. */
  strategies: Array<NewJobCosts & { strategy: NewJobStrategy }>;
  /** The fraction of the job's other runs that fell within the advisor's 80% intervals, before and after its trials. */
  firstCoverage: number;
  coverage: number | null;
  byJob: Array<Record<NewJobStrategy, NewJobCosts>>;
}

class HeldOutJob {
  readonly runsBySetup: Map<string, RecordedRun[]>;
  readonly ratios: Map<string, number>;

  constructor(
    readonly runs: readonly RecordedRun[],
    private readonly settings: NewJobSettings,
  ) {
    this.runsBySetup = groupBy(runs, setupKey);
    const costOf = (run: RecordedRun): number => costUsd(run, run.seconds) + SMALLEST_COST_USD;
    const dearestUsd = Math.max(...runs.filter(({ completed }) => completed).map(costOf));
    const costs = [...this.runsBySetup].map(([key, own]) => ({
      key,
      usd: mean(own.map((run) => (run.completed ? costOf(run) : dearestUsd))),
    }));
    const cheapestUsd = leastBy(costs, ({ usd }) => usd).usd;
    this.ratios = new Map(costs.map(({ key, usd }) => [key, usd / cheapestUsd]));
  }

  costs(firstChoiceRatio: number, trialRatios: readonly number[], choiceRatio: number): NewJobCosts {
    const { reruns } = this.settings;
    const totalRatio = (sumOf(trialRatios, (ratio) => ratio) + reruns * choiceRatio) / (trialRatios.length + reruns);
    return { firstChoiceRatio, choiceRatio, totalRatio };
  }

  /** Tries the neighbour's cheapest setups, and keeps the best. */
  byNeighbour(known: readonly RecordedRun[]): NewJobCosts {
    const lists = neighboursChoices(known, this.runs[0]!.job, new Set(this.ratios.keys()));
    if (lists.length === 0) return this.atRandom();
    const all = lists.map((keys) => {
      const first = this.ratios.get(keys[0]!)!;
      const tried = this.asTrialsRank(keys.slice(0, this.settings.trials));
      return this.costs(first, tried, tried[0] ?? first);
    });
    return meanCosts(all);
  }

  atRandom(): NewJobCosts {
    const ratios = this.asTrialsRank([...this.ratios.keys()]);
    const trials = Math.min(this.settings.trials, ratios.length);
    return this.costs(mean(ratios), Array(trials).fill(mean(ratios)), expectedBest(ratios, trials));
  }

  /** The setups' ratios, best first as one run on each would show them. That run is the first, for every strategy. */
  private asTrialsRank(keys: readonly string[]): number[] {
    const shown = (key: string): number => {
      const run = this.runsBySetup.get(key)![0]!;
      return run.completed ? costUsd(run, run.seconds) : Number.MAX_VALUE;
    };
    return keys.toSorted((a, b) => shown(a) - shown(b)).map((key) => this.ratios.get(key)!);
  }

  hitsOf(options: readonly Option[], tried: readonly RecordedRun[]): number[] {
    return options.flatMap((option) => {
      const runs = this.runsBySetup.get(keyOf(option))!;
      if (runs.some((run) => tried.includes(run))) return [];
      const within = ({ seconds }: RecordedRun): number =>
        Number(seconds >= option.secondsLow && seconds <= option.secondsHigh);
      return runs.filter(({ completed }) => completed).map(within);
    });
  }
}

function keyOf({ instanceType, instanceCount }: Option): string {
  return `${instanceCount} × ${instanceType}`;
}

function meanCosts(all: readonly NewJobCosts[]): NewJobCosts {
  const meanOf = (key: keyof NewJobCosts): number => mean(all.map((costs) => costs[key]));
  return {
    firstChoiceRatio: meanOf("firstChoiceRatio"),
    choiceRatio: meanOf("choiceRatio"),
    totalRatio: meanOf("totalRatio"),
  };
}

/** Follows the advice, as with a stored model: the job's own trials count at once, and nothing is trained again. */
function advised(
  held: HeldOutJob,
  known: readonly RecordedRun[],
  predictor: Predictor,
  trials: number,
): { costs: NewJobCosts; firstHits: number[]; hits: number[] } {
  const used = new Set(known.map(setupKey));
  const candidates = [...held.runsBySetup].map(
    ([key, [run]]): CandidateSetup => ({
      type: run!.type,
      count: run!.count,
      basis: used.has(key) ? "history" : "augmented",
    }),
  );
  const tried: RecordedRun[] = [];
  const rank = (): ReturnType<Advisor["rank"]> =>
    new Advisor(predictor, [...known, ...tried]).rank({ jobs: [held.runs[0]!.job], explores: true }, candidates);
  const first = rank();
  let last = first;
  while (tried.length < Math.min(trials, candidates.length)) {
    tried.push(held.runsBySetup.get(keyOf(last.nextTrial()))![0]!);
    last = rank();
  }
  const ratioOf = (key: string): number => held.ratios.get(key)!;
  return {
    costs: held.costs(
      ratioOf(keyOf(first.options[0]!)),
      tried.map(setupKey).map(ratioOf),
      ratioOf(keyOf(last.options[0]!)),
    ),
    firstHits: held.hitsOf(first.options, []),
    hits: held.hitsOf(last.options, tried),
  };
}

/** Null where no job can be held out: it needs two setups of its own, and the other jobs need enough runs. */
export function tryNewJobs(runs: readonly RecordedRun[], settings: NewJobSettings): NewJobs | null {
  const { trials, reruns, holdOutColumn, maxJobs, maxFolds, onProgress } = settings;
  const groupOf = (run: RecordedRun): string =>
    holdOutColumn === undefined ? run.jobKey : run.job.get(holdOutColumn)!;
  const hasChoice = (own: RecordedRun[]): boolean => new Set(own.filter((run) => run.completed).map(setupKey)).size > 1;
  const jobs = thinned([...groupBy(runs, ({ jobKey }) => jobKey).values()].filter(hasChoice), maxJobs);
  const groups = [...groupBy(jobs, (own) => groupOf(own[0]!)).values()];
  const folds = [...groupBy(groups.entries(), ([at]) => at % maxFolds).values()];

  const results = folds.flatMap((fold, done) => {
    onProgress?.(done / folds.length);
    const heldOut = fold.flatMap(([, members]) => members);
    const heldGroups = new Set(heldOut.map((own) => groupOf(own[0]!)));
    const known = runs.filter((run) => !heldGroups.has(groupOf(run)));
    if (known.filter(({ completed }) => completed).length < MIN_COMPLETED_RUNS) return [];
    const predictor = new Predictor(known);
    return heldOut.map((own) => {
      const held = new HeldOutJob(own, settings);
      const { costs, firstHits, hits } = advised(held, known, predictor, trials);
      const byStrategy = { advisor: costs, nearestNeighbour: held.byNeighbour(known), randomTrials: held.atRandom() };
      return { byStrategy, firstHits, hits };
    });
  });
  if (results.length === 0) return null;
  const byJob = results.map(({ byStrategy }) => byStrategy);
  const hits = results.flatMap((result) => result.hits);
  return {
    jobs: results.length,
    trials,
    reruns,
    strategies: NEW_JOB_STRATEGIES.map((strategy) => ({ strategy, ...meanCosts(byJob.map((job) => job[strategy])) })),
    firstCoverage: mean(results.flatMap(({ firstHits }) => firstHits)),
    coverage: hits.length > 0 ? mean(hits) : null,
    byJob,
  };
}
