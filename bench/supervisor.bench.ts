// npm run bench -- supervisor [cgroup|signals] [start|idle|busy]
import { spawn } from "node:child_process";
import { once } from "node:events";
import { median, sumOf } from "../src/model/statistics.js";
import { Rig } from "../test/host/process/rig.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { chosen, type Mechanism } from "./support/cpu-lab.js";
import { childrenOf, onTwoCores, ownCpuSeconds } from "./support/kernel-accounts.js";
import { millisecondsUntil } from "./support/timing.js";

const STARTS = 200;
const JOBS = 50;
const WARM_UP_ROUNDS = 300;
const WARM_UP_SECONDS = 2;
const WINDOW_SECONDS = 6;

async function starting(rig: Rig): Promise<Figure> {
  const [ours, plain]: [number[], number[]] = [[], []];
  for (let round = 0; round < STARTS; round++) {
    ours.push(await millisecondsUntil(() => rig.start(["true"]).ended));
    plain.push(await millisecondsUntil(() => once(spawn("true"), "close")));
  }
  const name = `running "true" took ${median(ours).toFixed(1)} ms`;
  return { name, value: median(ours) / median(plain), unit: "times child_process.spawn", atMost: 2 };
}

async function controlling(rig: Rig, mix: "idle" | "busy"): Promise<Figure> {
  const jobs = Array.from({ length: JOBS }, () => rig.shell(mix === "idle" ? "exec sleep 600" : "while :; do :; done"));
  await Promise.all(jobs.map((job) => job.started));
  const controls: Parameters<Rig["control"]>[1] = jobs.map((job, index) => [job, { weight: 1 + (index % 3) }]);
  // In a daemon, V8 spends the first minute compiling this loop.
  for (let round = 0; round < WARM_UP_ROUNDS; round++) await rig.control(0.001, controls);
  await rig.control(WARM_UP_SECONDS, controls);
  const pids = [process.pid, ...childrenOf(process.pid)];
  // This process is read last and then first, so that the reading itself is left out.
  const before = sumOf(pids.toReversed(), ownCpuSeconds);
  const elapsedMs = await millisecondsUntil(() => rig.control(WINDOW_SECONDS, controls));
  const value = (100 * (sumOf(pids, ownCpuSeconds) - before)) / (elapsedMs / 1000);
  return { name: `measuring and enforcing ${JOBS} ${mix} jobs`, value, unit: "% of a core", atMost: 0.8 };
}

export const benchmark: Benchmark = {
  about: "the supervisors and the CPU mechanisms alone, with no daemon",
  run: (record, words) =>
    onTwoCores(async () => {
      for (const mechanism of chosen<Mechanism>(words, "cgroup", "signals")) {
        for (const part of chosen(words, "start", "idle", "busy")) {
          const rig = new Rig(mechanism);
          const measuring = part === "start" ? starting(rig) : controlling(rig, part);
          const figure = await measuring.finally(() => rig.dispose());
          record({ ...figure, name: `${rig.processes.mechanism}, ${figure.name}` });
        }
      }
    }),
};
