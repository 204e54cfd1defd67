import { setTimeout as sleep } from "node:timers/promises";
import type { NodeStatus } from "../src/model/lab.js";
import { quantile } from "../src/model/statistics.js";
import { EtcdPool } from "../test/support/etcd.js";
import { until } from "../test/support/lab.js";
import { findProgram } from "../test/support/tools.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

const SIZES = [2, 8, 32];
const GROUP_SIZE = 4;
const JOBS_PER_MACHINE = 8;
const IDLE_MS = 6000;

/** Counts every key that is put or deleted meanwhile. */
function writesDuring(pool: EtcdPool, action: () => Promise<unknown>): Promise<number> {
  return pool.ask(async (client) => {
    let writes = 0;
    const watcher = await client.watch().prefix("/").create();
    watcher.on("data", ({ events }) => {
      writes += events.length;
    });
    await action();
    await watcher.cancel();
    return writes;
  });
}

/** Each machine in turn submits a job, which runs for long enough to overlap with the next few. */
async function measure(pool: EtcdPool, record: (figure: Figure) => void): Promise<number> {
  const size = pool.labs.length;
  const delaysMs: number[] = [];
  const writes = await writesDuring(pool, async () => {
    for (let job = 0; job < size * JOBS_PER_MACHINE; job++) {
      const lab = pool.labs[job % size]!;
      const startMs = Date.now();
      await lab.submit(`date +%s%3N > started-${job}; sleep 0.3`);
      delaysMs.push(Number(await until(() => lab.read(`started-${job}`))) - startMs);
    }
    await sleep(IDLE_MS);
  });
  record({ name: `${size} daemons: submit to start, median`, value: quantile(delaysMs, 0.5), unit: "ms" });
  record({ name: `${size} daemons: submit to start, 95th percentile`, value: quantile(delaysMs, 0.95), unit: "ms" });
  record({
    name: `${size} daemons: writes for each machine's ${JOBS_PER_MACHINE} jobs`,
    value: writes / size,
    unit: "keys",
  });
  return writes / size;
}

async function replaceLead(pool: EtcdPool, record: (figure: Figure) => void): Promise<void> {
  const [lead, next] = pool.labs;
  const startMs = performance.now();
  await lead!.killDaemon();
  await until(async () =>
    (await next!.api.get<NodeStatus[]>("/nodes")).some((node) => node.lead && node.group === 0 && node.name !== "n0"),
  );
  record({ name: "a killed lead is replaced in", value: (performance.now() - startMs) / 1000, unit: "s", atMost: 10 });
}

export const benchmark: Benchmark = {
  about: `placement delay and etcd writes in pools of ${SIZES.join(", ")} daemons, in groups of ${GROUP_SIZE}`,
  async run(record): Promise<void> {
    if (!findProgram("etcd")) return console.log("  needs etcd on PATH");
    const pool = await new EtcdPool().start();
    try {
      const writes: number[] = [];
      for (const size of SIZES) {
        while (pool.labs.length < size) await pool.add(`n${pool.labs.length}`, ["--group-size", String(GROUP_SIZE)]);
        writes.push(await measure(pool, record));
      }
      record({
        name: "writes for each machine, 32 daemons against 8",
        value: writes[2]! / writes[1]!,
        unit: "times",
        atMost: 1.25,
      });
      await replaceLead(pool, record);
    } finally {
      await pool.close();
    }
  },
};
