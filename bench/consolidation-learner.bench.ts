import { mean, sumOf } from "../src/model/statistics.js";
import { meanInterval } from "../src/report/interval.js";
import type { LearnedTable } from "../src/schedule/consolidation/learner.js";
import { generate } from "../src/sim/consolidation/generator.js";
import { replay, type VmLoad } from "../src/sim/consolidation/load.js";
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

interface Setting {
  name: string;
  cloudsim: boolean;
  training: VmLoad;
  tests: readonly VmLoad[];
  figuresOf(result: ConsolidationResult): Figures;
}

/** The heuristic's settings, whose results span the energy that the learner uses. */
const HEURISTIC_SPREADS: number[] = [1, 1.4, 1.8, 2.3];
const SATURATION_COSTS: number[] = [1, 1.5];
/** The learner was designed on the first two days and on seed 1, so none of those is a test. */
const DEVELOPMENT_DAYS: number = 2;
const SHIFT_SEEDS: number[] = [11, 12, 13];

function simulate(load: VmLoad, cloudsim: boolean, choice: Choice): ConsolidationResult {
  return simulateConsolidation({ load, hosts: DEFAULT_HOSTS, framework: "central", seed: 1, cloudsim, ...choice });
}

/** The log of a figure over the heuristic's at the same energy, which is interpolated between its nearest settings. */
function logRatio(figures: Figures, curve: readonly Figures[], key: "slav" | "unmetDemand"): number {
  const above = curve.findIndex(({ energyKwh }, at) => at > 0 && energyKwh >= figures.energyKwh);
  const [low, high] = above < 0 ? curve.slice(-2) : curve.slice(above - 1);
  const part = (figures.energyKwh - low!.energyKwh) / (high!.energyKwh - low!.energyKwh);
  return Math.log(figures[key]) - (1 - part) * Math.log(low![key]) - part * Math.log(high![key]);
}

/** A geometric mean, with its 95% interval over the test loads. */
function recordRatio(record: Recorder, name: string, logRatios: readonly number[], atMost?: number): void {
  const interval = meanInterval(logRatios);
  const range = [interval.low, interval.high].map((end) => Math.exp(end).toFixed(2)).join(" to ");
  record({ name, value: Math.exp(interval.mean), unit: `times (${range})`, atMost });
}

function recordMeans(record: Recorder, name: string, results: readonly Figures[]): void {
  const meanOf = (key: keyof Figures): number => mean(results.map((result) => result[key]));
  const percent = (key: keyof Figures): string => `${(100 * meanOf(key)).toPrecision(3)}%`;
  const rest = `SLATAH ${percent("slatah")}, SLAV ${percent("slav")}, unmet ${percent("unmetDemand")}`;
  record({ name, value: meanOf("energyKwh"), unit: `kWh, ${Math.round(meanOf("migrations"))} migrations, ${rest}` });
}

function recordLearner(record: Recorder, { name, cloudsim, training, tests, figuresOf }: Setting): void {
  const runAll = (label: string, choice: Choice): Figures[] => {
    const results = tests.map((load) => figuresOf(simulate(load, cloudsim, choice)));
    recordMeans(record, `${name}, ${label}`, results);
    return results;
  };
  const heuristic = HEURISTIC_SPREADS.map((parameter) =>
    runAll(`heuristic at ${parameter}`, { policy: "heuristic", parameter }),
  );
  const tableFor = (parameter: number): LearnedTable =>
    simulate(training, cloudsim, { policy: "rl", parameter }).table!;
  const untrained = SATURATION_COSTS.map((parameter) =>
    runAll(`rl at ${parameter}, untrained and frozen`, { policy: "rl", parameter, frozen: true }),
  );
  const trained = SATURATION_COSTS.map((parameter) =>
    runAll(`rl at ${parameter}, trained`, { policy: "rl", table: tableFor(parameter) }),
  );
  for (const key of ["slav", "unmetDemand"] as const) {
    const [ofUntrained, ofTrained] = [untrained, trained].map((byCost) =>
      tests.map((_, test) => {
        const curve = heuristic.map((results) => results[test]!);
        return mean(byCost.map((results) => logRatio(results[test]!, curve, key)));
      }),
    ) as [number[], number[]];
    const gains = ofTrained.map((ratio, test) => ratio - ofUntrained[test]!);
    recordRatio(record, `${name}, ${key} at equal energy: untrained over the heuristic`, ofUntrained);
    recordRatio(record, `${name}, ${key} at equal energy: trained over the heuristic`, ofTrained, 1);
    recordRatio(record, `${name}, ${key} at equal energy: trained over untrained`, gains, 1);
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

export const benchmark: Benchmark = {
  about:
    "The learner against the heuristic and its untrained self at equal energy, on days and shifts that are new to all",
  data: PLANETLAB,
  run(record, [folder]): void {
    const days = [...planetLabDays(folder!).values()].map((path) => replay(readTrace(path)));
    const tests = days.slice(DEVELOPMENT_DAYS);
    if (tests.length === 0) throw new Error(`This needs at least ${DEVELOPMENT_DAYS + 1} days.`);
    const models = [true, false].map((cloudsim) => ({
      cloudsim,
      name: cloudsim ? "CloudSim's model" : "physical model",
    }));
    for (const model of models) {
      recordLearner(record, { ...model, training: days[0]!, tests, figuresOf: (result) => result });
    }

    const shiftOf = (seed: number): VmLoad => generate(VMS_A_HOST * DEFAULT_HOSTS, "shift", seed);
    const calm = { ...shiftOf(1), sampleCount: shiftOf(1).sampleCount / 2 };
    recordLearner(record, {
      name: "after the load turns erratic",
      cloudsim: false,
      training: calm,
      tests: SHIFT_SEEDS.map(shiftOf),
      figuresOf: secondHalfOf,
    });

    for (const { name, cloudsim } of models) {
      for (const policy of ["thr", "lr"] as const) {
        const results = tests.map((load) => simulate(load, cloudsim, { policy }));
        recordMeans(record, `${name}, ${policy}`, results);
      }
    }
  },
};
