import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { DrfAllocator } from "../../src/allocate/drf.js";
import { FeaAllocator } from "../../src/allocate/fea.js";
import type { Problem, WorkloadAllocation } from "../../src/allocate/problem.js";
import { Random } from "../../src/model/random.js";
import { groupBy, sum, sumOf } from "../../src/model/statistics.js";
import { definedScore, optimalityError } from "./optimality.js";
import { loadsOf, randomProblem, ratesOf, type Traits } from "./problems.js";

type Answer = { workloads: WorkloadAllocation[] };

const EFFICIENCIES = [0, 0, 0.01, 0.5, 3, 100];
const MODERATE_BETAS = [0.5, 1, 2, 4, 10];
const PERIODS_AN_HOUR = 4 * 3600;
const fea = (problem: Problem) => new FeaAllocator().solve(problem);
const drf = (problem: Problem) => new DrfAllocator().solve(problem);

function forProblems(traits: Traits, check: (problem: Problem, random: Random) => void, numRuns = 200) {
  const property = fc.property(fc.noShrink(fc.noBias(fc.integer())), (seed) => {
    const random = new Random(seed);
    check(randomProblem(random, traits), random);
  });
  fc.assert(property, { numRuns });
}

function expectSameShares(first: Answer, second: Answer, tolerance = 1e-5) {
  const shares = new Map(second.workloads.map(({ name, dominantShare }) => [name, dominantShare]));
  const distances = first.workloads.map(({ name, dominantShare }) => Math.abs(dominantShare - shares.get(name)!));
  expect(Math.max(...distances)).toBeLessThan(tolerance);
}

function expectFeasibleAndEfficient(problem: Problem, answer: Answer) {
  const rates = ratesOf(answer);
  const loads = loadsOf(problem, rates);
  expect(Math.max(...Object.values(loads))).toBeLessThanOrEqual(1 + 1e-12);
  for (const [j, { demand, minRate = 0, maxRate = Infinity }] of problem.workloads.entries()) {
    expect(rates[j]! >= minRate && rates[j]! <= maxRate).toBe(true);
    const blocked = Object.keys(demand).some((name) => loads[name]! > 1 - 1e-5);
    expect(blocked || rates[j]! > maxRate * (1 - 1e-5)).toBe(true);
  }
}

function inOtherUnits(problem: Problem, random: Random): Problem {
  const units = Object.fromEntries(Object.keys(problem.resources).map((name) => [name, random.logBetween(1e-9, 1e9)]));
  const convert = (amounts: Record<string, number>, factor: number) =>
    Object.fromEntries(random.shuffled(Object.entries(amounts)).map(([name, a]) => [name, a * units[name]! * factor]));
  const workloads = random.shuffled(problem.workloads).map((workload) => {
    const unit = random.logBetween(1e-6, 1e6);
    const { demand, minRate, maxRate } = workload;
    return {
      ...workload,
      demand: convert(demand, unit),
      minRate: minRate && minRate / unit,
      maxRate: maxRate && maxRate / unit,
    };
  });
  return { ...problem, resources: convert(problem.resources, 1), workloads };
}

describe.each([
  ["FEA", fea, false],
  ["FEA with groups", fea, true],
  ["DRF", drf, false],
  ["DRF with groups", drf, true],
])("%s", (_name, solve, groups) => {
  const traits = { groups, efficiencies: EFFICIENCIES };

  test("is feasible, and Pareto efficient", () => {
    forProblems({ ...traits, betas: [0.001, 0.1, ...MODERATE_BETAS, 50, 1000, 1e6] }, (problem) => {
      expectFeasibleAndEfficient(problem, solve(problem));
    });
  });

  test("is unchanged by units and order", () => {
    forProblems({ ...traits, betas: MODERATE_BETAS }, (problem, random) => {
      expectSameShares(solve(problem), solve(inOtherUnits(problem, random)), 1e-4);
    });
  });

  test("gives nobody less than their weight's part of every resource would, at the defaults", () => {
    forProblems({ groups, betas: [2], bounds: false }, (problem) => {
      const { workloads } = solve(problem);
      const owners = groupBy(problem.workloads.keys(), (j) => problem.workloads[j]!.group ?? j);
      const weightOf = (owner: string | number) =>
        typeof owner === "number" ? problem.workloads[owner]!.weight! : (problem.groups![owner] ?? 1);
      for (const [owner, members] of owners) {
        const owed = weightOf(owner) / sumOf(owners.keys(), weightOf);
        expect(sumOf(members, (j) => workloads[j]!.dominantShare)).toBeGreaterThan(owed * (1 - 1e-6));
      }
    });
  });
});

