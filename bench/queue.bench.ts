import { basename } from "node:path";
import { formatPercent } from "../src/model/units.js";
import { DEFAULT_QUEUE_SETTINGS } from "../src/schedule/settings.js";
import { scenarioOf } from "../src/sim/queue/scenario.js";
import { type QueueRun, studyQueue, summarizeSeeds } from "../src/sim/queue/study.js";
import { readTrace } from "../src/sim/queue/traces/read.js";
import type { Benchmark } from "./support/benchmark.js";

const SEEDS: number[] = [1, 2, 3, 4, 5];
const RESERVED: number = 0.2;
/** Taken from the end of a log, since Best-KFF's weights were chosen on the start of KTH's. */
const JOBS: number = 8000;
const METHODS = ["best-kff", "fewest-victims", "easy-backfill", "first-fit"] as const;
const MEASURES = [
  "preemptions",
  "preemptionSeconds",
  "utilization",
  "meanWaitSeconds",
  "reservationWaitSeconds",
] as const;

export const benchmark: Benchmark = {
  about: `Best-KFF, EASY backfill and first fit on the last ${JOBS} jobs of each log, with reservations added (simulated)`,
  data: "LOG…",
  run(record, paths): void {
    const { k, ranking } = DEFAULT_QUEUE_SETTINGS.preemption;
    for (const path of paths) {
      const whole = readTrace(path);
      const jobs = whole.jobs.toSorted((first, second) => first.submitSeconds - second.submitSeconds).slice(-JOBS);
      const bySeed = SEEDS.map((seed): QueueRun[] =>
        studyQueue(scenarioOf({ ...whole, jobs }, { seed, reservations: RESERVED }), {
          methods: METHODS,
          ks: [k],
          ranking,
        }),
      );
      for (const { preemption, intervals, changes } of summarizeSeeds(bySeed)) {
        for (const key of MEASURES) {
          const [low, change, high] = [changes[key].low, changes[key].mean, changes[key].high].map((part) =>
            formatPercent(part, 1),
          );
          record({
            name: `${basename(path)}, ${preemption}, ${key}`,
            value: intervals[key].mean,
            unit: `± ${intervals[key].margin.toPrecision(2)}${Number.isNaN(changes[key].mean) ? "" : `; change from first fit ${change} (${low} to ${high})`}`,
          });
        }
      }
    }
  },
};
