import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { DrfAllocator } from "../../src/allocate/drf.js";
import { FeaAllocator } from "../../src/allocate/fea.js";
import { fds, jainIndex, score } from "../../src/allocate/measures.js";
import type { Problem, Workload } from "../../src/allocate/problem.js";
import { Random } from "../../src/model/random.js";
import { randomProblem, ratesOf } from "./problems.js";

type Case = { name: string; problem: Problem; expected: { score: number; rates: Record<string, number> } };

const cases: Case[] = JSON.parse(readFileSync(new URL("../fixtures/allocation.json", import.meta.url), "utf8"));
const near = (values: number[], digits = 7) => values.map((value) => expect.closeTo(value, digits));
const PAIR: Problem = {
  resources: { cpu: 9, memory: 18 },
  workloads: [
    { name: "a", demand: { cpu: 1, memory: 4 } },
    { name: "b", demand: { cpu: 3, memory: 1 } },
  ],
};

function machine(...workloads: Partial<Workload>[]): Problem {
  return {
    resources: { cpu: 1, gpu0: 1 },
    workloads: workloads.map((workload, index) => ({ name: `w${index}`, demand: { cpu: 1 }, ...workload })),
  };
}

test.each(cases)("the certified case $name", ({ problem, expected }) => {
  const allocation = new FeaAllocator().solve(problem);
  expect(allocation.score / expected.score).toBeCloseTo(1, 6);
  expect(allocation.gap).toBeLessThan(1e-6);
  expect(
    score(
      problem,
      problem.workloads.map(({ name }) => expected.rates[name]!),
    ) / expected.score,
  ).toBeCloseTo(1, 5);
});

test("the worked example", () => {
  expect(ratesOf(new DrfAllocator().solve(PAIR))).toEqual(near([3, 2]));
  expect(ratesOf(new FeaAllocator().solve({ ...PAIR, beta: 1 }))).toEqual(near([45 / 11, 18 / 11]));
});

describe.each([FeaAllocator, DrfAllocator])("%o", (Allocator) => {
  const rates = (problem: Problem) => ratesOf(new Allocator().solve(problem));

  test("passes what a small job leaves to its user's other jobs", () => {
    const problem = machine({ group: "a", maxRate: 0.05 }, { group: "a" }, { group: "b" });
    expect(rates(problem)).toEqual(near([0.05, 0.45, 0.5]));
    expect(rates({ ...problem, efficiency: 3 })).toEqual(near([0.05, 0.45, 0.5]));
    expect(rates({ ...problem, groups: { b: 3 } })).toEqual(near([0.05, 0.2, 0.75]));
  });

  test("charges a floor to its user, and keeps that user's other jobs alive", () => {
    expect(rates(machine({ group: "a", minRate: 0.4 }, { group: "a" }, { group: "b" }))).toEqual(near([0.4, 0.1, 0.5]));
    const overspent = rates(machine({ group: "a", minRate: 0.6 }, { group: "a" }, { group: "b" }));
    expect(overspent).toEqual(near([0.6, 0.0002, 0.3998], 5));
  });

  test("leaves out workloads that take nothing, may not run or lack a resource", () => {
    const problem = machine(
      {},
      { demand: {} },
      { demand: { cpu: 0 }, maxRate: 7 },
      { maxRate: 0 },
      { demand: { gpu0: 1 } },
    );
    expect(rates({ ...problem, resources: { cpu: 1, gpu0: 0 } })).toEqual(near([1, 0, 7, 0, 0]));
    expect(rates(machine())).toEqual([]);
  });

  test("meets floors that fill a resource exactly", () => {
    const problem = machine({ minRate: 0.7 }, { minRate: 0.3 }, {}, { demand: { gpu0: 1 } });
    for (const efficiency of [0, 1]) expect(rates({ ...problem, efficiency })).toEqual(near([0.7, 0.3, 0, 1]));
  });

  test("refuses floors that do not fit, or scales down those on the crowded resource", () => {
    const problem = machine(
      { minRate: 0.9 },
      { minRate: 0.6 },
      {},
      { demand: { gpu0: 1 }, minRate: 0.9 },
      { demand: { gpu0: 1 } },
    );
    expect(() => rates(problem)).toThrow(/150% of "cpu"/);
    const scaled = new Allocator({ scaleFloorsTo: 0.9 }).solve(problem);
    expect(scaled.floorScale).toBeCloseTo(0.6);
    expect(ratesOf(scaled)).toEqual(near([0.54, 0.36, 0.1, 0.9, 0.1]));
  });

  test("does not let one absurd floor wipe out the others", () => {
    const scaled = new Allocator({ scaleFloorsTo: 1 }).solve(machine({ minRate: 1e9 }, { minRate: 0.25 }));
    expect(ratesOf(scaled)).toEqual(near([0.8, 0.2]));
  });
});

