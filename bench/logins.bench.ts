// npm run bench -- logins [cpu|sessions|gpu|prompt|delay|cost]    as root, with sshd on PATH
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { median, quantile, sumOf } from "../src/model/statistics.js";
import { busyFraction, GpuDouble, gpuJob } from "../test/gpu-double/double.js";
import { until } from "../test/support/lab.js";
import { cpuCgroupOf, GROUP, LoginLab, spinners, spinnersInSessions } from "../test/support/login-lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { chosen } from "./support/cpu-lab.js";
import { childrenOf, onTwoCores, ownCpuSeconds, treeCpuSeconds } from "./support/kernel-accounts.js";

const SETTLE_MS = 4000;
const WINDOW_MS = 10_000;
const GOVERN = ["--multi-user", "--govern", `@${GROUP}`];
const SLEEPERS = 2000;
/** Works for 5 ms and sleeps for 20, and prints how many rounds it made in a second. */
const LIGHT = `import time
began, rounds = time.monotonic(), 0
while time.monotonic() < began + 5:
    until = time.process_time() + 0.005
    while time.process_time() < until: pass
    time.sleep(0.02); rounds += 1
print(rounds / 5)`;
const SHORT_TASKS = "all: $(addprefix t,$(shell seq 20000))\nt%:\n\t@head -c 1000000 /dev/urandom | gzip >/dev/null\n";

type Record = (figure: Figure) => void;

async function inLab(use: (lab: LoginLab) => Promise<void>): Promise<void> {
  const lab = await LoginLab.start();
  try {
    await lab.startSshd();
    await use(lab);
  } finally {
    await lab.close();
  }
}

function half(name: string, first: number, second: number, points: number | null): Figure {
  const target = points === null ? {} : { atLeast: 50 - points, atMost: 50 + points };
  return { name, value: (100 * first) / (first + second), unit: "%", ...target };
}

async function cpuHalf(name: string, pids: number[], points: number | null): Promise<Figure> {
  await sleep(SETTLE_MS);
  const before = pids.map(treeCpuSeconds);
  await sleep(WINDOW_MS);
  const [own, others] = pids.map((pid, at) => treeCpuSeconds(pid) - before[at]!);
  return half(name, own!, others!, points);
}

async function cpuShares(record: Record): Promise<void> {
  await inLab(async (lab) => {
    await lab.serve(GOVERN);
    const first = await lab.startOverSsh("first", spinners(12));
    for (const loops of [2, 1]) {
      const id = await lab.ok(["submit", "--", "sh", "-c", spinners(loops)], lab.as("third"));
      record(
        await cpuHalf(
          `12 loops in a login, against a job of ${loops}`,
          [first, (await lab.reaches(id, "running")).pid!],
          2,
        ),
      );
      await lab.ok(["cancel", id]);
    }
    const second = await lab.startOverSsh("second", spinners(2));
    record(await cpuHalf("12 loops in a login, against a login of 2", [first, second], 2));
    await lab.stop();
    record(await cpuHalf("the same with no daemon", [first, second], null));
  });
}

async function sessionShares(record: Record): Promise<void> {
  await inLab(async (lab) => {
    const pids = [
      await lab.startOverSsh("first", spinnersInSessions(12)),
      await lab.startOverSsh("second", spinners(2)),
    ];
    record(await cpuHalf("12 loops in 12 sessions, against 2 in one, with no daemon", pids, null));
    await lab.serve(GOVERN);
    record(await cpuHalf("the same, governed", pids, 2));
  });
}

async function gpuShares(record: Record): Promise<void> {
  const double = await GpuDouble.start();
  const measure = async (name: string, other: string, points: number | null): Promise<void> => {
    await sleep(SETTLE_MS);
    const before = await double.ledger();
    await sleep(WINDOW_MS);
    const after = await double.ledger();
    record(half(name, busyFraction(before, after, "first"), busyFraction(before, after, other), points));
  };
  await inLab(async (lab) => {
    await lab.serve(GOVERN, { env: double.environment });
    await lab.ok(["logins", "install"]);
    const line = (label: string, processes: number): string =>
      lab.onDouble(double, label, gpuJob({ processes, kernels: 4 }));
    await lab.startOverSsh("first", `exec sh -lc '${line("first", 12)}'`);
    const id = await lab.ok(["submit", "--gpus", "1", "--", "sh", "-c", line("third", 1)], lab.as("third"));
    await measure("12 GPU processes in a login, against a job of 1", "third", 3);
    await lab.ok(["cancel", id]);
    await lab.startOverSsh("second", `exec sh -lc '${line("second", 1)}'`);
    await measure("12 GPU processes in a login, against a login of 1", "second", 3);
    await lab.stop();
    await measure("the same with no daemon", "second", null);
  }).finally(() => double.stop());
}

