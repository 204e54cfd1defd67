import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { quirkyRuns } from "../../bench/support/odd-cloud.js";
import { advise } from "../../src/advise/advice.js";
import { expectedBest, neighboursChoices } from "../../src/advise/baselines.js";
import { readHistory } from "../../src/advise/history.js";
import { modelInService } from "../../src/advise/model-file.js";
import { tryNewJobs } from "../../src/advise/new-jobs.js";
import { recordOf } from "../../src/advise/predict/observations.js";
import { Predictor } from "../../src/advise/predict/predictor.js";
import { costAgainstTime } from "../../src/advise/present/advice-report.js";
import { readPrices } from "../../src/advise/prices.js";

const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
const prices = readPrices(fixture("files/prices.csv"));
const [type] = prices.types.values();
const runOf = (size, count, seconds) => {
  const job = new Map([["size", String(size)]]);
  return { job, jobKey: JSON.stringify([String(size)]), type, count, seconds, completed: true };
};

it("does not take one noisy setup for a change in the job", () => {
  const history = readHistory(fixture("files/false-drift.csv"), prices);
  const advice = advise(new Predictor(history.runs), history, [type], { jobs: [history.runs[0].job] }, 0);
  const on = (count) => advice.options.find(({ instanceCount }) => instanceCount === count);
  const widthOn = (count) => on(count).secondsHigh / on(count).secondsLow;
  expect(on(2).seconds).toBeGreaterThan(192);
  expect(on(2).seconds).toBeLessThan(198);
  expect(advice.best).toMatchObject({ instanceCount: 4, seconds: expect.closeTo(96, 0) });
  expect(advice.warnings.join()).not.toMatch(/drift/);
  expect(widthOn(2)).toBeLessThan(1.15);
  expect(widthOn(6)).toBeGreaterThan(1.4);
  expect(costAgainstTime(advice, {})).toContain("Best: 4 × a");
});

it("sees a change that shows on several setups, but not noise in a file that is sorted by setup", () => {
  const changeIn = (...runs) =>
    recordOf(
      runs.map(([count, seconds]) => runOf(1, count, seconds)),
      Math.log(1.2),
    ).change;
  expect(changeIn([2, 100], [4, 50], [2, 200], [4, 100], [2, 200])).toBeCloseTo(2);
  expect(changeIn([2, 100], [2, 200], [2, 200], [4, 50], [4, 100], [4, 100])).toBeNull();
});

it("keeps a model of format 1 in service", () => {
  const { runs } = readHistory(fixture("files/setup-column.csv"), prices);
  const { status, predictor } = modelInService(fixture("advisor-model-format-1.json"), runs, 0);
  expect(status).toMatchObject({ version: 1, outcome: "current" });
  expect(Math.exp(predictor().forecast(runs[0].job, runs.slice(0, 4), [runs[0]]).logSeconds[0])).toBeCloseTo(220, -1);
});

it("works out the baselines", () => {
  const runs = [runOf(1, 2, 100), runOf(1, 4, 60), runOf(100, 2, 900), runOf(100, 4, 300)];
  const offered = new Set(["2 × a", "4 × a"]);
  expect(neighboursChoices(runs, runOf(80, 1, 1).job, offered)).toEqual([["4 × a", "2 × a"]]);
  expect(neighboursChoices(runs, runOf(10, 1, 1).job, offered)).toHaveLength(2);
  expect([1, 2, 3].map((count) => expectedBest([1, 2, 6], count))).toEqual([3, expect.closeTo(4 / 3), 1]);
});

it("follows a job's neighbours where the law cannot, and charges every strategy for its trials", () => {
  const runs = quirkyRuns(3).filter(({ job, type: { vcpus } }) => vcpus === 4 && job.get("program") < "d");
  const { strategies, coverage } = tryNewJobs(runs, { trials: 2, reruns: 2, maxJobs: 4, maxFolds: 2 });
  const [advisor, neighbour, random] = strategies;
  expect(advisor.firstChoiceRatio).toBeLessThan(neighbour.firstChoiceRatio + 0.05);
  expect(random.totalRatio).toBeCloseTo((random.firstChoiceRatio + random.choiceRatio) / 2);
  expect(advisor.totalRatio).toBeGreaterThan(advisor.choiceRatio);
  expect(coverage).toBeGreaterThan(0.6);
});
