import { runChaos } from "../test/chaos/chaos.js";
import type { Benchmark } from "./support/benchmark.js";

const FULL_FORM = { seed: Number(process.env.TEST_SEED ?? 1), jobs: 2000, daemonKills: 200 };

export const benchmark: Benchmark = {
  about:
    "real jobs while daemons and supervisors are killed, the disk fills, the clock jumps and channels are overwritten",
  async run(record): Promise<void> {
    const controller = new AbortController();
    const interrupt = (): void => controller.abort();
    process.once("SIGINT", interrupt);
    const plan = { ...FULL_FORM, interruption: controller.signal };
    const reports = await Promise.all(
      (["auto", "signals"] as const).map((cpuControl) => runChaos({ ...plan, cpuControl })),
    );
    process.off("SIGINT", interrupt);
    for (const { mechanism, counts, violations } of reports) {
      for (const [name, value] of Object.entries(counts)) record({ name: `${mechanism}, ${name}`, value, unit: "" });
      for (const violation of violations) console.error(violation);
      record({ name: `${mechanism}, broken promises`, value: violations.length, unit: "", atMost: 0 });
    }
  },
};