async function promptness(record: Record): Promise<void> {
  await inLab(async (lab) => {
    const light = `python3 ${lab.work}/${lab.write("light.py", LIGHT)}`;
    const alone = Number(await lab.overSsh("first", light));
    const hogs = {
      "12 loops": spinners(12),
      "make -j12 of short tasks": `make -j12 -f ${lab.work}/${lab.write("Makefile", SHORT_TASKS)}`,
    };
    // In one session, where the kernel's autogroups do not keep them apart.
    const besideHogs = async (condition: string, atLeast?: number): Promise<void> => {
      for (const [hog, line] of Object.entries(hogs)) {
        const rate = await lab.overSsh("first", `(${line}) >/dev/null 2>&1 & sleep 3; ${light}`);
        await lab.endProcessesOf("first");
        const name = `a light process beside its user's ${hog}, ${condition}`;
        record({ name, value: (100 * Number(rate)) / alone, unit: "% of its rate alone", atLeast });
      }
    };
    await besideHogs("with no daemon");
    await lab.serve(GOVERN);
    await besideHogs("governed", 80);
  });
}

async function delays(record: Record): Promise<void> {
  await inLab(async (lab) => {
    await lab.serve(GOVERN);
    const isGoverned = (pid: number): boolean => cpuCgroupOf(pid).includes("/login-");
    const ageSeconds = (pid: number): number =>
      Number.parseFloat(readFileSync("/proc/uptime", "latin1")) -
      Number(readFileSync(`/proc/${pid}/stat`, "latin1").split(") ")[1]!.split(" ")[19]) / 100;
    const shells: number[] = [];
    const ages: number[] = [];
    for (let count = 0; count < 20; count++) {
      await sleep(Math.random() * 250);
      const pid = await lab.startOverSsh(count % 2 ? "first" : "second", "exec sleep 600");
      await until(() => isGoverned(pid));
      shells.push(pid);
      ages.push(ageSeconds(pid));
    }
    record({ name: "from a session's start until it is governed, median of 20", value: median(ages), unit: "s" });
    record({ name: "the longest, first logins included", value: quantile(ages, 1), unit: "s", atMost: 1 });
    for (const signal of ["SIGSTOP", "SIGKILL"] as const) {
      await until(() => shells.every(isGoverned));
      const beganMs = performance.now();
      lab.daemon!.kill(signal);
      await until(() => !shells.some(isGoverned));
      record({
        name: `from the daemon's ${signal} until all are free`,
        value: (performance.now() - beganMs) / 1000,
        unit: "s",
        atMost: 2,
      });
      lab.daemon!.kill("SIGCONT");
    }
  });
}

/** Two daemons run side by side: one sees the sleepers as outside load, and the other governs them. */
async function cost(record: Record): Promise<void> {
  await inLab(async (governing) => {
    await inLab(async (naming) => {
      await Promise.all([governing.serve(GOVERN), naming.serve(["--multi-user"])]);
      await governing.startOverSsh("first", "exec sleep 600");
      const daemons = [naming, governing].map(({ daemon }) => [daemon!.pid!, ...childrenOf(daemon!.pid!)]);
      const percents = async (): Promise<number[]> => {
        await sleep(1.5 * WINDOW_MS);
        const spent = (): number[] => daemons.map((pids) => sumOf(pids, ownCpuSeconds));
        const before = spent();
        await sleep(2 * WINDOW_MS);
        return spent().map((seconds, at) => (100 * (seconds - before[at]!)) / ((2 * WINDOW_MS) / 1000));
      };
      const few = await percents();
      await governing.overSsh("first", `for n in $(seq ${SLEEPERS}); do sleep 600 & done >/dev/null 2>&1`);
      const many = await percents();
      ["outside", "governed"].forEach((kind, at) => {
        record({ name: `an idle daemon that leaves them ${kind}`, value: few[at]!, unit: "% of a core" });
        const name = `its rise with ${SLEEPERS} sleeping processes`;
        record({ name, value: many[at]! - few[at]!, unit: "% of a core", atMost: 1 });
      });
    });
  });
}

const PARTS = { cpu: cpuShares, sessions: sessionShares, gpu: gpuShares, prompt: promptness, delay: delays, cost };

export const benchmark: Benchmark = {
  about: "governed logins under a real sshd: shares by the kernel's accounts, delays and cost",
  run: (record, words) =>
    onTwoCores(async () => {
      for (const part of chosen(words, "cpu", "sessions", "gpu", "prompt", "delay", "cost")) await PARTS[part](record);
    }),
};
