import { execFileSync } from "node:child_process";
import { Advisor } from "../../src/advise/advisor.js";
import { tryNewJobs } from "../../src/advise/new-jobs.js";
import type { Option } from "../../src/advise/options.js";
import { Predictor } from "../../src/advise/predict/predictor.js";
import type { AdviceReplay } from "../../src/advise/replay.js";
import { costUsd, distinctSetups, type RecordedRun } from "../../src/advise/runs.js";
import { packagePath } from "../../src/host/install.js";
import { Random } from "../../src/model/random.js";
import { groupBy, mean } from "../../src/model/statistics.js";
import { meanInterval } from "../../src/report/interval.js";
import type { Figure } from "./benchmark.js";

export type Recorder = (figure: Figure) => void;

const COVERAGE = { unit: "of runs", atLeast: 0.75, atMost: 0.88 };

/** Cost over the job's cheapest. A failed run scores as its dearest. */
export function scoreOf(own: readonly RecordedRun[], chosen: RecordedRun | undefined): number {
  const costs = own.filter(({ completed }) => completed).map((run) => costUsd(run, run.seconds));
  return (chosen?.completed ? costUsd(chosen, chosen.seconds) : Math.max(...costs)) / Math.min(...costs);
}

/** Holds out each job, or all that share a value in a column, and sets the advisor beside simpler ways to choose. */
export function recordNewJobs(
  record: Recorder,
  name: string,
  runs: readonly RecordedRun[],
  holdOutColumn?: string,
): void {
  const result = tryNewJobs(runs, { trials: 3, reruns: 10, holdOutColumn, maxJobs: 40, maxFolds: 9 })!;
  const neighbour = result.strategies.find(({ strategy }) => strategy === "nearestNeighbour")!;
  const stages = [
    ["firstChoiceRatio", "no trials"],
    ["choiceRatio", "after three trials"],
    ["totalRatio", "with the trials charged"],
  ] as const;
  for (const [key, stage] of stages) {
    for (const costs of result.strategies) {
      const { margin } = meanInterval(result.byJob.map((job) => job[costs.strategy][key]));
      const target = costs.strategy === "advisor" && { atMost: Number((neighbour[key] + 0.005).toFixed(3)) };
      const unit = `± ${margin.toFixed(2)} x the cheapest`;
      record({ name: `${name}, ${stage}: ${costs.strategy}`, value: costs[key], unit, ...target });
    }
  }
  record({ name: `${name}, coverage with no trials`, value: result.firstCoverage, ...COVERAGE });
  record({ name: `${name}, coverage after three trials`, value: result.coverage!, ...COVERAGE });
}

function runOn(runs: readonly RecordedRun[], option: Option): RecordedRun | undefined {
  return runs.find(({ type, count }) => type.name === option.instanceType && count === option.instanceCount);
}

/** For each completed run, whether its option's interval holds it. */
function covered(options: readonly Option[], runs: readonly RecordedRun[]): number[] {
  return options.flatMap((option) => {
    const run = runOn(runs, option);
    return run?.completed ? [Number(run.seconds >= option.secondsLow && run.seconds <= option.secondsHigh)] : [];
  });
}

/** Trains without the removed runs, and gives the typical factor by which it misses them, less one. */
function errorOnRemoved(
  runs: readonly RecordedRun[],
  isRemoved: (run: RecordedRun) => boolean,
): Record<"plain" | "augmented" | "coverage", number> {
  const kept = runs.filter((run) => !isRemoved(run));
  const removed = runs.filter((run) => isRemoved(run) && run.completed);
  const predictor = new Predictor(kept);
  const missesWith = (augments: boolean): Array<{ miss: number; halfWidth: number }> =>
    [...new Set(removed.map(({ job }) => job))].flatMap((job) => {
      const targets = removed.filter((run) => run.job === job);
      const setups = distinctSetups(targets);
      const { logSeconds, halfWidths } = predictor.forecast(
        job,
        kept.filter((run) => run.job === job),
        setups,
        augments,
      );
      return targets.map((run) => {
        const at = setups.findIndex(({ type, count }) => type === run.type && count === run.count);
        return { miss: Math.abs(Math.log(run.seconds) - logSeconds[at]!), halfWidth: halfWidths[at]! };
      });
    });
  const [plain, augmented] = [missesWith(false), missesWith(true)];
  return {
    plain: Math.expm1(mean(plain.map(({ miss }) => miss))),
    augmented: Math.expm1(mean(augmented.map(({ miss }) => miss))),
    coverage: mean(augmented.map(({ miss, halfWidth }) => Number(miss <= halfWidth))),
  };
}

/** Removes each family of types in turn. The target is on the mean over families. */
export function recordAugmentation(
  record: Recorder,
  runs: readonly RecordedRun[],
  familyOf: (run: RecordedRun) => string,
): void {
  const errors = [...new Set(runs.map(familyOf))].map((family) => {
    const error = errorOnRemoved(runs, (run) => familyOf(run) === family);
    const plain = Number((100 * error.plain).toFixed(2));
    record({ name: `error on ${family}, without augmentation`, value: plain, unit: "%" });
    record({ name: `error on ${family}, with it`, value: 100 * error.augmented, unit: "%" });
    record({ name: `coverage on ${family}`, value: error.coverage, unit: "of runs" });
    return error.augmented / error.plain;
  });
  record({ name: "error with augmentation, mean", value: mean(errors), unit: "x that without", atMost: 1 });
}

export function recordHeldOutRows(record: Recorder, runs: readonly RecordedRun[]): void {
  const shuffled = new Random(1).shuffled(runs);
  const hits = [0, 1, 2, 3, 4].flatMap((fold) => {
    const heldOut = new Set(shuffled.filter((_, at) => at % 5 === fold));
    const kept = runs.filter((run) => !heldOut.has(run));
    const advisor = new Advisor(new Predictor(kept), kept);
    const candidates = advisor.candidates([]);
    return [...groupBy(heldOut, ({ job }) => job)].flatMap(([job, own]) => {
      const { options } = advisor.rank({ jobs: [job] }, candidates);
      return own.flatMap((run) => covered(options, [run]));
    });
  });
  record({ name: "coverage, a fifth of the rows held out", value: mean(hits), ...COVERAGE });
}

export function recordReplay(record: Recorder, name: string, ...replays: AdviceReplay[]): void {
  for (const [at, { strategy }] of replays[0]!.strategies.entries()) {
    const value = mean(replays.map(({ strategies }) => strategies[at]!.costRatio));
    if (strategy !== "optimum") record({ name: `${name}: ${strategy}`, value, unit: "x the optimum" });
  }
}

/** Runs the command itself, from start-up to its answer, and gives its CPU seconds. */
export function timeAdvice(record: Recorder, name: string, history: string, prices: string, job: string[]): number {
  const command = [
    process.execPath,
    packagePath("bin/fairwarp.js"),
    "advise",
    "--history",
    history,
    "--prices",
    prices,
  ];
  const script = 'TIMEFORMAT="%R %U %S"; { time "$@" >/dev/null 2>&1; } 2>&1';
  const times = execFileSync("bash", ["-c", script, "bash", ...command, "--job", ...job], {
    encoding: "utf8",
    env: { ...process.env, LC_ALL: "C" },
  });
  const [elapsed, user, system] = times.split(" ").map(Number);
  record({ name: `training and answering, ${name}`, value: elapsed!, unit: "s" });
  record({ name: `CPU time of all threads, ${name}`, value: user! + system!, unit: "s" });
  return user! + system!;
}