describe("FEA", () => {
  test("prices a resource again after it has lain idle for an hour", () => {
    const allocator = new FeaAllocator();
    const barelyUsed = { demand: { cpu: 1, gpu0: 0.001 } };
    for (let period = 0; period < 4 * 3600; period++) allocator.solve(machine({}, barelyUsed));
    const busy = machine(
      {},
      barelyUsed,
      { demand: { cpu: 0.1, gpu0: 1 } },
      { demand: { cpu: 0.01, gpu0: 1 }, weight: 3 },
    );
    const warm = allocator.solve(busy);
    expect(ratesOf(warm)).toEqual(near(ratesOf(new FeaAllocator().solve(busy))));
    expect(warm.prices.gpu0).toBeGreaterThan(0.5);
    expect(warm.iterations).toBeLessThan(15);
  });

  test("carries prices over by name as resources come and go", () => {
    const allocator = new FeaAllocator();
    expect(allocator.solve(PAIR).iterations).toBeGreaterThan(1);
    expect(allocator.solve({ ...PAIR, resources: { gpu0: 1, memory: 18, cpu: 9 } }).iterations).toBe(1);
  });

  test("settles the shares even when a tiny job swamps the score", () => {
    const problem = machine({ maxRate: 1e-6 }, { demand: { cpu: 1, gpu0: 0.1 } }, { weight: 3 });
    expect(ratesOf(new FeaAllocator().solve({ ...problem, beta: 10 }))).toEqual(near([1e-6, 0.25, 0.75], 5));
  });

  test("does not count a job against its user on a resource that can satisfy everyone", () => {
    const problem = machine({ group: "a", demand: { gpu0: 1 }, maxRate: 1 }, { group: "a" }, { group: "b" });
    expect(ratesOf(new FeaAllocator().solve(problem))).toEqual(near([1, 0.5, 0.5]));
  });

  test.each([
    ["a tiny beta", 1303, 0.001, false],
    ["a huge beta with groups", 470, 1000, true],
    ["group weights that keep prices circling", 1532, 0.05, true],
  ])("recovers when the first attempt fails on %s", (_name, seed, beta, groups) => {
    const { gap, iterations } = new FeaAllocator().solve(randomProblem(new Random(seed), { betas: [beta], groups }));
    expect(iterations).toBeGreaterThan(100);
    expect(gap).toBeLessThan(1e-6);
  });

  test("gives the members of a satisfied group exactly their ceilings", () => {
    const problem = randomProblem(new Random(1764876546), { betas: [1], groups: true });
    const workloads = problem.workloads.map((workload) => ({ ...workload, minRate: 0 }));
    const rates = ratesOf(new FeaAllocator().solve({ ...problem, workloads }));
    const shortfalls = workloads.map(({ maxRate = Infinity }, j) => 1 - rates[j]! / maxRate);
    expect(shortfalls.filter((shortfall) => shortfall !== 0 && shortfall < 1e-6)).toEqual([]);
  });

  test("scores 0 when nobody competes, or floors shut someone out", () => {
    expect(new FeaAllocator().solve(machine())).toMatchObject({ score: 0, gap: 0 });
    const shutOut = new FeaAllocator().solve(machine({ minRate: 1 }, {}));
    expect(shutOut).toMatchObject({ score: 0, gap: 0, prices: { cpu: 0, gpu0: 0 } });
  });
});

describe("measures", () => {
  test("FDS orders allocations as the score does", () => {
    const random = new Random(1);
    const weights = [1, 2, 5];
    for (const [beta, efficiency] of [
      [2, 0],
      [0.5, 3],
      [700, 0.5],
    ] as const) {
      const problem = { ...machine(...weights.map((weight) => ({ weight }))), beta, efficiency };
      const lambda = ((1 + efficiency) * (1 - beta)) / beta;
      const candidates = Array.from({ length: 20 }, () => weights.map(() => random.between(0.01, 0.3)));
      const byFds = candidates.toSorted((a, b) => fds(a, beta, lambda, weights) - fds(b, beta, lambda, weights));
      expect(byFds).toEqual(candidates.toSorted((a, b) => score(problem, a) - score(problem, b)));
    }
    expect(fds([0.25, 0.25], 2, -0.5)).toBeCloseTo(-Math.sqrt(8));
  });

  test("a starved workload makes the score 0 from beta 1 up", () => {
    const scores = [0.5, 1, 2, 5].map((beta) => score({ ...machine({}, {}), beta }, [1, 0]));
    expect(scores).toEqual(near([0.25, 0, 0, 0]));
  });

  test("Jain's index", () => {
    expect([[2, 2], [1, 0, 0, 0], [1, 3], []].map(jainIndex)).toEqual([1, 0.25, 0.8, 1]);
  });
});
