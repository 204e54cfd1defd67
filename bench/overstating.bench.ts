import { DrfAllocator } from "../src/allocate/drf.js";
import { FeaAllocator } from "../src/allocate/fea.js";
import type { Problem } from "../src/allocate/problem.js";
import { Random } from "../src/model/random.js";
import { mean, median } from "../src/model/statistics.js";
import type { Benchmark } from "./support/benchmark.js";

type RatesOf = (problem: Problem) => number[];

const PROBLEMS: number = 500;
const FACTORS: number[] = [1, 1.1, 1.25, 1.5, 2, 3, 5, 10, 30];
const NOTICEABLE_GAIN: number = 0.01;

function randomProblem(random: Random, beta: number): Problem {
  const workloads = Array.from({ length: 2 + random.below(7) }, (_, at) => ({
    name: `w${at}`,
    demand: { cpu: random.logBetween(0.03, 1), gpu: random.logBetween(0.03, 1) },
  }));
  return { resources: { cpu: 1, gpu: 1 }, workloads, beta };
}

/** The first workload wastes some of one resource on every unit of its work, and so seems to need more. */
function bestGain(problem: Problem, ratesOf: RatesOf): number {
  const [liar, ...others] = problem.workloads;
  const rates = Object.entries(liar!.demand).flatMap(([resource, amount]) =>
    FACTORS.map((factor) => {
      const demand = { ...liar!.demand, [resource]: amount * factor };
      return ratesOf({ ...problem, workloads: [{ ...liar!, demand }, ...others] })[0]!;
    }),
  );
  return Math.max(...rates) / rates[0]! - 1;
}

export const benchmark: Benchmark = {
  about: `what one workload gains by overstating a demand, on ${PROBLEMS} random problems with two resources`,
  run(record): void {
    const fea: RatesOf = (problem) => new FeaAllocator().solve(problem).workloads.map(({ rate }) => rate);
    const drf: RatesOf = (problem) => new DrfAllocator().solve(problem).workloads.map(({ rate }) => rate);
    const cases = [...[1, 2, 16].map((beta) => [`fea at beta ${beta}`, fea, beta] as const), ["drf", drf, 2] as const];
    for (const [name, ratesOf, beta] of cases) {
      const random = new Random(1);
      const gains = Array.from({ length: PROBLEMS }, () => bestGain(randomProblem(random, beta), ratesOf));
      const paying = gains.filter((gain) => gain > NOTICEABLE_GAIN);
      record({
        name: `${name}: it pays in`,
        value: 100 * mean(gains.map((gain) => Number(gain > NOTICEABLE_GAIN))),
        unit: "% of problems",
      });
      if (paying.length > 0)
        record({ name: `${name}: median gain where it pays`, value: 100 * median(paying), unit: "%" });
      record({ name: `${name}: largest gain`, value: 100 * Math.max(...gains), unit: "%" });
    }
  },
};
