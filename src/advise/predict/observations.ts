import { groupBy, mean, median, NORMAL_QUANTILE_90, quantile, sumOf } from "../../model/statistics.js";
import { type JobDescription, type RecordedRun, type Setup, setupKey } from "../runs.js";

/** Only the latest runs on a setup count, so that a slow change is followed. */
export const RECENT_RUNS: number = 4;
const MAX_SETUPS_PER_JOB = 100;
const FEWEST_REPEATS = 8;
/** A setup with more than this many times the usual variance between runs is taken to be noisy itself. */
const NOISY_SETUP = 4;
const SURPRISES_FOR_CHANGE = 3;
const SMALLEST_CHANGE = Math.log(1.2);
/**
 * The median gap between two repeats is about one standard deviation, so a gap of this many medians is rarely noise.
 */
const SURPRISE_IN_MEDIAN_GAPS = 3.5;

/** What one job's completed runs on one setup say. */
export interface Observation {
  setup: Setup;
  logSeconds: number;
  runCount: number;
  /** The sum of the runs' squared distances from their mean. */
  squares: number;
  /** Each repeat's distance from the mean, scaled to stand for the error of one run. */
  deviations: number[];
  /** Extra variance, for runs made before the job changed. */
  staleVariance: number;
}

export interface ObservedJob {
  key: string;
  job: JobDescription;
  observations: Observation[];
  /** The factor by which its run times last jumped, if they did. */
  change: number | null;
}

interface Repeats {
  setup: Setup;
  logs: number[];
  staleVariance: number;
  /** Where in the job's runs the setup was first used. */
  firstRun: number;
}

/** The gap between repeats of a job on a setup that noise alone does not explain. */
export function surprisingGap(runs: readonly RecordedRun[]): number {
  const completed = runs.filter((run) => run.completed);
  const gaps = [...groupBy(completed, (run) => run.jobKey + setupKey(run)).values()].flatMap((repeats) =>
    repeats.slice(1).map((run, at) => Math.abs(Math.log(run.seconds / repeats[at]!.seconds))),
  );
  return Math.max(SMALLEST_CHANGE, gaps.length > 0 ? SURPRISE_IN_MEDIAN_GAPS * median(gaps) : 0);
}

/**
 * The variance of a run's log time, where enough repeats show it directly. It is that of the Gaussian with the same 80%
 * interval, so that a few stragglers do not widen every interval.
 */
export function repeatVariance(records: readonly ObservedJob[]): number | null {
  const observations = records.flatMap((record) => record.observations);
  if (sumOf(observations, ({ runCount }) => runCount - 1) < FEWEST_REPEATS) return null;
  return (
    (quantile(
      observations.flatMap(({ deviations }) => deviations),
      0.8,
    ) /
      NORMAL_QUANTILE_90) **
    2
  );
}

/** The variance of a run on a setup: the usual one, unless the job's own repeats there show far more. */
export function runVarianceOf(seen: Pick<Observation, "runCount" | "squares"> | undefined, usual: number): number {
  const own = seen && seen.runCount > 1 ? seen.squares / (seen.runCount - 1) : 0;
  return own > NOISY_SETUP * usual ? own : usual;
}

/**
 * Condenses a job's runs, oldest first. The job has changed when several repeats in a row are surprising in the same
 * direction, on at least two setups that it had used before the first surprise. One setup alone may just be noisy.
 * Its earlier runs are then moved by that factor and trusted less.
 */
export function recordOf(runs: readonly RecordedRun[], gapLimit: number): ObservedJob {
  const bySetup = new Map<string, Repeats>();
  let surprises: Array<{ series: Repeats; log: number; gap: number; run: number }> = [];
  let change: number | null = null;
  const append = (series: Repeats, log: number): void => {
    series.logs = series.staleVariance > 0 ? [log] : [...series.logs, log].slice(-RECENT_RUNS);
    series.staleVariance = 0;
  };
  const settle = (): void => {
    for (const { series, log } of surprises) append(series, log);
    surprises = [];
  };

  for (const [at, run] of runs.filter(({ completed }) => completed).entries()) {
    const log = Math.log(run.seconds);
    const series = bySetup.get(setupKey(run)) ?? { setup: run, logs: [], staleVariance: 0, firstRun: at };
    bySetup.delete(setupKey(run));
    bySetup.set(setupKey(run), series);
    const isRepeat = series.logs.length > 0 && series.staleVariance === 0;
    const gap = isRepeat ? log - mean(series.logs) : 0;
    if (Math.abs(gap) <= gapLimit) {
      if (isRepeat) settle();
      append(series, log);
      continue;
    }
    if (surprises.some((earlier) => earlier.gap * gap < 0 || earlier.run < series.firstRun)) settle();
    surprises.push({ series, log, gap, run: at });
    if (surprises.length < SURPRISES_FOR_CHANGE) continue;
    if (surprises.every((surprise) => surprise.series === series)) {
      settle();
      continue;
    }
    const shift = mean(surprises.map((surprise) => surprise.gap));
    for (const old of bySetup.values()) {
      old.logs = old.logs.map((oldLog) => oldLog + shift);
      old.staleVariance += shift ** 2;
    }
    change = Math.exp(shift);
    settle();
  }
  settle();

  const observations = [...bySetup.values()].slice(-MAX_SETUPS_PER_JOB).map(({ setup, logs, staleVariance }) => ({
    setup,
    logSeconds: mean(logs),
    runCount: logs.length,
    squares: sumOf(logs, (log) => (log - mean(logs)) ** 2),
    deviations:
      logs.length < 2 ? [] : logs.map((log) => Math.abs(log - mean(logs)) * Math.sqrt(logs.length / (logs.length - 1))),
    staleVariance,
  }));
  return { key: runs[0]!.jobKey, job: runs[0]!.job, observations, change };
}
