import type { FleetFigures } from "../src/compare/sharing/fleet.js";
import { COMPARED_POLICIES } from "../src/control/policies.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { timedSimulation } from "./support/simulations.js";

type Output = FleetFigures & { against: FleetFigures[] };

function figureOf(setting: string, figures: FleetFigures): Figure {
  const { policy, fractionOfOptimum, lowFractionOfOptimum, jain, utilization, targetsMet } = figures;
  const percent = (fraction: number): string => `${(100 * fraction).toFixed(1)}%`;
  const unit =
    `% of the optimum, worst 1% ${percent(lowFractionOfOptimum)}, Jain ${jain.toFixed(3)}, ` +
    `CPU ${percent(utilization.cpu)}, GPU ${percent(utilization.gpu)}, targets met ${percent(targetsMet)}`;
  return { name: `${setting}, ${policy}`, value: 100 * fractionOfOptimum, unit };
}

export const benchmark: Benchmark = {
  about: "The production loop on a simulated fleet, with workloads that come and go",
  run(record): void {
    const { result, cpuSeconds, peakMib } = timedSimulation<Output>(["sharing", "--hosts", 10_000]);
    record({ ...figureOf("10,000 hosts", result), atLeast: 98 });
    record({ name: "10,000 hosts: CPU time", value: cpuSeconds, unit: "s" });
    record({ name: "10,000 hosts: memory", value: peakMib, unit: "MiB" });
    const all = timedSimulation<Output>(["sharing", "--hosts", 400, "--against", COMPARED_POLICIES.join()]).result;
    for (const figures of [all, ...all.against]) record(figureOf("400 hosts", figures));
    const brief = timedSimulation<Output>(["sharing", "--hosts", 400, "--lifetime", "5s"]).result;
    record(figureOf("400 hosts, workloads that stay 5 s", brief));
  },
};