describe("FEA", () => {
  test("meets the optimality conditions, and reports the score as defined", () => {
    const check = (problem: Problem) => {
      const allocation = fea(problem);
      expect(optimalityError(problem, allocation)).toBeLessThan(1e-4);
      expect(allocation.score / definedScore(problem, ratesOf(allocation))).toBeCloseTo(1, 9);
    };
    forProblems({ betas: [...MODERATE_BETAS, 0.999, 1.001, 30], efficiencies: EFFICIENCIES }, check, 300);
  });

  test("proves its answer at any beta, and no other feasible point beats it", () => {
    const traits = { groups: true, betas: [0.001, 0.1, 1, 2, 50, 1000, 1e6], efficiencies: EFFICIENCIES };
    forProblems(traits, (problem, random) => {
      const allocator = new FeaAllocator();
      const best = allocator.solve(problem);
      expect(best.gap).toBeLessThan(1e-5);
      const other = ratesOf(random.chance(0.5) ? drf(problem) : fea({ ...problem, beta: 1.5, efficiency: 1 }));
      const mix = random.logBetween(0.001, 1);
      const rival = ratesOf(best).map((rate, j) => rate + mix * (other[j]! - rate));
      expect(allocator.scoreOf(rival) * (1 - best.gap)).toBeLessThanOrEqual(best.score * (1 + 1e-9));
    });
  });

  test("gives the same answer warm as cold, whatever came before", () => {
    const warm = new FeaAllocator();
    const check = (problem: Problem) => expectSameShares(warm.solve(problem), fea(problem));
    forProblems({ efficiencies: EFFICIENCIES }, check, 300);
    forProblems({ groups: true, betas: MODERATE_BETAS, efficiencies: EFFICIENCIES }, check, 300);
  });

  test("gives the same answer warm as cold after a resource has lain idle for an hour", () => {
    const check = (busy: Problem) => {
      const workloads = busy.workloads.map((workload) => ({ ...workload, demand: { ...workload.demand, r0: 0 } }));
      const [warm, idle] = [new FeaAllocator(), { ...busy, workloads }];
      warm.solve(busy);
      for (let period = 0; period < PERIODS_AN_HOUR; period++) warm.solve(idle);
      expectSameShares(warm.solve(busy), fea(busy));
    };
    forProblems({ groups: true, betas: MODERATE_BETAS, mostWorkloads: 8 }, check, 4);
  });

  test("wastes nothing when efficiency barely counts", () => {
    forProblems({ betas: [10, 1000], efficiencies: [1e-12, 1e-7] }, (problem) => {
      expectFeasibleAndEfficient(problem, fea(problem));
    });
  });

  test("copes with weights that are far apart", () => {
    forProblems({ betas: MODERATE_BETAS, efficiencies: [0, 1] }, (problem, random) => {
      for (const workload of problem.workloads) workload.weight = random.logBetween(1e-9, 1e9);
      const allocation = fea(problem);
      expectFeasibleAndEfficient(problem, allocation);
      expect(allocation.gap).toBeLessThan(1e-4);
    });
  });

  test("is unchanged by units that put a rounding error between two equal demands", () => {
    const random = new Random(-57949268);
    const problem = randomProblem(random, { betas: MODERATE_BETAS, efficiencies: EFFICIENCIES });
    expectSameShares(fea(problem), fea(inOtherUnits(problem, random)), 1e-9);
  });

  test("makes each group spend its weight, unless all its members are satisfied", () => {
    forProblems({ groups: true, betas: [1] }, (withFloors) => {
      const workloads = withFloors.workloads.map((workload) => ({ ...workload, minRate: 0 }));
      const problem = { ...withFloors, workloads };
      const answer = fea(problem);
      const rates = ratesOf(answer);
      const spent = (j: number) =>
        sum(
          Object.entries(workloads[j]!.demand).map(
            ([r, a]) => (answer.prices[r]! * a * rates[j]!) / problem.resources[r]!,
          ),
        );
      const perWeight = [...groupBy(workloads.keys(), (j) => workloads[j]!.group)]
        .filter(([group, members]) => group && members.some((j) => rates[j] !== workloads[j]!.maxRate))
        .map(([group, members]) => sumOf(members, spent) / (problem.groups![group!] ?? 1));
      for (const amount of perWeight) expect(amount / perWeight[0]!).toBeCloseTo(1, 5);
    });
  });

  test("treats a single group like no groups", () => {
    forProblems({ betas: MODERATE_BETAS, efficiencies: EFFICIENCIES }, (problem) => {
      const workloads = problem.workloads.map((workload) => ({ ...workload, group: "user1" }));
      expectSameShares(fea({ ...problem, workloads }), fea(problem), 1e-4);
    });
  });

  test("approaches DRF as beta grows", () => {
    forProblems({ betas: [1e6] }, (problem) => expectSameShares(fea(problem), drf(problem), 1e-3));
  });

  test("has prices that add up to 1 when nobody has a bound", () => {
    forProblems({ efficiencies: EFFICIENCIES, bounds: false }, (problem) => {
      expect(sum(Object.values(fea(problem).prices))).toBeCloseTo(1, 5);
    });
  });
});
