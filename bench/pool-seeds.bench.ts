import { sum } from "../src/model/statistics.js";
import { runTrial } from "../test/pool/simulation/trial.js";
import type { Benchmark } from "./support/benchmark.js";

export const benchmark: Benchmark = {
  about: "a simulated pool under seeded faults; POOL_SEEDS=FIRST-LAST chooses the seeds, which are 1-1000 by default",
  async run(record): Promise<void> {
    const [first = 1, last = first] = (process.env.POOL_SEEDS ?? "1-1000").split("-").map(Number);
    const faults = new Map<string, number>();
    let [jobs, spanningJobs, failedSeeds] = [0, 0, 0];
    for (let seed = first; seed <= last; seed++) {
      const result = await runTrial(seed);
      for (const [kind, count] of result.faults) faults.set(kind, (faults.get(kind) ?? 0) + count);
      jobs += result.jobs;
      spanningJobs += result.spanningJobs;
      failedSeeds += Number(result.problems.length > 0);
      for (const problem of result.problems) console.log(`  seed ${seed}: ${problem}`);
    }
    const seeds = last - first + 1;
    record({ name: "seeds", value: seeds, unit: "seeds" });
    record({ name: "jobs", value: jobs, unit: "jobs" });
    record({ name: "jobs on several machines", value: spanningJobs, unit: "jobs" });
    for (const [name, value] of [...faults].sort()) record({ name, value, unit: "faults" });
    record({ name: "faults in all", value: sum([...faults.values()]), unit: "faults", atLeast: 10 * seeds });
    record({ name: "seeds with a broken promise", value: failedSeeds, unit: "seeds", atMost: 0 });
  },
};
