import { DEFAULT_QUEUE_SETTINGS } from "../src/schedule/settings.js";
import { replay } from "../src/sim/queue/replay.js";
import { scenarioOf } from "../src/sim/queue/scenario.js";
import { readTrace } from "../src/sim/queue/traces/read.js";
import type { Benchmark } from "./support/benchmark.js";

export const benchmark: Benchmark = {
  about: "Best-KFF against first fit on a batch log with reservations added (simulated)",
  data: "KTH_SWF_FILE [FRACTION…]",
  run(record, [path, ...fractions]): void {
    const workload = readTrace(path!);
    for (const reservations of fractions.length > 0 ? fractions.map(Number) : [0.1, 0.2, 0.3]) {
      const scenario = scenarioOf(workload, { seed: 1, reservations });
      const firstFit = replay(scenario, { ...DEFAULT_QUEUE_SETTINGS.preemption, method: "first-fit" });
      const bestKff = replay(scenario, DEFAULT_QUEUE_SETTINGS.preemption);
      const targets = [
        ["preemptions", { atMost: 0.999 }],
        ["preemptionSeconds", { atMost: 0.999 }],
        ["utilization", { atLeast: 1 }],
        ["reservationWaitSeconds", null],
        ["energyKwh", null],
        ["meanWaitSeconds", null],
      ] as const;
      for (const [key, target] of targets) {
        const name = `${100 * reservations}% reserved, ${key}`;
        record({ name: `${name}, first fit`, value: firstFit[key], unit: "" });
        record({ name: `${name}, Best-KFF`, value: bestKff[key], unit: "" });
        if (target) record({ name, value: bestKff[key] / firstFit[key], unit: "of first fit's", ...target });
      }
    }
  },
};
