import fc from "fast-check";
import { expect, test } from "vitest";
import { Random } from "../../src/model/random.js";
import { planQueue } from "../../src/schedule/planner.js";
import { OBJECTIVES, PREEMPTION_METHODS, type Ranking } from "../../src/schedule/settings.js";
import type { QueueSnapshot } from "../../src/schedule/snapshot.js";
import { victimMethod } from "../../src/schedule/victims/methods.js";
import { addCosts, NO_COST, parseRanking, rankerOf } from "../../src/schedule/victims/objectives.js";
import { isMetBy } from "../../src/schedule/victims/shortfall.js";
import { NOW } from "./builders.js";
import { crowdedHost, victimProblem } from "./crowded-hosts.js";

const seeds = fc.nat().map((seed) => new Random(seed));
const rankings: fc.Arbitrary<Ranking> = fc.oneof(
  fc.shuffledSubarray([...OBJECTIVES], { minLength: 1 }).map((order) => ({ order })),
  fc.record({ weights: fc.record(Object.fromEntries(OBJECTIVES.map((name) => [name, fc.nat(5)]))) }),
);

test("unlimited k, and exhaustive search, find the best of all subsets under any ranking", () => {
  fc.assert(
    fc.property(seeds, fc.integer({ min: 2, max: 9 }), rankings, (random, jobCount, ranking) => {
      const { shortfall, candidates } = victimProblem(random, jobCount);
      const { compare } = rankerOf(ranking);
      const [best] = Array.from({ length: 2 ** candidates.length }, (_, bits) => bits)
        .map((bits) => candidates.filter((_, at) => bits & (1 << at)))
        .filter((victims) => isMetBy(shortfall, victims))
        .map((victims) => victims.reduce((cost, victim) => addCosts(cost, victim.cost), NO_COST))
        .sort(compare);
      for (const method of ["best-kff", "exhaustive"] as const) {
        const choice = victimMethod({ method, k: Infinity, ranking }).choose(shortfall, candidates)!;
        expect(isMetBy(shortfall, choice.victims)).toBe(true);
        expect(compare(choice.cost, best!)).toBe(0);
      }
    }),
    { numRuns: 300 },
  );
});

test("a larger k is never worse", () => {
  fc.assert(
    fc.property(seeds, rankings, (random, ranking) => {
      const { shortfall, candidates } = victimProblem(random, 16);
      const costs = [1, 2, 8, 64].map(
        (k) => victimMethod({ method: "best-kff", k, ranking }).choose(shortfall, candidates)!.cost,
      );
      for (const [at, cost] of costs.slice(1).entries()) {
        expect(rankerOf(ranking).compare(cost, costs[at]!)).toBeLessThanOrEqual(0);
      }
    }),
    { numRuns: 60 },
  );
});

/** Whether the waiting job starts once these jobs have been preempted and have gone, with no further preemption. */
function startsWithout(world: QueueSnapshot, victims: readonly string[]): boolean {
  const placed = world.placed
    .filter(({ id, preempt }) => !victims.includes(id) || preempt === "suspend")
    .map((job) => (victims.includes(job.id) ? { ...job, state: "suspended" as const, priority: -1 } : job));
  const settings = { ...world.settings, preemption: { ...world.settings.preemption, method: "none" as const } };
  return planQueue({ ...world, placed, settings }, NOW).starts.length === 1;
}

test("every method takes only lower priorities, enough of them, and none that it does not need", () => {
  let preempting = 0;
  const methods = fc.constantFrom(...PREEMPTION_METHODS.filter((method) => method !== "none"));
  fc.assert(
    fc.property(seeds, methods, fc.constantFrom(1, 8, Infinity), (random, method, k) => {
      const host = crowdedHost(random, 10, [0, 0, 0, 1, 1, 1, 2, 3]);
      const world = { ...host, settings: { ...host.settings, preemption: { ...host.settings.preemption, method, k } } };
      const victims = planQueue(world, NOW).preemptions.map(({ job }) => job);
      const lower = world.placed.filter(({ priority }) => priority < 2).map(({ id }) => id);
      expect(lower).toEqual(expect.arrayContaining(victims));
      expect(startsWithout(world, victims)).toBe(startsWithout(world, lower));
      for (const spared of victims) {
        const others = victims.filter((id) => id !== spared);
        expect(startsWithout(world, others)).toBe(false);
      }
      if (victims.length > 1) preempting++;
    }),
    { numRuns: 250 },
  );
  expect(preempting).toBeGreaterThan(50);
});

test("a ranking is an order or weights", () => {
  expect(parseRanking("Utilisation, preemption_time")).toEqual({ order: ["utilization", "preemption-time"] });
  expect(parseRanking("wait=2,energy=0")).toEqual({ weights: { wait: 2, energy: 0 } });
  expect(() => parseRanking("wait,energy=1")).toThrow("mixes an order with weights");
  expect(() => parseRanking("speed")).toThrow("is not an objective");
  expect(() => parseRanking("wait=0")).toThrow("above 0");
});
