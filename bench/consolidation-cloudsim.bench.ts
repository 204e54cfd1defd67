import type { ConsolidationPolicyName } from "../src/sim/consolidation/policies.js";
import type { Figures } from "../src/sim/consolidation/results.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { PLANETLAB, planetLabDays, type TimedRun, timedSimulation } from "./support/simulations.js";

type Reference = readonly [
  day: string,
  policy: ConsolidationPolicyName,
  kwh: number,
  migrations: number,
  slavPercent: number,
];

/** What CloudSim 4.0's own examples give, with the traces sorted by name. */
const CLOUDSIM: readonly Reference[] = [
  ["20110303", "none", 802.75, 0, 0],
  ["20110303", "thr", 192.62, 26_711, 0.00318],
  ["20110303", "iqr", 189.98, 26_282, 0.00301],
  ["20110303", "mad", 185.79, 26_556, 0.00334],
  ["20110303", "lr", 163.48, 27_859, 0.00464],
  ["20110306", "thr", 144.74, 20_908, 0.0036],
  ["20110306", "lr", 123.28, 20_878, 0.00462],
  ["20110309", "thr", 165.27, 23_475, 0.00405],
  ["20110309", "lr", 142.09, 24_959, 0.00602],
  ["20110322", "thr", 201.7, 28_902, 0.00306],
  ["20110322", "lr", 177.48, 32_038, 0.00464],
  ["20110325", "thr", 175.24, 24_883, 0.00337],
  ["20110325", "lr", 152.58, 26_513, 0.00472],
];
const TIMED_RUNS: number = 3;

function simulate(trace: string, policy: ConsolidationPolicyName): TimedRun<Figures> {
  return timedSimulation(["consolidation", "--cloudsim", "--trace", trace, "--policy", policy]);
}

function difference(name: string, ours: number, theirs: number, tolerancePercent?: number): Figure {
  const bounds = tolerancePercent === undefined ? {} : { atLeast: -tolerancePercent, atMost: tolerancePercent };
  const unit = `% from CloudSim's (${Number(ours.toPrecision(5))} against ${theirs})`;
  return { name, value: 100 * (ours / theirs - 1), unit, ...bounds };
}

export const benchmark: Benchmark = {
  about: "Agreement with CloudSim 4.0 on PlanetLab days, and the cost of a run",
  data: PLANETLAB,
  run(record, [folder]): void {
    const days = planetLabDays(folder!);
    for (const [day, policy, kwh, migrations, slavPercent] of CLOUDSIM.filter(([day]) => days.has(day))) {
      const { result } = simulate(days.get(day)!, policy);
      record(difference(`${day} ${policy}: energy`, result.energyKwh, kwh, policy === "none" ? 1 : 10));
      if (policy === "none") continue;
      record(difference(`${day} ${policy}: migrations`, result.migrations, migrations, 25));
      record(difference(`${day} ${policy}: SLA violation`, 100 * result.slav, slavPercent));
    }
    const [day, trace] = [...days][0]!;
    const runs = Array.from({ length: TIMED_RUNS }, () => simulate(trace, "thr"));
    record({
      name: `${day} thr: least CPU time`,
      value: Math.min(...runs.map((run) => run.cpuSeconds)),
      unit: "s",
      atMost: 1.5,
    });
    record({
      name: `${day} thr: most memory`,
      value: Math.max(...runs.map((run) => run.peakMib)),
      unit: "MiB",
      atMost: 150,
    });
  },
};
