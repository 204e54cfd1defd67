import { setTimeout as sleep } from "node:timers/promises";
import type { Job } from "../src/model/job.js";
import { sum, sumOf } from "../src/model/statistics.js";
import { cliForOtherUsers } from "../test/support/installed-copy.js";
import { Lab, until } from "../test/support/lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { treeCpuSeconds } from "./support/kernel-accounts.js";

const WINDOW_MS = 10_000;
const SETTLE_MS = 2000;
/** More threads than there are cores, in one process, so that the kernel's own count of its time is easy to read. */
const HOG = ["sh", "-c", 'exec xz -0 -T"$(($(nproc) * 2))" </dev/urandom >/dev/null'];

async function oneAgainstSix(lab: Lab, cli: string, record: (figure: Figure) => void): Promise<void> {
  const single = await lab.ok(["submit", "--", ...HOG], { uid: 1, gid: 1, cli });
  const six = (await lab.ok(["submit", "--array", "1-6", "--", ...HOG], { uid: 2, gid: 2, cli })).split("\n");
  const jobs = await Promise.all([single, ...six].map((id) => lab.reaches(id, "running")));
  await sleep(SETTLE_MS);
  const before = jobs.map(({ pid }) => treeCpuSeconds(pid!));
  await sleep(WINDOW_MS);
  const used = jobs.map(({ pid }, at) => treeCpuSeconds(pid!) - before[at]!);
  const share = (100 * used[0]!) / sum(used);
  record({ name: "share of the user with one job against six", value: share, unit: "%", atLeast: 47, atMost: 53 });
  await lab.ok(["cancel", single, ...six]);
}

async function reservation(lab: Lab, record: (figure: Figure) => void): Promise<void> {
  const victims = await lab.submit("exec sleep 600", {
    array: "1-8",
    memoryBytes: 2 ** 27,
    preempt: "requeue",
    graceSeconds: 1,
  });
  await lab.reaches(`${victims}_8`, "running");
  const booked = await lab.ok([
    "reserve",
    "--start",
    "+3s",
    "--duration",
    "2s",
    "--cores",
    "1",
    "--mem",
    "512M",
    "--json",
  ]);
  const { id, startAt } = JSON.parse(booked);
  await lab.ended(await lab.submit("date +%s%3N > started", { reservation: id, memoryBytes: 2 ** 29 }));
  const lateMs = Number(lab.read("started")) - Date.parse(startAt);
  record({ name: "a reservation on a full host starts late by", value: lateMs, unit: "ms", atLeast: 0, atMost: 1000 });
  const running = (): Promise<Job[]> => lab.api.get("/jobs", { state: "running" });
  await until(async () => (await running()).length === 8);
  record({
    name: "victims that came back",
    value: sumOf(await running(), (job) => job.restarts),
    unit: "of 4",
    atLeast: 4,
  });
}

export const benchmark: Benchmark = {
  about: "fairness between two users (as root only), and a reservation on a full host",
  async run(record): Promise<void> {
    const lab = new Lab();
    const isRoot = process.getuid!() === 0;
    try {
      const cli = cliForOtherUsers(lab.root);
      await lab.serve(["--max-running", "8", "--memory", "1G", ...(isRoot ? ["--multi-user"] : [])], { cli });
      if (isRoot) await oneAgainstSix(lab, cli, record);
      await reservation(lab, record);
    } finally {
      await lab.close();
    }
  },
};
