import { readFileSync } from "node:fs";
import { FeaAllocator } from "../src/allocate/fea.js";
import { Allocator, type Problem, solve, type Workload } from "../src/index.js";
import { Random } from "../src/model/random.js";
import { median } from "../src/model/statistics.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { timed } from "./support/timing.js";

type Recorder = (figure: Figure) => void;
type Solver = { solve(problem: Problem): { gap: number; iterations: number } };

const GPUS: number = 64;
/** Between solves, every demand moves by up to this fraction. */
const DRIFT: number = 0.02;

interface Timing {
  passMs: number;
  sumMs: number;
  solveMs: number;
  iterations: number;
}

/** Every workload uses the CPU and four in five a GPU. One in five has a ceiling, and one in ten a floor. */
function buildProblem(count: number, gpus: number, users: number, random: Random): Problem {
  const gpuNames = Array.from({ length: gpus }, (_, index) => `gpu${index}`);
  const workloads = Array.from({ length: count }, (_, index): Workload => {
    const demand: Record<string, number> = { cpu: random.logBetween(0.002, 0.4) };
    if (random.chance(0.8)) demand[random.pick(gpuNames)] = random.logBetween(0.002, 0.1);
    const evenRate = gpus / count / (0.04 + demand.cpu! / 4);
    return {
      name: `w${index}`,
      demand,
      weight: random.pick([1, 1, 2, 5]),
      group: users > 0 ? `user${random.below(users)}` : undefined,
      minRate: random.chance(0.1) ? evenRate * random.between(0.1, 0.5) : undefined,
      maxRate: random.chance(0.2) ? evenRate * random.between(0.5, 3) : undefined,
    };
  });
  return { resources: { cpu: 4 * gpus, ...Object.fromEntries(gpuNames.map((name) => [name, 1])) }, workloads };
}

function drift({ workloads }: Problem, random: Random): void {
  for (const { demand } of workloads) for (const name in demand) demand[name]! *= 1 + random.between(-DRIFT, DRIFT);
}

/** The yardstick: read each demand once, from the objects that the solver is given, and add it to its resource's load. */
function plainPass({ resources, workloads }: Problem): Float64Array {
  const indexOf = new Map(Object.keys(resources).map((name, index) => [name, index]));
  const load = new Float64Array(indexOf.size);
  for (const { demand } of workloads) for (const name in demand) load[indexOf.get(name)!]! += demand[name]!;
  return load;
}

/** Less than any allocator could do: one total, whatever the resource. */
function bareSum({ workloads }: Problem): number {
  let total = 0;
  for (const { demand } of workloads) for (const name in demand) total += demand[name]!;
  return total;
}

/** Medians, with passes and solves taking turns so that both meet the same machine. */
function timeWarm(solver: Solver, problem: Problem, rounds: number, random: Random = new Random(2)): Timing {
  const timings = Array.from({ length: rounds }, (): Timing => {
    drift(problem, random);
    const [, passMs] = timed(() => plainPass(problem));
    const [, sumMs] = timed(() => bareSum(problem));
    const [{ gap, iterations }, solveMs] = timed(() => solver.solve(problem));
    if (!(gap < 1e-6)) throw new Error(`A solve stopped at a gap of ${gap}`);
    return { passMs, sumMs, solveMs, iterations };
  }).slice(rounds / 4);
  const middle = (key: keyof Timing): number => median(timings.map((timing) => timing[key]));
  return {
    passMs: middle("passMs"),
    sumMs: middle("sumMs"),
    solveMs: middle("solveMs"),
    iterations: middle("iterations"),
  };
}

function recordAccuracy(record: Recorder): void {
  const path = new URL("../test/fixtures/allocation.json", import.meta.url);
  const cases: { problem: Problem; expected: { score: number } }[] = JSON.parse(readFileSync(path, "utf8"));
  const errors = cases.map(({ problem, expected }) => Math.abs(solve(problem).score / expected.score - 1));
  record({
    name: `worst score error in ${cases.length} certified cases`,
    value: 100 * Math.max(...errors),
    unit: "%",
    atMost: 0.1,
  });
}

function recordWarmCost(record: Recorder): void {
  const large = (users: number): Problem => buildProblem(10_000, GPUS, users, new Random(1));
  const plain = timeWarm(new Allocator(), large(0), 80);
  record({ name: "plain pass, 10,000 workloads", value: plain.passMs, unit: "ms" });
  record({ name: "warm solve", value: plain.solveMs, unit: "ms" });
  record({ name: "warm solve", value: plain.iterations, unit: "iterations" });
  record({ name: "warm solve", value: plain.solveMs / plain.passMs, unit: "passes", atMost: 10 });
  record({ name: "warm solve", value: plain.solveMs / plain.sumMs, unit: "bare sums" });
  const variants: [string, Problem][] = [
    ["in 100 groups", large(100)],
    ["at beta 10", { ...large(0), beta: 10 }],
    ["at efficiency 1", { ...large(0), efficiency: 1 }],
  ];
  for (const [name, problem] of variants) {
    const { solveMs, passMs } = timeWarm(new Allocator(), problem, problem.efficiency ? 8 : 40);
    record({ name: `warm solve ${name}`, value: solveMs / passMs, unit: "passes" });
  }
  const cold = timeWarm({ solve }, large(0), 20);
  record({ name: "cold solve", value: cold.solveMs / cold.passMs, unit: "passes" });
}

function recordScaling(record: Recorder): void {
  const random = new Random(2);
  const sizes = [1000, 10_000, 100_000].map((count) => ({
    count,
    solver: new Allocator(),
    problem: buildProblem(count, GPUS, 0, new Random(1)),
    timesMs: [] as number[],
  }));
  // The sizes take turns, so that a slow spell of the machine does not fall on one alone.
  for (let turn = 0; turn < 5; turn++) {
    for (const { count, solver, problem, timesMs } of sizes) {
      timesMs.push(timeWarm(solver, problem, 4e5 / count, random).solveMs);
    }
  }
  const costs = sizes.map(({ count, timesMs }) => {
    const value = (median(timesMs) * 1e6) / count;
    record({ name: `warm solve of ${count.toLocaleString("en-US")}`, value, unit: "ns a workload" });
    return value;
  });
  record({
    name: "cost per workload, 100,000 against 1,000",
    value: costs[2]! / costs[0]!,
    unit: "times",
    atMost: 1.5,
  });
  for (const [count, efficiency] of [
    [6, 0],
    [200, 0],
    [200, 1],
  ] as const) {
    const problem = { ...buildProblem(count, 2, 3, new Random(1)), efficiency };
    const { solveMs } = timeWarm(new FeaAllocator(), problem, efficiency > 0 ? 100 : Math.round(1e5 / count));
    record({
      name: `the loop's solve of ${count} jobs on 2 GPUs at efficiency ${efficiency}`,
      value: solveMs * 1000,
      unit: "µs",
    });
  }
}

export const benchmark: Benchmark = {
  about: "FEA's accuracy, and its cost through the library as demands drift",
  run(record: Recorder): void {
    recordAccuracy(record);
    recordWarmCost(record);
    recordScaling(record);
  },
};
