import { serialize } from "node:v8";
import { sumOf } from "../src/model/statistics.js";
import { GIB, KIB } from "../src/model/units.js";
import type { Member } from "../test/pool/simulation/member.js";
import { OPERATOR, SimulatedPool, work } from "../test/pool/simulation/simulated-pool.js";
import type { Benchmark } from "./support/benchmark.js";

const SIZES = [32, 256];
const SECONDS = 60;
const SECONDS_BETWEEN_SUBMITS = 10;

type Costs = Record<"reads" | "bytes read" | "memory", { mean: number; most: number }>;

/** What a daemon holds that could grow with its pool: its copy of etcd and its table of unfinished jobs, as V8 serializes them. */
function heldBytesOf({ services }: Member): number {
  const fields = Object.entries(services!.pool!.membership.state).filter(([name]) => !name.startsWith("_"));
  return serialize([fields, services!.jobs.active]).length;
}

/** Every machine submits a job each 10 s. They fill about 90% of the memory, and one in 20 names a machine at random. */
async function measure(size: number): Promise<Costs & { completed: number }> {
  const pool = await SimulatedPool.open(1, size);
  try {
    const { random, clock } = pool;
    const members = [...pool.members.values()];
    await pool.time.pass(10);
    for (const member of members) {
      member.reads = { count: 0, bytes: 0 };
      const submit = (): void => {
        const place = random.chance(0.05) ? { requestedNode: random.pick(members).name } : {};
        const settings = {
          memoryBytes: 4 * GIB,
          ...place,
          ...(!("requestedNode" in place) && random.chance(0.05) && { nodes: 2 }),
        };
        void member.services!.lab.submit([work(random.between(20, 50), settings)], OPERATOR);
        clock.after(SECONDS_BETWEEN_SUBMITS * 1000, submit);
      };
      clock.after(random.between(0, SECONDS_BETWEEN_SUBMITS * 1000), submit);
    }
    await pool.time.pass(SECONDS);
    const spread = (values: number[]): Costs["reads"] => ({
      mean: sumOf(values, (value) => value) / size,
      most: Math.max(...values),
    });
    return {
      reads: spread(members.map(({ reads }) => reads.count / SECONDS)),
      "bytes read": spread(members.map(({ reads }) => reads.bytes / SECONDS / KIB)),
      memory: spread(members.map((member) => heldBytesOf(member) / KIB)),
      completed: pool.runs.filter(({ exitCode }) => exitCode === 0).length / size,
    };
  } finally {
    pool.close();
  }
}

export const benchmark: Benchmark = {
  about: `what one daemon reads and holds in simulated pools of ${SIZES.join(" and ")} machines, under the same load on each`,
  async run(record): Promise<void> {
    const [small, large] = [await measure(SIZES[0]!), await measure(SIZES[1]!)];
    for (const [at, { completed }] of [small, large].entries())
      record({ name: `${SIZES[at]} machines: jobs completed for each`, value: completed, unit: "jobs" });
    for (const [cost, unit] of [
      ["reads", "a second"],
      ["bytes read", "KiB/s"],
      ["memory", "KiB"],
    ] as const) {
      for (const which of ["mean", "most"] as const) {
        const [few, many] = [small[cost][which], large[cost][which]];
        record({ name: `${cost}, ${which}: ${SIZES[0]} machines`, value: few, unit });
        record({ name: `${cost}, ${which}: ${SIZES[1]} machines`, value: many, unit });
        record({ name: `${cost}, ${which}: the one against the other`, value: many / few, unit: "times", atMost: 2 });
      }
    }
  },
};
