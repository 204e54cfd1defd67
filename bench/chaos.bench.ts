// npm run bench -- chaos [KILLS [cgroup|signals]…]
import { type ChaosPlan, runChaos } from "../test/chaos/chaos.js";
import type { Benchmark } from "./support/benchmark.js";

const KILLS_FOR_EACH_MECHANISM = 500;
const JOBS_PER_KILL = 4;

export const benchmark: Benchmark = {
  about:
    "real jobs, terminals, steps and logins while daemons and supervisors are killed, the disk fills and the clock jumps",
  async run(record, [kills, ...mechanisms]): Promise<void> {
    const controller = new AbortController();
    const interrupt = (): void => controller.abort();
    process.once("SIGINT", interrupt);
    const daemonKills = Number(kills ?? KILLS_FOR_EACH_MECHANISM);
    const planFor = (mechanism: string, at: number): ChaosPlan => ({
      seed: Number(process.env.TEST_SEED ?? 1) + at,
      daemonKills,
      jobs: JOBS_PER_KILL * daemonKills,
      cpuControl: mechanism === "signals" ? "signals" : "auto",
      withLogins: mechanism !== "signals" && process.getuid!() === 0,
      interruption: controller.signal,
    });
    const plans = (mechanisms.length > 0 ? mechanisms : ["cgroup", "signals"]).map(planFor);
    const reports = await Promise.all(plans.map(runChaos));
    process.off("SIGINT", interrupt);
    for (const { mechanism, counts, violations } of reports) {
      for (const [name, value] of Object.entries(counts)) record({ name: `${mechanism}, ${name}`, value, unit: "" });
      for (const violation of violations) console.error(violation);
      record({ name: `${mechanism}, broken promises`, value: violations.length, unit: "", atMost: 0 });
    }
  },
};
