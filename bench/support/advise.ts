import { type Advice, advise } from "../../src/advise/advice.js";
import type { Option } from "../../src/advise/options.js";
import { Predictor } from "../../src/advise/predict/predictor.js";
import { distinctSetups, type History, type JobDescription, type Run } from "../../src/advise/runs.js";
import { mean } from "../../src/model/statistics.js";

/** Trains from nothing and answers, as the command does, offering the types that these runs used. */
export function adviceFrom(history: History, runs: Run[], job: JobDescription): Advice {
  const types = [...new Set(runs.map(({ type }) => type))];
  return advise(new Predictor(runs), { ...history, runs }, types, { jobs: [job] }, 0);
}

export function runOn(runs: readonly Run[], option: Option): Run | undefined {
  return runs.find(({ type, count }) => type.name === option.instanceType && count === option.instanceCount);
}

/** For each completed run, whether its option's interval holds it. */
export function covered(options: readonly Option[], runs: readonly Run[]): number[] {
  return options.flatMap((option) => {
    const run = runOn(runs, option);
    return run?.completed ? [Number(run.seconds >= option.secondsLow && run.seconds <= option.secondsHigh)] : [];
  });
}

/** Trains without the removed runs, and gives the typical factor by which it misses them, less one. */
export function errorOnRemoved(
  runs: readonly Run[],
  isRemoved: (run: Run) => boolean,
): Record<"plain" | "augmented" | "coverage", number> {
  const kept = runs.filter((run) => !isRemoved(run));
  const removed = runs.filter((run) => isRemoved(run) && run.completed);
  const predictor = new Predictor(kept);
  const missesWith = (augments: boolean): Array<{ miss: number; reach: number }> =>
    [...new Set(removed.map(({ job }) => job))].flatMap((job) => {
      const targets = removed.filter((run) => run.job === job);
      const setups = distinctSetups(targets);
      const { logSeconds, reaches } = predictor.forecast(
        job,
        kept.filter((run) => run.job === job),
        setups,
        augments,
      );
      return targets.map((run) => {
        const at = setups.findIndex(({ type, count }) => type === run.type && count === run.count);
        return { miss: Math.abs(Math.log(run.seconds) - logSeconds[at]!), reach: reaches[at]! };
      });
    });
  const [plain, augmented] = [missesWith(false), missesWith(true)];
  return {
    plain: Math.expm1(mean(plain.map(({ miss }) => miss))),
    augmented: Math.expm1(mean(augmented.map(({ miss }) => miss))),
    coverage: mean(augmented.map(({ miss, reach }) => Number(miss <= reach))),
  };
}
