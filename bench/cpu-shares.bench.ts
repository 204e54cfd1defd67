// npm run bench -- cpu-shares [cgroup|signals] [pigz-make|python-pigz|python-make|settling|light|cpulimit]
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { sum } from "../src/model/statistics.js";
import { findProgram } from "../test/support/tools.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { type CpuLab, chosen, inLab, type Mechanism, PROGRAMS, type Program, SYSTEM_PATH } from "./support/cpu-lab.js";
import { onTwoCores, treeCpuSeconds } from "./support/kernel-accounts.js";

type Recorder = (figure: Figure) => void;
type Pair = [Program, Program];

const TARGETS = { cgroup: { points: 2, busy: 0.95 }, signals: { points: 3, busy: 0.9 } } as const;
const SETTLE_SECONDS = 2;
const WINDOW_SECONDS = 10;
const BASELINE_SECONDS = 4;
/** A window of one second holds only 200 ticks, so it is allowed more error than the long one. */
const SETTLED_POINTS = 5;
const SAMPLES_PER_SECOND = 4;

async function coresUsed(pids: number[], seconds: number): Promise<number[]> {
  const [before, beganMs] = [pids.map(treeCpuSeconds), performance.now()];
  await sleep(seconds * 1000);
  const [after, endedMs] = [pids.map(treeCpuSeconds), performance.now()];
  return after.map((total, index) => (total - before[index]!) / ((endedMs - beganMs) / 1000));
}

function percentages(amounts: number[]): number[] {
  return amounts.map((amount) => (100 * amount) / sum(amounts));
}

function errorPoints(used: number[], weights: number[]): number {
  const due = percentages(weights);
  return Math.max(...percentages(used).map((share, index) => Math.abs(share - due[index]!)));
}

function split(used: number[]): string {
  return percentages(used)
    .map((share) => share.toFixed(1))
    .join(":");
}

/** Runs programs with no daemon, in one session as from one terminal. */
function uncontrolled<T>(programs: Program[], action: (pids: number[], lab: CpuLab) => Promise<T>): Promise<T> {
  return inLab(null, async (lab) => {
    const children = programs.map((program) =>
      spawn("sh", ["-c", PROGRAMS[program]], { cwd: lab.work, env: { PATH: SYSTEM_PATH }, stdio: "ignore" }),
    );
    try {
      await sleep(500);
      return await action(
        children.map((child) => child.pid!),
        lab,
      );
    } finally {
      await Promise.all(children.map(end));
    }
  });
}

async function end(child: ChildProcess): Promise<void> {
  const exited = once(child, "exit");
  // cpulimit may have left it stopped.
  if (child.kill("SIGTERM") && child.kill("SIGCONT")) await exited;
}

function launch(lab: CpuLab, program: Program, weight: number): ReturnType<CpuLab["launch"]> {
  return lab.launch(PROGRAMS[program], ["--weight", String(weight)]);
}

async function shares(pair: Pair, mechanisms: Mechanism[], record: Recorder): Promise<void> {
  const free = await uncontrolled(pair, (pids) => coresUsed(pids, BASELINE_SECONDS));
  record({ name: `no control, ${pair.join(":")} got ${split(free)}, busy`, value: sum(free), unit: "cores" });
  for (const mechanism of mechanisms) {
    for (const weights of [
      [1, 1],
      [1, 3],
    ]) {
      const used = await inLab(mechanism, async (lab) => {
        const jobs = [await launch(lab, pair[0], weights[0]!), await launch(lab, pair[1], weights[1]!)];
        await sleep(SETTLE_SECONDS * 1000);
        return coresUsed(
          jobs.map((job) => job.pid!),
          WINDOW_SECONDS,
        );
      });
      const name = `${mechanism}, ${pair.join(":")} at ${weights.join(":")}`;
      const { points, busy } = TARGETS[mechanism];
      record({
        name: `${name} got ${split(used)}, off by`,
        value: errorPoints(used, weights),
        unit: "points",
        atMost: points,
      });
      record({ name: `${name}, busy`, value: sum(used) / sum(free), unit: "of no control", atLeast: busy });
    }
  }
}

