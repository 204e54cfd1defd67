import { readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import {
  driftingCsv,
  historyCsv,
  PROGRAMS,
  RIVAL_TYPES,
  steadyCsv,
  trueSeconds,
  USED_TYPES,
} from "../../bench/support/made-up-cloud.js";
import { advise } from "../../src/advise/advice.js";
import { Factored } from "../../src/advise/learn/algebra.js";
import {
  boostedTrees,
  gaussianProcess,
  nearestNeighbours,
  scalingModel,
  Tuned,
} from "../../src/advise/learn/tuning.js";
import { modelInService } from "../../src/advise/model-file.js";
import { Predictor } from "../../src/advise/predict/predictor.js";
import { adviceReport } from "../../src/advise/present/advice-report.js";
import { adviceText } from "../../src/advise/present/advice-text.js";
import { replayReport } from "../../src/advise/present/replay-report.js";
import { queryOf } from "../../src/advise/query.js";
import { replay } from "../../src/advise/replay.js";
import { Random } from "../../src/model/random.js";
import { mean } from "../../src/model/statistics.js";
import { adviceFiles } from "./support.js";

const { file, historyOf, types } = adviceFiles();
const history = historyOf(steadyCsv(90, 1));
const predictor = new Predictor(history.runs);
const [solver, aligner] = PROGRAMS;

function ask(program, inputGb, request = {}, from = history) {
  const { jobs } = queryOf([`program=${program.name}`, `input_gb=${inputGb}`], from);
  return advise(predictor, from, types, { jobs, ...request }, 1e12);
}

function truthOf(program, inputGb, { instanceType, instanceCount }) {
  const type = [...USED_TYPES, ...RIVAL_TYPES].find(({ name }) => name === instanceType);
  const seconds = trueSeconds({ program, inputGb, type, count: instanceCount });
  return { seconds, costUsd: seconds === null ? Infinity : (seconds / 3600) * instanceCount * type.usdPerHour };
}

it("solves and inverts a positive definite matrix", () => {
  const matrix = [
    [2, -1, 0],
    [-1, 2, -1],
    [0, -1, 2],
  ];
  const factored = new Factored(3, (row, column) => matrix[row][column]);
  const near = (values) => values.map((value) => expect.closeTo(value, 12));
  expect([...factored.solve(Float64Array.of(0, 0, 4))]).toEqual(near([1, 2, 3]));
  expect([...factored.inverse()]).toEqual(near([0.75, 0.5, 1, 0.25, 0.5, 0.75]));
});

describe("tuning", () => {
  const random = new Random(1);
  const inputs = Array.from({ length: 90 }, () => Float64Array.of(random.between(-2, 2)));
  const candidates = [scalingModel(0.01), nearestNeighbours(4), gaussianProcess(1, 0.01), boostedTrees(2, 1)];
  const choose = (targets, groups = inputs.map((_, at) => String(at)), on = inputs) =>
    new Tuned(
      { inputs: on, targets, weights: on.map(() => 1), groups },
      { candidates, foldCount: 3, exampleLimit: 90, outOfFoldLimit: 90 },
    ).choice;

  it.each([
    ["scaling-model", (x) => 3 * x],
    ["gaussian-process", (x) => Math.sin(1.5 * x)],
  ])("chooses the %s where it suits", (algorithm, shape) => {
    expect(choose(inputs.map(([x]) => shape(x)))).toMatchObject({ algorithm, error: expect.closeTo(0, 1) });
  });

  it("is not fooled by repeats of one job", () => {
    const noise = inputs.map(() => random.normal());
    const jobOf = (at) => Math.floor(at / 3);
    const each = (value) => inputs.map((_, at) => value(jobOf(at)));
    expect(
      choose(
        each((job) => noise[job]),
        each(String),
        each((job) => inputs[job]),
      ).error,
    ).toBeGreaterThan(0.6);
  });
});

describe("advice", () => {
  it.each(PROGRAMS)("is near the truth for $name at a size never run", (program) => {
    const { options, best } = ask(program, 30);
    const tried = options
      .filter(({ basis }) => basis === "history")
      .map((option) => ({ option, ...truthOf(program, 30, option) }));
    const misses = tried.flatMap(({ option, seconds }) =>
      seconds ? Math.abs(Math.log(option.seconds / seconds)) : [],
    );
    expect(tried).toHaveLength(18);
    expect(mean(misses)).toBeLessThan(0.25);
    expect(truthOf(program, 30, best).costUsd / Math.min(...tried.map(({ costUsd }) => costUsd))).toBeLessThan(1.3);
  });

  it("marks untried types, widens their intervals, and ranks them last unless exploring", () => {
    const { options } = ask(solver, 20);
    const widthsOf = (augmented) =>
      options
        .filter((option) => option.augmented === augmented)
        .map((option) => option.secondsHigh / option.secondsLow);
    expect(options.filter(({ augmented }) => augmented).map(({ provider }) => provider)).toEqual(
      Array(6).fill("also-made-up"),
    );
    expect(Math.min(...widthsOf(true))).toBeGreaterThan(Math.max(...widthsOf(false)));
    expect(options.findIndex(({ augmented }) => augmented)).toBe(18);
    expect(ask(solver, 20, { explores: true }).options.findIndex(({ augmented }) => augmented)).toBeLessThan(5);
    expect(ask(solver, 20, { augments: false }).options).toHaveLength(18);
  });

  it("sees that too little memory fails", () => {
    const { options } = ask(aligner, 40);
    const riskWhere = (fails) =>
      mean(
        options
          .filter((option) => !truthOf(aligner, 40, option).seconds === fails)
          .map(({ failureRisk }) => failureRisk),
      );
    expect(riskWhere(true)).toBeGreaterThan(0.5);
    expect(riskWhere(false)).toBeLessThan(0.2);
  });

  it("keeps to a deadline or a budget, or says that nothing can", () => {
    const { best: cheapest } = ask(solver, 20);
    expect(ask(solver, 20, { deadlineSeconds: cheapest.seconds / 2 }).best.seconds).toBeLessThan(cheapest.seconds / 2);
    const { best: fastest } = ask(solver, 20, { budgetUsd: 2 * cheapest.costUsd });
    expect(fastest.costUsd).toBeLessThan(2 * cheapest.costUsd);
    expect(fastest.seconds).toBeLessThan(cheapest.seconds / 2);
    expect(ask(solver, 20, { deadlineSeconds: 1 })).toMatchObject({
      best: null,
      warnings: [expect.stringMatching(/deadline/)],
    });
  });

  it("learns a new program from the trials that it picks", () => {
    const program = { ...aligner, name: "<b>new</b>", coreSecondsPerGb: 9000, memoryGibPerGb: 1 };
    const trials = [];
    let advice = ask(program, 20);
    expect(advice.warnings.join()).toMatch(/thin/);
    expect(adviceReport(advice, {}, program.name, 5)).not.toContain(program.name);
    while (trials.length < 2) {
      const { instanceType, instanceCount: count } = advice.nextTrial;
      trials.push({ program, inputGb: 20, type: USED_TYPES.find(({ name }) => name === instanceType), count });
      advice = ask(
        program,
        20,
        {},
        historyOf(steadyCsv(90, 1) + historyCsv(trials, new Random(1)).replace(/.*\n/, "")),
      );
    }
    expect(new Set(trials.map(({ type, count }) => type.name + count)).size).toBe(2);
    expect(Math.abs(Math.log(advice.best.seconds / truthOf(program, 20, advice.best).seconds))).toBeLessThan(0.25);
    expect(adviceText(advice, {}, 2)).toMatch(/^OPTION.*\n[\s\S]*more: see[\s\S]*Next trial/);
  });

  it("warns of an old history", () => {
    expect(ask(solver, 20, {}, { ...history, newestMs: 1e12 - 200 * 864e5 }).warnings).toEqual([
      expect.stringMatching(/stale.*200 days/),
    ]);
  });
});

describe("continuous learning", () => {
  const { runs } = historyOf(driftingCsv(1));

  const slowed = (some, factorOf) => some.map((run, at) => ({ ...run, seconds: run.seconds * factorOf(run, at) }));
  const [old, next] = [runs.slice(0, 30), runs.slice(30, 70)];

  it("stores a model, rebuilds it exactly, promotes after drift and retrains after an edit", () => {
    const path = file("model.json");
    const forecastOf = (model) => model.predictor().forecast(runs[0].job, [], runs.slice(0, 5)).logSeconds;
    const first = modelInService(path, old, 0);
    const again = modelInService(path, [...old, next[0]], 1);
    expect(again.status).toMatchObject({
      version: 1,
      outcome: "current",
      newerRuns: 1,
      trainedAt: first.status.trainedAt,
    });
    expect(forecastOf(again)).toEqual(forecastOf(first));

    const renamed = next.map((run, at) => ({
      ...run,
      job: new Map(run.job).set("input_gb", String(21 + at / 9)),
      jobKey: `new ${at}`,
    }));
    const { status } = modelInService(path, [...old, ...slowed(renamed.slice(0, 10), () => 10)], 2);
    expect(status).toMatchObject({ version: 2, outcome: "promoted", cause: "drift" });
    expect(status.challengerError).toBeLessThan(status.championError);
    expect(JSON.parse(readFileSync(path, "utf8"))).toMatchObject({ advisorModelFormat: 1, version: 2 });
    expect(modelInService(path, old.slice(0, 10), 3).warnings[0]).toMatch(/edited/);
  });

  it("keeps the model in service when what arrived would mislead", () => {
    const path = file("kept.json");
    modelInService(path, old, 0);
    const sound = next.filter(({ completed }) => completed).slice(0, 8);
    const spoilt = slowed(sound.slice(0, 4), () => 50).map((run) => ({
      ...run,
      job: new Map(run.job).set("input_gb", "21"),
      jobKey: "spoilt",
    }));
    const ofNewSize = sound
      .slice(4)
      .map((run) => ({ ...run, job: new Map(run.job).set("input_gb", "20.5"), jobKey: `new ${run.jobKey}` }));
    expect(modelInService(path, [...old, ...spoilt, ...ofNewSize], 1).status).toMatchObject({
      version: 1,
      outcome: "kept",
    });
  });

  it.each([
    ['{"advisorModelFormat": 2}', /another version/],
    ['{"name": "precious"}', /not an advisor model/],
  ])("leaves %s alone", (text, message) => {
    expect(() => modelInService(file("other.json", text), runs, 0)).toThrow(message);
    expect(readFileSync(file("other.json"), "utf8")).toBe(text);
  });

  it("beats a stale model on a drifting workload", () => {
    const result = replay(runs.slice(90, 240), { warmUp: 0.2, maxDecisions: 3 });
    const ratios = Object.fromEntries(result.strategies.map(({ strategy, costRatio }) => [strategy, costRatio]));
    expect(ratios.optimum).toBe(1);
    expect(ratios.advisor).toBeLessThan(0.8 * ratios.advisorWithoutRetraining);
    expect(replayReport(result, "runs.csv")).toContain("<svg");
  });
});

it("covers about 80% of further runs on setups that a job has often run on", () => {
  const { runs } = historyOf(steadyCsv(700, 2));
  const [kept, later] = [runs.slice(0, 550), runs.slice(550).filter(({ completed }) => completed)];
  const trained = new Predictor(kept);
  const hits = later.map((run) => {
    const { logSeconds, halfWidths } = trained.forecast(
      run.job,
      kept.filter(({ jobKey }) => jobKey === run.jobKey),
      [run],
    );
    return Number(Math.abs(Math.log(run.seconds) - logSeconds[0]) <= halfWidths[0]);
  });
  expect(mean(hits)).toBeGreaterThan(0.7);
  expect(mean(hits)).toBeLessThan(0.9);
});
