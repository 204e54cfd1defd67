import { mean, sumOf } from "../src/model/statistics.js";
import { generate } from "../src/sim/consolidation/generator.js";
import { type Load, replay } from "../src/sim/consolidation/load.js";
import { THRESHOLD_POLICIES } from "../src/sim/consolidation/policies.js";
import type { Figures } from "../src/sim/consolidation/results.js";
import { DEFAULT_HOSTS, VMS_A_HOST } from "../src/sim/consolidation/scenario.js";
import {
  type ConsolidationResult,
  type ConsolidationSettings,
  simulateConsolidation,
} from "../src/sim/consolidation/simulation.js";
import { readTrace } from "../src/sim/consolidation/trace-file.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { PLANETLAB, planetLabDays } from "./support/simulations.js";

type Choice = Pick<ConsolidationSettings, "policy" | "parameter" | "table" | "frozen">;
type Recorder = (figure: Figure) => void;

const THRESHOLD_GRID: Choice[] = [
  ...[0.8, 0.85, 0.9, 1].map((parameter): Choice => ({ policy: "thr", parameter })),
  ...[0.25, 0.75].map((parameter): Choice => ({ policy: "iqr", parameter })),
  ...[0.5, 1.5].map((parameter): Choice => ({ policy: "mad", parameter })),
  ...[1, 1.1, 1.2].map((parameter): Choice => ({ policy: "lr", parameter })),
];
const HEURISTIC_GRID: Choice[] = [1.25, 1.5, 1.75, 2].map((parameter) => ({ policy: "heuristic", parameter }));
/** A tuned rival may use this much more energy than the learner. */
const ENERGY_ALLOWANCE: number = 1.01;
const SHIFT_SEEDS: number[] = [11, 12, 13];

function simulate(load: Load, cloudsim: boolean, choice: Choice): ConsolidationResult {
  return simulateConsolidation({ load, hosts: DEFAULT_HOSTS, framework: "central", seed: 1, cloudsim, ...choice });
}

/** The setting with the least violation at about the learner's energy or, if there is none, the most frugal. */
function tune(grid: readonly Choice[], load: Load, cloudsim: boolean, learnerKwh: number): Choice {
  const tried = grid.map((choice) => ({ choice, ...simulate(load, cloudsim, choice) }));
  const excessOf = ({ energyKwh }: Figures): number => Math.max(0, energyKwh - ENERGY_ALLOWANCE * learnerKwh);
  return tried.sort((a, b) => excessOf(a) - excessOf(b) || a.slav - b.slav)[0]!.choice;
}

function recordMeans(record: Recorder, name: string, results: readonly Figures[]): void {
  const meanOf = (key: keyof Figures): number => mean(results.map((result) => result[key]));
  const percent = (key: keyof Figures): string => `${(100 * meanOf(key)).toPrecision(3)}%`;
  const rest = `SLATAH ${percent("slatah")}, SLAV ${percent("slav")}, unmet ${percent("unmetDemand")}`;
  record({ name, value: meanOf("energyKwh"), unit: `kWh, ${Math.round(meanOf("migrations"))} migrations, ${rest}` });
}

function recordDays(record: Recorder, training: Load, days: ReadonlyMap<string, Load>, cloudsim: boolean): void {
  const model = cloudsim ? "CloudSim's model" : "physical model";
  const trained = simulate(training, cloudsim, { policy: "rl" });
  const runAll = (name: string, choice: Choice): ConsolidationResult[] => {
    const results = [...days.values()].map((load) => simulate(load, cloudsim, choice));
    recordMeans(record, `${model}, ${name}`, results);
    return results;
  };
  const thresholds = THRESHOLD_POLICIES.map((policy) => runAll(policy, { policy }));
  for (const grid of [THRESHOLD_GRID, HEURISTIC_GRID]) {
    const choice = tune(grid, training, cloudsim, trained.energyKwh);
    runAll(`${choice.policy} tuned to ${choice.parameter}`, choice);
  }
  runAll("rl untrained and frozen", { policy: "rl", frozen: true });
  runAll("rl untrained", { policy: "rl" });
  const learner = runAll("rl trained", { policy: "rl", table: trained.table! });
  for (const [at, day] of [...days.keys()].entries()) {
    for (const [key, atMost] of [
      ["slav", 0.5],
      ["energyKwh", 1],
    ] as const) {
      const value = learner[at]![key] / Math.min(...thresholds.map((results) => results[at]![key]));
      record({
        name: `${model}, ${day}: rl's ${key}`,
        value,
        unit: "of the best threshold's",
        ...(cloudsim && { atMost }),
      });
    }
  }
}

/** Violation is pooled by the hosts that were on. Demand varies little enough for plain means of the rest. */
function secondHalfOf({ periods }: ConsolidationResult): Figures {
  const half = periods.slice(periods.length / 2);
  const total = (key: keyof Figures): number => sumOf(half, (period) => period[key]);
  const slatah = sumOf(half, (period) => period.slatah * period.activeHosts) / total("activeHosts");
  const sums = { energyKwh: total("energyKwh"), migrations: total("migrations") };
  const pdm = total("pdm") / half.length;
  return { ...half[0]!, ...sums, slatah, pdm, slav: slatah * pdm, unmetDemand: total("unmetDemand") / half.length };
}

function recordShift(record: Recorder): void {
  const loads = SHIFT_SEEDS.map((seed) => generate(VMS_A_HOST * DEFAULT_HOSTS, "shift", seed));
  const calm = { ...loads[0]!, sampleCount: loads[0]!.sampleCount / 2 };
  const trained = simulate(calm, false, { policy: "rl" });
  const choices: Choice[] = [
    { policy: "thr" },
    { policy: "lr" },
    tune(HEURISTIC_GRID, calm, false, trained.energyKwh),
    { policy: "rl", table: trained.table!, frozen: true },
    { policy: "rl", table: trained.table! },
  ];
  for (const choice of choices) {
    const name = `after the load turns erratic, ${choice.policy} ${choice.frozen ? "frozen" : (choice.parameter ?? "")}`;
    recordMeans(
      record,
      name.trim(),
      loads.map((load) => secondHalfOf(simulate(load, false, choice))),
    );
  }
}

export const benchmark: Benchmark = {
  about: "The learner, trained on the first day and run on the others, against thresholds and its ablation",
  data: PLANETLAB,
  run(record, [folder]): void {
    const [training, ...others] = [...planetLabDays(folder!)].map(
      ([day, path]) => [day, replay(readTrace(path))] as const,
    );
    if (others.length === 0) throw new Error("This needs at least two days.");
    for (const cloudsim of [true, false]) recordDays(record, training![1], new Map(others), cloudsim);
    recordShift(record);
  },
};
