import { FRAMEWORKS } from "../src/sim/consolidation/frameworks.js";
import type { ConsolidationResult } from "../src/sim/consolidation/simulation.js";
import type { Benchmark } from "./support/benchmark.js";
import { fleetWords, timedSimulation } from "./support/simulations.js";

const HOSTS: number = 10_000;
/** Two take apart what the hybrid gains from alarms and from its shape. The last uses the decentralized one's energy. */
const VARIANTS: string[] = ["hybrid --no-alarms", "central --alarms", "hybrid --parameter 6"];

export const benchmark: Benchmark = {
  about: "The four frameworks running the learner on 10,000 hosts, on generated load or on a trace if given one",
  run(record, [trace]): void {
    const simulate = (name: string): ConsolidationResult => {
      const { result } = timedSimulation<ConsolidationResult>([
        ...fleetWords(HOSTS, trace),
        "--framework",
        ...name.split(" "),
      ]);
      const { slav, energyKwh, migrations, messages, decisionDelaySeconds } = result;
      const unit =
        `% of the time in violation, SLAV ${(100 * slav).toPrecision(3)}%, ${Math.round(energyKwh)} kWh, ` +
        `${migrations} migrations, ${Math.round(messages / HOSTS)} messages a host, ` +
        `${decisionDelaySeconds.toPrecision(2)} s from report to order`;
      record({ name, value: 100 * result.slatah, unit });
      return result;
    };
    const others = FRAMEWORKS.filter((name) => name !== "hybrid").map(simulate);
    const hybrid = simulate("hybrid");
    for (const key of ["slatah", "slav"] as const) {
      const value = hybrid[key] / Math.min(...others.map((result) => result[key]));
      record({ name: `the hybrid's ${key}`, value, unit: "of the best other's", atMost: 1 });
    }
    for (const variant of VARIANTS) simulate(variant);
  },
};
