import { once } from "node:events";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { WebSocket } from "ws";
import { Home } from "../src/host/home.js";
import { jobPath } from "../src/model/job.js";
import { KIB, MIB } from "../src/model/units.js";
import { leaksOf } from "../test/chaos/traces.js";
import { Lab, until } from "../test/support/lab.js";
import type { Benchmark } from "./support/benchmark.js";

const SECONDS = Number(process.env.SOAK_SECONDS ?? 240);
const ROUND_MS = 400;
const ARRAY_TASKS = 8;
const JOBS_PER_ROUND = ARRAY_TASKS + 2;

interface Gauge {
  name: string;
  unit: string;
  /** How much higher the peak of the last quarter may be than that of the second. */
  mostGrowth: number;
  read(pid: number, home: Home): number;
}

const GAUGES: Gauge[] = [
  {
    name: "memory",
    unit: "MiB",
    mostGrowth: 1.15,
    read: (pid) => (Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "latin1"))![1]) * KIB) / MIB,
  },
  { name: "descriptors", unit: "", mostGrowth: 1.25, read: (pid) => readdirSync(`/proc/${pid}/fd`).length },
  {
    name: "database and its journal",
    unit: "MiB",
    mostGrowth: 1.15,
    read: (_pid, { database }) => (statSync(database).size + statSync(`${database}-wal`).size) / MIB,
  },
];

/** A little of everything that users do, including walking away in the middle. No two commands are alike. */
async function round(lab: Lab, number: number): Promise<void> {
  const { api, url } = lab;
  const array = await lab.submit(`seq ${number}`, { array: `1-${ARRAY_TASKS}`, name: `round ${number}` });
  const followed = await lab.submit(`echo ${number}; exec sleep 60`, { maxCpus: 0.5 });
  const attached = await lab.submit(`echo ${number}; exec cat`, { attached: true });
  const paths = [jobPath(attached, "streams/stdout"), jobPath(attached, "streams/stderr")];
  const streams = await Promise.all(
    [...paths, `${jobPath(followed, "log")}?follow=true`].map((path) => api.open("GET", path)),
  );
  const viewer = new WebSocket(`${url.replace("http", "ws")}/api/v1/stream`);
  await Promise.all([once(viewer, "message"), once(streams[0]!, "data"), once(streams[2]!, "data")]);
  await api.call("POST", jobPath(followed, "pause"));
  await (await fetch(`${url}/metrics?jobs=true`)).text();
  await api.get("/jobs", { all: true, limit: 50 });

  viewer.terminate();
  for (const stream of streams) stream.on("error", () => {}).destroy();
  await api.call("POST", jobPath(followed, "cancel"), {});
  await Promise.all([array, followed, attached].map((id) => lab.ended(id)));
}

export const benchmark: Benchmark = {
  about: "whether the daemon's memory, descriptors and database level off under a steady stream of jobs",
  async run(record): Promise<void> {
    const lab = await new Lab().serve(["--keep-jobs", "10s", "--keep-logs", "5s"]);
    try {
      const peaks = GAUGES.map(() => [0, 0, 0, 0]);
      const beganMs = performance.now();
      let rounds = 0;
      for (let quarter = 0; quarter < 4; quarter = Math.floor((4 * (performance.now() - beganMs)) / (SECONDS * 1000))) {
        await Promise.all([round(lab, rounds++), sleep(ROUND_MS)]);
        for (const [at, { read }] of GAUGES.entries()) {
          peaks[at]![quarter] = Math.max(peaks[at]![quarter]!, read(lab.daemon!.pid!, new Home(lab.home)));
        }
      }

      record({ name: `jobs in ${SECONDS} s`, value: rounds * JOBS_PER_ROUND, unit: "" });
      for (const [at, { name, unit, mostGrowth }] of GAUGES.entries()) {
        const [, second, , last] = peaks[at] as [number, number, number, number];
        record({ name: `${name}, peak of the last quarter`, value: last, unit });
        record({
          name: `${name}, against the second quarter`,
          value: last / second,
          unit: "times",
          atMost: mostGrowth,
        });
      }
      const { logs } = new Home(lab.home);
      const madeAtMs = readdirSync(logs).map((id) => statSync(join(logs, id), { throwIfNoEntry: false })?.mtimeMs);
      const oldestSeconds = (Date.now() - Math.min(...madeAtMs.map((atMs) => atMs ?? Date.now()))) / 1000;
      record({ name: "age of the oldest log", value: oldestSeconds, unit: "s", atMost: 30 });
      await until(() => leaksOf(lab).length === 0).catch(() => console.error(leaksOf(lab).join("\n")));
      record({ name: "processes, cgroups and folders left", value: leaksOf(lab).length, unit: "", atMost: 0 });
    } finally {
      await lab.close();
    }
  },
};
