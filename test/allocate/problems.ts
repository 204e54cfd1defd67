import type { Problem, Workload, WorkloadAllocation } from "../../src/allocate/problem.js";
import type { Random } from "../../src/model/random.js";

export interface Traits {
  betas?: readonly number[];
  efficiencies?: readonly number[];
  bounds?: boolean;
  groups?: boolean;
  mostWorkloads?: number;
}

export function sharePerRate(problem: Problem, workload: Workload): number {
  return Math.max(0, ...Object.entries(workload.demand).map(([name, amount]) => amount / problem.resources[name]!));
}

export function loadsOf(problem: Problem, rates: readonly number[]): Record<string, number> {
  const loads = Object.fromEntries(Object.keys(problem.resources).map((name) => [name, 0]));
  for (const [index, { demand }] of problem.workloads.entries()) {
    for (const [name, amount] of Object.entries(demand))
      loads[name]! += (amount * rates[index]!) / problem.resources[name]!;
  }
  return loads;
}

export function ratesOf({ workloads }: { workloads: WorkloadAllocation[] }): number[] {
  return workloads.map(({ rate }) => rate);
}

/** One problem in three has round numbers, which make the ties and exact fits that trouble a solver. */
export function randomProblem(random: Random, traits: Traits = {}): Problem {
  const {
    betas = [0.1, 0.5, 1, 2, 2, 4, 10, 50, 1000],
    efficiencies = [0],
    bounds = true,
    mostWorkloads = 24,
  } = traits;
  const round = random.chance(1 / 3);
  const draw = (low: number, high: number): number =>
    round ? random.pick([0.5, 1, 1, 2]) : random.logBetween(low, high);
  const names = Array.from({ length: 1 + random.below(random.pick([2, 4, 10])) }, (_, index) => `r${index}`);
  const density = random.pick([0.1, 0.3, 0.6, 1]);
  const workloads: Workload[] = Array.from(
    { length: Math.floor(random.logBetween(1, mostWorkloads + 1)) },
    (_, index) => {
      const used = [random.pick(names), ...names.filter(() => random.chance(density))];
      const demand = Object.fromEntries(used.map((name) => [name, draw(0.001, 10)]));
      return { name: `w${index}`, demand, weight: draw(0.1, 20) };
    },
  );
  const problem: Problem = {
    resources: Object.fromEntries(names.map((name) => [name, draw(1, 64)])),
    workloads,
    beta: random.pick(betas),
    efficiency: random.pick(efficiencies),
  };
  if (traits.groups) {
    problem.groups = { g0: draw(0.2, 5), g1: draw(0.2, 5) };
    for (const workload of workloads) if (random.chance(0.9)) workload.group = `g${random.below(3)}`;
  }
  if (bounds) addBounds(problem, random, draw);
  return problem;
}

function addBounds(problem: Problem, random: Random, draw: (low: number, high: number) => number): void {
  const { workloads } = problem;
  const [floorChance, ceilingChance] = [random.pick([0, 0.2, 0.7]), random.pick([0, 0.3, 0.9])];
  const evenRate = (workload: Workload): number => 1 / workloads.length / sharePerRate(problem, workload);
  const floors = workloads.map((workload) => (random.chance(floorChance) ? draw(0.1, 5) * evenRate(workload) : 0));
  const fit = Math.min(1, random.pick([0.5, 0.9, 0.999]) / Math.max(...Object.values(loadsOf(problem, floors))));
  for (const [index, workload] of workloads.entries()) {
    if (floors[index]! > 0) workload.minRate = floors[index]! * fit;
    if (random.chance(ceilingChance))
      workload.maxRate = Math.max(workload.minRate ?? 0, draw(0.02, 8) * evenRate(workload));
  }
}