/** The start of the first one-second window from which on, for five seconds in all, every window has fair shares. */
async function secondsToSettle(pids: number[], weights: number[]): Promise<number> {
  const totals = [pids.map(treeCpuSeconds)];
  let settledAt = 0;
  for (let sample = 1; sample <= 5 * SAMPLES_PER_SECOND; sample++) {
    await sleep(1000 / SAMPLES_PER_SECOND);
    totals.push(pids.map(treeCpuSeconds));
    const first = sample - SAMPLES_PER_SECOND;
    if (first < 0) continue;
    const used = totals[sample]!.map((total, index) => total - totals[first]![index]!);
    if (errorPoints(used, weights) > SETTLED_POINTS) settledAt = (first + 1) / SAMPLES_PER_SECOND;
  }
  return settledAt;
}

function settling(mechanism: Mechanism, record: Recorder): Promise<void> {
  return inLab(mechanism, async (lab) => {
    const pids = [(await launch(lab, "python", 1)).pid!, (await launch(lab, "make", 3)).pid!];
    await sleep(SETTLE_SECONDS * 1000);
    const visitor = await launch(lab, "pigz", 4);
    const arrival = await secondsToSettle([...pids, visitor.pid!], [1, 3, 4]);
    process.kill(visitor.pid!);
    const exit = await secondsToSettle(pids, [1, 3]);
    record({ name: `${mechanism}, settled after an arrival`, value: arrival, unit: "s", atMost: SETTLE_SECONDS });
    record({ name: `${mechanism}, settled after an exit`, value: exit, unit: "s", atMost: SETTLE_SECONDS });
  });
}

async function lightJob(mechanisms: Mechanism[], record: Recorder): Promise<void> {
  const ticks = async (lab: CpuLab): Promise<number> => {
    const before = lab.read("ticks").length;
    await sleep(BASELINE_SECONDS * 1000);
    return lab.read("ticks").length - before;
  };
  const programs: Program[] = ["light", "pigz", "make"];
  const alone = await uncontrolled(["light"], (_, lab) => ticks(lab));
  const unit = "of its rate alone";
  const crowded = await uncontrolled(programs, (_, lab) => ticks(lab));
  record({ name: "no control, a light job beside pigz and make", value: crowded / alone, unit });
  for (const mechanism of mechanisms) {
    const controlled = await inLab(mechanism, async (lab) => {
      for (const program of programs) await launch(lab, program, 1);
      await sleep(SETTLE_SECONDS * 1000);
      return ticks(lab);
    });
    const atLeast = TARGETS[mechanism].busy;
    record({ name: `${mechanism}, a light job beside pigz and make`, value: controlled / alone, unit, atLeast });
  }
}

/** The nearest that cpulimit comes to 1:3 is to hold the first program to a quarter of the two cores. */
async function cpulimit(record: Recorder): Promise<void> {
  if (!findProgram("cpulimit")) return console.log("  cpulimit is not installed, so it is not compared");
  const pairs: Pair[] = [
    ["pigz", "make"],
    ["make", "pigz"],
  ];
  for (const pair of pairs) {
    const used = await uncontrolled(pair, async (pids) => {
      const limiter = spawn("cpulimit", ["--quiet", "--limit", "50", "--pid", String(pids[0])], { stdio: "ignore" });
      await sleep(SETTLE_SECONDS * 1000);
      return coresUsed(pids, WINDOW_SECONDS).finally(() => end(limiter));
    });
    const name = `cpulimit, ${pair.join(":")} at 1:3 got ${split(used)}, off by`;
    record({ name, value: errorPoints(used, [1, 3]), unit: "points" });
  }
}

export const benchmark: Benchmark = {
  about: "real programs on two cores under the real daemon, judged by the kernel's accounts",
  run: (record, words) =>
    onTwoCores(async () => {
      const mechanisms = chosen<Mechanism>(words, "cgroup", "signals");
      for (const part of chosen(words, "pigz-make", "python-pigz", "python-make", "settling", "light", "cpulimit")) {
        if (part === "settling") for (const mechanism of mechanisms) await settling(mechanism, record);
        else if (part === "light") await lightJob(mechanisms, record);
        else if (part === "cpulimit") await cpulimit(record);
        else await shares(part.split("-") as Pair, mechanisms, record);
      }
    }),
};
