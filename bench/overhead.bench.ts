// npm run bench -- overhead [cgroup|signals] [idle|mixed|busy]
import { setTimeout as sleep } from "node:timers/promises";
import { sumOf } from "../src/model/statistics.js";
import type { Benchmark } from "./support/benchmark.js";
import { chosen, inLab, type Mechanism, PROGRAMS, SYSTEM_PATH } from "./support/cpu-lab.js";
import { childrenOf, memoryMib, onTwoCores, ownCpuSeconds } from "./support/kernel-accounts.js";

const JOBS = 50;
/** Long enough for the daemon's start-up compilation to end. */
const WARM_UP_SECONDS = 15;
const WINDOW_SECONDS = 15;

const SLEEP = "exec sleep 600";
const SPIN = "while :; do :; done";
const MIXES = {
  idle: (): string => SLEEP,
  mixed: (index: number): string => [PROGRAMS.pigz, PROGRAMS.make, PROGRAMS.python, PROGRAMS.light][index] ?? SLEEP,
  busy: (): string => SPIN,
};

export const benchmark: Benchmark = {
  about: `what the daemon and its supervisors cost with ${JOBS} running jobs`,
  run: (record, words) =>
    onTwoCores(async () => {
      for (const mechanism of chosen<Mechanism>(words, "cgroup", "signals")) {
        for (const mix of chosen(words, "idle", "mixed", "busy")) {
          await inLab(mechanism, async (lab) => {
            const ids: string[] = [];
            for (let index = 0; index < JOBS; index++)
              ids.push(await lab.submit(MIXES[mix](index), { environment: { PATH: SYSTEM_PATH } }));
            for (const id of ids) await lab.reaches(id, "running");
            await sleep(WARM_UP_SECONDS * 1000);

            const daemon = lab.daemon!.pid!;
            const supervisors = childrenOf(daemon);
            const spent = (): number => sumOf([daemon, ...supervisors], ownCpuSeconds);
            const [before, beganMs] = [spent(), performance.now()];
            await sleep(WINDOW_SECONDS * 1000);
            const percent = (100 * (spent() - before)) / ((performance.now() - beganMs) / 1000);

            const name = `${mechanism}, ${mix} jobs`;
            const each = sumOf(supervisors, (pid) => memoryMib(pid, "smaps_rollup", "Pss")) / supervisors.length;
            record({ name: `${name}, daemon and supervisors`, value: percent, unit: "% of a core", atMost: 2 });
            record({
              name: `${name}, daemon at its peak`,
              value: memoryMib(daemon, "status", "VmHWM"),
              unit: "MiB",
              atMost: 120,
            });
            record({ name: `${name}, each supervisor`, value: each, unit: "MiB" });
          });
        }
      }
    }),
};
