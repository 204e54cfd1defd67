import { Random } from "../src/model/random.js";
import { sumOf } from "../src/model/statistics.js";
import { DEFAULT_QUEUE_SETTINGS, type PreemptionSettings } from "../src/schedule/settings.js";
import { victimMethod } from "../src/schedule/victims/methods.js";
import { rankerOf } from "../src/schedule/victims/objectives.js";
import { type VictimProblem, victimProblem } from "../test/schedule/crowded-hosts.js";
import type { Benchmark } from "./support/benchmark.js";
import { userMillisecondsEach } from "./support/timing.js";

const HOSTS = 50;
const JOBS_EACH = 20;
const DEFAULTS = DEFAULT_QUEUE_SETTINGS.preemption;
const LEAST_TIMED_MS = 200;

/** The total price of the victims, and the CPU time that choosing them took. */
function measure(problems: readonly VictimProblem[], changes: Partial<PreemptionSettings>): [number, number] {
  const { choose } = victimMethod({ ...DEFAULTS, ...changes });
  const { price } = rankerOf(DEFAULTS.ranking);
  let total = 0;
  const timeMs = userMillisecondsEach(LEAST_TIMED_MS, () => {
    total = sumOf(problems, ({ shortfall, candidates }) => price(choose(shortfall, candidates)!.cost));
  });
  return [total, timeMs];
}

export const benchmark: Benchmark = {
  about: `choosing victims on ${HOSTS} random hosts of ${JOBS_EACH} jobs: quality and CPU time against exhaustive search`,
  run(record): void {
    const random = new Random(1);
    const problems = Array.from({ length: HOSTS }, () => victimProblem(random, JOBS_EACH));
    const [bestPrice, exhaustiveMs] = measure(problems, { method: "exhaustive" });
    const [firstFitPrice] = measure(problems, { method: "first-fit" });
    record({ name: "exhaustive search", value: exhaustiveMs / HOSTS, unit: "ms a host" });
    const rivals: Array<Partial<PreemptionSettings>> = [
      ...(["youngest-first", "fewest-victims", "least-overhead"] as const).map((method) => ({ method })),
      ...[1, 2, 4, DEFAULTS.k, 32, Infinity].map((k) => ({ k })),
    ];
    for (const rival of rivals) {
      const [price, timeMs] = measure(problems, rival);
      const name = rival.method ?? `Best-KFF, k = ${rival.k}`;
      const isDefault = rival.k === DEFAULTS.k;
      const closed = (100 * (firstFitPrice - price)) / (firstFitPrice - bestPrice);
      record({ name: `${name}, gap closed`, value: closed, unit: "%", ...(isDefault && { atLeast: 90 }) });
      const share = (100 * timeMs) / exhaustiveMs;
      record({ name: `${name}, time`, value: share, unit: "% of exhaustive", ...(isDefault && { atMost: 5 }) });
    }
  },
};
