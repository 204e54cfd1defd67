import { TUNED_GAINS, type VgasaGains } from "../src/allocate/vgasa.js";
import { randomMix } from "../src/compare/random-mix.js";
import type { Scenario } from "../src/compare/scenario.js";
import { scenarioFrom } from "../src/compare/scenario-file.js";
import { simulate } from "../src/compare/simulate.js";
import type { Trace } from "../src/compare/trace.js";
import { createPolicy, DEFAULT_POLICY_OPTIONS } from "../src/control/policies.js";
import { Random } from "../src/model/random.js";
import { mean, sumOf } from "../src/model/statistics.js";
import type { SimulatedWorkload } from "../src/sim/host/workload.js";
import type { Benchmark } from "./support/benchmark.js";

type Variant = keyof typeof TUNED_GAINS;

const RUN_SECONDS: number = 20;
/** Far from the seeds of the mixes that results are published for. */
const FIRST_SEED: number = 100_000;
const PROPORTIONAL: number[] = [0, 0.2, 0.4, 0.6];
const INTEGRAL: number[] = [0.1, 0.2, 0.3, 0.5, 0.7, 0.9];
const REFERENCE: number[] = [0.1, 0.2, 0.4, 0.6, 0.8];

interface Second {
  /** Of each workload with a target, its rate over that target. */
  attainments: number[];
  /** Of the games, which have frames and no pace of their own. */
  rates: number[];
  /** Of the busier resource. */
  idleFraction: number;
}

/** How far one second falls short of what the variant aims at. */
const SHORTFALLS: Record<Variant, (second: Second) => number> = {
  sa: ({ attainments }) => mean([0, ...attainments.map((attainment) => Math.min(1, Math.abs(attainment - 1)))]),
  fsa: ({ attainments, idleFraction }) => 1 - Math.min(1, ...attainments) + idleFraction,
  esa: (second) => {
    const { rates } = second;
    return (rates.length > 1 ? 1 - Math.min(...rates) / Math.max(...rates) : 0) + SHORTFALLS.fsa(second);
  },
};

/** vGASA's own setting: games whose promises just fit on one GPU, with varying frames and a change of scene. */
function games(seed: number): Scenario {
  const random = new Random(seed);
  const count = 2 + random.below(4);
  const workloads = Array.from({ length: count }, (_, index) => {
    const gpu = (random.between(0.3, 1.4) * 0.8) / 30 / count;
    const phases = index === 0 ? [{ at: RUN_SECONDS / 2, gpu: gpu * random.pick([0.5, 1.5]) }] : [];
    return { name: `game-${index}`, cpu: random.between(0.002, 0.012), gpu, targetRate: 30, variation: 0.05, phases };
  });
  return scenarioFrom("games", { host: { cores: 4, gpus: 1 }, duration: RUN_SECONDS, workloads });
}

function isGame({ unitKind, maxRate }: SimulatedWorkload): boolean {
  return unitKind === "frames" && !maxRate;
}

function secondOf({ workloads, cores }: Scenario, trace: Trace, from: number): Second {
  const indexes = [...workloads.keys()];
  const rateOf = (index: number): number => trace.rateOf(index, "units", from, from + 1);
  const loadOf = (total: "cpuSeconds" | "gpuSeconds"): number =>
    sumOf(indexes, (index) => trace.rateOf(index, total, from, from + 1));
  return {
    attainments: workloads.flatMap(({ terms }, index) => (terms.targetRate ? [rateOf(index) / terms.targetRate] : [])),
    rates: indexes.filter((index) => isGame(workloads[index]!.phases[0]!.model)).map(rateOf),
    idleFraction: 1 - Math.max(loadOf("cpuSeconds") / cores, loadOf("gpuSeconds")),
  };
}

/** Every second counts, the first too, so that a slow controller loses as a jumpy one does. */
function lossOf(variant: Variant, gains: VgasaGains, scenarios: readonly Scenario[]): number {
  const losses = scenarios.flatMap((scenario, seed) => {
    const policy = createPolicy(`vgasa-${variant}`, DEFAULT_POLICY_OPTIONS, { ...TUNED_GAINS, [variant]: gains });
    const trace = simulate(scenario, policy, seed);
    return Array.from({ length: RUN_SECONDS }, (_, from) => SHORTFALLS[variant](secondOf(scenario, trace, from)));
  });
  return mean(losses);
}

export const benchmark: Benchmark = {
  about: "searches a grid of gains for each vGASA variant, judged by that variant's own aim (simulated)",
  run(record): void {
    const seeds = Array.from({ length: 8 }, (_, index) => FIRST_SEED + index);
    const scenarios = seeds.flatMap((seed) => [games(seed), { ...randomMix(seed), durationSeconds: RUN_SECONDS }]);
    for (const variant of ["sa", "fsa", "esa"] as const) {
      const grid = REFERENCE.flatMap((reference) =>
        PROPORTIONAL.flatMap((proportional) => INTEGRAL.map((integral) => ({ proportional, integral, reference }))),
      );
      const losses = grid.map((gains) => lossOf(variant, gains, scenarios));
      const least = Math.min(...losses);
      const best = Object.entries(grid[losses.indexOf(least)]!).map((entry) => entry.join(" "));
      record({ name: `${variant}: the least loss, at ${best.join(", ")}`, value: least, unit: "" });
      const value = lossOf(variant, TUNED_GAINS[variant], scenarios) / least;
      record({ name: `${variant}: the loss at the shipped gains`, value, unit: "x the least", atMost: 1.02 });
    }
  },
};
