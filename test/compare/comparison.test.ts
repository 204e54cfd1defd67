import { describe, expect, test } from "vitest";
import { runComparison, type ScenarioRunner } from "../../src/compare/comparison.js";
import { gridOf, traceFrontier } from "../../src/compare/frontier.js";
import { csvOf } from "../../src/compare/output/csv.js";
import { htmlOf } from "../../src/compare/output/html.js";
import { jsonOf } from "../../src/compare/output/outcome.js";
import { randomMix } from "../../src/compare/random-mix.js";
import type { Scenario } from "../../src/compare/scenario.js";
import { loadScenario, scenarioFrom } from "../../src/compare/scenario-file.js";
import { settlingSeconds } from "../../src/compare/settling.js";
import { simulate } from "../../src/compare/simulate.js";
import { summarize, surveyMixes } from "../../src/compare/survey.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS, POLICY_NAMES, type PolicyName } from "../../src/control/policies.js";
import { expectNear } from "../support/near.js";

const runnerOf =
  (scenario: Scenario): ScenarioRunner =>
  (policy, seed) =>
    simulate(scenario, policy, seed);

async function compare(scenario: Scenario, names: readonly PolicyName[], seed = 1, repeats = 1) {
  const policies = names.map((name) => () => createPolicy(name));
  const experiment = { scenario, policies, options: DEFAULT_POLICY_OPTIONS, seed, repeats };
  const comparison = await runComparison(experiment, runnerOf(scenario));
  return { ...comparison, outcome: { experiment, comparison, prediction: null, frontier: null, notes: [] } };
}

describe("the shipped scenarios", () => {
  // The scores are those of the model's steady states, worked out apart from this code. ESA paces only games.
  test.each([
    ["three-games", 0.3234, 0.3333, 0.1847],
    ["games-and-compute", 0.371, 0.2954, 0.1903],
    ["starved-trainer", 0.8148, 0.5079, 0.5079],
    ["sweep-against-one", 0.2155, 0.0964, 0.0964],
  ])("%s", async (name, best, uncontrolled, equalFrames) => {
    const { optimum, policies } = await compare(loadScenario(name), ["fea", "none", "vgasa-esa"]);
    const [fea, none, esa] = policies;
    expectNear(optimum.score, best, 0.001);
    expectNear(none!.score, uncontrolled, 0.002);
    expectNear(esa!.score, equalFrames, 0.05);
    expect(fea!.fractionOfOptimum).toBeGreaterThan(0.98);
    expect(fea!.targetsMet).toBe(1);
    for (const [at, { rate }] of optimum.workloads.entries()) expectNear(fea!.workloads[at]!.rate, rate, 0.05);
    expect(none!.feaGain).toBeCloseTo(fea!.score / none!.score - 1, 12);
  });

  test("no control misses one target in three-games", async () => {
    const [none] = (await compare(loadScenario("three-games"), ["none"])).policies;
    expect(none).toMatchObject({ targetsMet: 2 / 3, jain: expect.closeTo(1, 4), fds: expect.closeTo(-3, 2) });
  });

  test("FEA follows users, two GPUs, arrivals and phases", async () => {
    const [fea] = (await compare(loadScenario("lab-day"), ["fea"])).policies;
    expect(fea!.fractionOfOptimum).toBeGreaterThan(0.98);
    expect(fea!.settlingSeconds).toBeLessThanOrEqual(2);
  });
});

describe("experiments", () => {
  test("a seed replays a run, and another seed does not", async () => {
    const run = async (seed: number) =>
      JSON.stringify(jsonOf((await compare({ ...randomMix(7), durationSeconds: 8 }, POLICY_NAMES, seed, 2)).outcome));
    const first = await run(1);
    expect(await run(1)).toBe(first);
    expect(JSON.parse(await run(2)).policies).not.toEqual(JSON.parse(first).policies);
  });

  test("FEA is near the best on random mixes", async () => {
    const settings = { policies: [() => createPolicy("fea")], options: DEFAULT_POLICY_OPTIONS, seed: 5000 };
    const [fea] = summarize(await surveyMixes(settings, 25, (seed) => ({ ...randomMix(seed), durationSeconds: 16 })));
    expect(fea!.medianFractionOfOptimum).toBeGreaterThan(0.98);
    expect(fea!.worstFractionOfOptimum).toBeGreaterThan(0.9);
  });

  test("along the frontier, fairness is bought with total share", async () => {
    const { outcome } = await compare({ ...loadScenario("games-and-compute"), durationSeconds: 20 }, ["fea"]);
    const { experiment } = outcome;
    const [low, high] = await traceFrontier(experiment, gridOf([0.25, 16], [0]), runnerOf(experiment.scenario));
    expect(high!.jain).toBeGreaterThanOrEqual(low!.jain);
    expect(high!.totalShare).toBeLessThanOrEqual(low!.totalShare);
  });

  test("settling is the time until shares hold, or the whole epoch", () => {
    const epoch = { startSeconds: 10, endSeconds: 30, running: [0] };
    expect(settlingSeconds(epoch, (_, from) => (from < 13 ? 0.2 : 0.5))).toBe(3);
    expect(settlingSeconds(epoch, (_, from) => 0.5 + 0.3 * Math.sin(3 * from))).toBe(20);
  });

  test("a workload's name stays text in the report and the CSV", async () => {
    const workloads = ["<script>alert(1)</script>", '=1+1,"x"'].map((name) => ({ name, cpu: "10ms" }));
    const { outcome } = await compare(scenarioFrom("<em>", { host: { cores: 1 }, duration: 4, workloads }), ["fea"]);
    expect(htmlOf(outcome)).not.toMatch(/<script>alert|<em>/);
    expect(htmlOf(outcome)).toContain("&lt;script&gt;alert");
    expect(csvOf(outcome)).toContain('"rate.=1+1,""x"""');
  });
});
