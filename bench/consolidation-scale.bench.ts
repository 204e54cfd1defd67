import type { Figures } from "../src/sim/consolidation/results.js";
import type { Benchmark } from "./support/benchmark.js";
import { fleetWords, timedSimulation } from "./support/simulations.js";

const SIZES: number[] = [1000, 10_000, 100_000];

export const benchmark: Benchmark = {
  about: "A day of 1,000 to 100,000 hosts under the hybrid framework, on generated load or on a trace if given one",
  run(record, [trace]): void {
    const runs = SIZES.map((hosts) => {
      const { result, cpuSeconds, peakMib } = timedSimulation<Figures>([
        ...fleetWords(hosts, trace),
        "--framework",
        "hybrid",
      ]);
      record({ name: `${hosts} hosts: CPU time`, value: cpuSeconds, unit: "s", atMost: 300 });
      record({ name: `${hosts} hosts: memory`, value: peakMib, unit: "MiB", atMost: 4096 });
      record({ name: `${hosts} hosts: messages`, value: result.messages / hosts, unit: "a host" });
      record({ name: `${hosts} hosts: time in violation`, value: 100 * result.slatah, unit: "%" });
      return { time: cpuSeconds / hosts, messages: result.messages / hosts };
    });
    for (const key of ["time", "messages"] as const) {
      const values = runs.map((run) => run[key]);
      const value = Math.max(...values) / Math.min(...values);
      record({ name: `${key} a host`, value, unit: "times as much at most as at least", atMost: 2 });
    }
  },
};
