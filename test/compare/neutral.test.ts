import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { convergenceOf } from "../../src/allocate/convergence.js";
import { SubgradientAllocator } from "../../src/allocate/subgradient.js";
import { simulateComparison } from "../../src/compare/comparison.js";
import { neutralFigures } from "../../src/compare/neutral.js";
import { frontierPlot, tradeOffPlot } from "../../src/compare/output/frontier-plot.js";
import { surveyHtml, surveyOutcomeOf, surveyText } from "../../src/compare/output/survey.js";
import { paperMix, randomMix } from "../../src/compare/random-mix.js";
import { epochsOf } from "../../src/compare/scenario.js";
import { loadScenario, scenarioFrom } from "../../src/compare/scenario-file.js";
import { surveyMixes } from "../../src/compare/survey.js";
import { Trace } from "../../src/compare/trace.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS } from "../../src/control/policies.js";
import { formatPercent } from "../../src/model/units.js";
import { formatInterval, meanInterval } from "../../src/report/interval.js";
import { expectNear } from "../support/near.js";

const settingsOf = (names) => ({
  policies: names.map((name) => () => createPolicy(name)),
  options: DEFAULT_POLICY_OPTIONS,
  seed: 1,
});
const compare = async (scenario, ...names) =>
  (await simulateComparison({ ...settingsOf(names), scenario, repeats: 1 })).policies;
const scenarioOf = (...workloads) => scenarioFrom("test", { host: { cores: 1, gpus: 1 }, duration: 20, workloads });

describe("neutral measures", () => {
  const figures = (scenario, rates) => neutralFigures(scenario, epochsOf(scenario)[0], rates);
  const [a, b] = ["a", "b"].map((name) => ({ name, gpu: "10ms" }));

  test("an uneven split breaks sharing incentive and causes envy, unless weights call for it", () => {
    expect(figures(scenarioOf(a, b), [75, 25])).toEqual({
      throughput: 1,
      worstSlowdown: 4,
      sharingIncentive: 0.5,
      envy: 0.5,
    });
    expect(figures(scenarioOf({ ...a, weight: 3 }, b), [75, 25])).toMatchObject({ sharingIncentive: 1, envy: 0 });
  });

  test("nobody envies what they cannot use, or have no need of", () => {
    expect(figures(scenarioOf(a, { name: "b", cpu: "10ms" }), [100, 30])).toMatchObject({
      sharingIncentive: 0.5,
      envy: 0,
    });
    expect(figures(scenarioOf(a, { ...b, maxRate: 10 }), [90, 10])).toMatchObject({ sharingIncentive: 1, envy: 0 });
  });

  test("a user's workloads count together", () => {
    const scenario = scenarioOf({ ...a, user: "u" }, { ...b, user: "u" }, { ...a, name: "c" });
    expect(figures(scenario, [25, 25, 50])).toMatchObject({ sharingIncentive: 1, envy: 0 });
  });

  test("the tail is of frames, and a stall counts against the frame that ends it", () => {
    const tailOf = (counts) => {
      const trace = new Trace(1);
      let units = 0;
      for (const [at, count] of counts.entries()) {
        units += count;
        trace.record(at + 1, () => ({ units, cpuSeconds: 0, gpuSeconds: 0, spinSeconds: 0 }));
      }
      return trace.unitSecondsAt(0, 0.99, 0, counts.length);
    };
    expect([tailOf([100, 100, 1]), tailOf([100, 100, 10]), tailOf([100, 0, 10])]).toEqual([0.01, 0.1, 0.2]);
  });

  test("work that finishes leaves its room to the rest", async () => {
    const [none] = await compare(scenarioOf({ ...a, processes: 3 }, b), "none");
    expectNear(none.meanCompletionSeconds, (5 / 0.75 + 10) / 2, 0.02);
    expectNear(none.lastCompletionSeconds, 10, 0.02);
    expect(none.frameSecondsP99).toBeNaN();
  });
});

describe("vGASA keeps a promise that fits", () => {
  const path = fileURLToPath(new URL("../fixtures/files/game-beside-hog.yaml", import.meta.url));

  test.each(["vgasa-sa", "vgasa-fsa", "vgasa-esa"])("%s, for a game beside a hog", async (name) => {
    const [{ workloads, targetsMet }] = await compare(loadScenario(path), name);
    expect(targetsMet).toBe(1);
    expectNear(workloads[0].rate, 60, 0.03);
    expectNear(workloads[1].rate, 40, 0.05);
  });

  test("ESA does not hold a game to a trainer's rate of steps", async () => {
    const scenario = scenarioOf({ name: "game", gpu: "5ms", targetRate: 60 }, { name: "trainer", gpu: "280ms" });
    const [{ workloads }] = await compare(scenario, "vgasa-esa");
    expect(workloads[0].rate).toBeGreaterThan(60);
  });
});

describe("the plain subgradient iteration", () => {
  const pair = {
    resources: { cpu: 9, memory: 18 },
    workloads: [
      { name: "a", demand: { cpu: 1, memory: 4 } },
      { name: "b", demand: { cpu: 3, memory: 1 } },
    ],
    beta: 1,
  };

  test("is feasible at every step, and reaches the worked example's answer", () => {
    const allocator = new SubgradientAllocator();
    const steps = Array.from({ length: 200 }, () => allocator.step(pair).map(({ rate }) => rate));
    for (const [a, b] of steps) expect(Math.max((a + 3 * b) / 9, (4 * a + b) / 18)).toBeLessThan(1 + 1e-9);
    expect(steps.at(-1)).toEqual([expect.closeTo(45 / 11, 4), expect.closeTo(18 / 11, 4)]);
  });

  test("takes more steps than Newton's method", () => {
    const { newton, subgradient } = convergenceOf(pair);
    expect(newton.at(-1)).toBe(0);
    expect(subgradient[newton.length - 1]).toBeGreaterThan(1e-4);
    expect(subgradient.at(-1)).toBeLessThan(subgradient[0] / 10);
  });

  test("follows arrivals and phases as a policy", async () => {
    const [plain] = await compare(loadScenario("lab-day"), "fea-subgradient");
    expect(plain.fractionOfOptimum).toBeGreaterThan(0.97);
  });
});

describe("many mixes", () => {
  test("have equal weights unless asked, and the paper's grow by one workload at a time", () => {
    const weightsOf = (isWeighted) => new Set(randomMix(1, 20, isWeighted).workloads.map(({ terms }) => terms.weight));
    expect([weightsOf(false), weightsOf(true)]).toEqual([new Set([1]), new Set([1, 2])]);
    expect(paperMix(3, 4).workloads.slice(0, 4)).toEqual(paperMix(3, 2).workloads);
  });

  test("are paired for FEA's gain in raw FDS, and their plots say that they are simulated", async () => {
    const mixes = await surveyMixes(settingsOf(["fea", "none"]), 2, (seed) => ({
      ...paperMix(seed, 2),
      durationSeconds: 6,
    }));
    const outcome = surveyOutcomeOf(mixes, { experiment: "paper", weighted: false, ...DEFAULT_POLICY_OPTIONS });
    const gains = mixes.map(({ policies: [fea, none] }) => 1 - fea.fds / none.fds);
    expect(outcome.policies[1].feaFdsGain).toBeCloseTo((gains[0] + gains[1]) / 2, 12);
    expect(surveyText(outcome)).toMatch(/Throughput[\s\S]*own objective[\s\S]*Raw FDS/);
    const saved = [...surveyHtml(outcome).matchAll(/base64,([^"]+)/g)].map(([, data]) => atob(data));
    expect(saved.map((svg) => svg.includes(">Simulated<"))).toEqual([true, true, true, true]);
  });
});

test("a margin is shown only where it does not mislead", () => {
  const shown = (...values) => formatInterval(meanInterval(values), formatPercent, { min: 0, max: 1 });
  expect([shown(0, 0, 1), shown(0.5, 0.51, 0.52), shown(0.5, 0.5)]).toEqual(["33% (0% to 100%)", "51% ± 2%", "50%"]);
});

test("settings and policies that coincide share a mark on the frontier", () => {
  const frontier = [0, 1].flatMap((efficiency) =>
    [1, 2, 4].map((beta) => ({ beta, efficiency, totalShare: beta > 1 ? 1.2 : 1.6, jain: beta > 1 ? 0.9 : 0.7 })),
  );
  const svg = frontierPlot(
    frontier,
    ["drf", "none"].map((policy) => ({ policy, totalShare: 1, jain: 1 })),
  );
  for (const label of ["β 2 to 4", "fea, efficiency 0, 1", "drf, none"]) expect(svg).toContain(`>${label}<`);
});

test("policies with the same throughput and slowdown share a mark, and are all named", () => {
  const at = (policy, throughput, worstSlowdown) => ({ policy, throughput, worstSlowdown });
  const svg = tradeOffPlot([at("fea", 1.7, 1.5), at("vgasa-sa", 1.24, 2.8), at("none", 1.24, 2.8)]);
  expect(svg).toContain(">vgasa-sa, none<");
  expect(svg).toContain(">fea<");
});
