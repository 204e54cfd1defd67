import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { PERIOD_SECONDS } from "../src/control/loop.js";
import { Home } from "../src/host/home.js";
import type { Job, JobRequest } from "../src/model/job.js";
import type { NodeStatus } from "../src/model/lab.js";
import { median } from "../src/model/statistics.js";
import { cliForOtherUsers } from "../test/support/installed-copy.js";
import { Lab, type LabOptions, until } from "../test/support/lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { treeCpuSeconds } from "./support/kernel-accounts.js";

const RUNNING = 500;
/** Slots beyond those, in which the queue's jobs come and go, so that its dependencies keep being settled. */
const TURNOVER_SLOTS = 8;
const VIEWERS = 8;
const WINDOW_MS = 30_000;
const PATIENCE_MS = 120_000;

/** Each viewer asks for the whole list again as soon as it has read the last. It prints a line for each list. */
const VIEWER = `
  const poll = () => require("http").get(process.argv[1], (answer) =>
    answer.resume().on("end", () => { console.log(answer.statusCode); poll(); }));
  for (let viewer = 0; viewer < ${VIEWERS}; viewer++) poll();`;

/** Submits a job four times a second, and prints the status of each answer and the milliseconds that it took. */
const SUBMITTER = `
  const submit = () => {
    const startMs = performance.now();
    require("http")
      .request({ socketPath: process.argv[1], path: "/api/v1/jobs", method: "POST", agent: false }, (answer) =>
        answer.resume().on("end", () => { console.log(answer.statusCode, performance.now() - startMs); setTimeout(submit, 250); }))
      .end(JSON.stringify({ jobs: [{ command: ["/bin/true"], cwd: "/" }] }));
  };
  submit();`;

type Recorder = (figure: Figure) => void;

/** Runs a script until `stop` is called, which gives the numbers on each line that it printed. */
function startScript(script: string, argument: string, options: LabOptions = {}): { stop(): number[][] } {
  const child: ChildProcess = spawn(process.execPath, ["-e", script, argument], {
    ...options,
    cwd: "/",
    stdio: "pipe",
  });
  const lines: number[][] = [];
  createInterface(child.stdout!).on("line", (line) => lines.push(line.split(" ").map(Number)));
  return {
    stop: (): number[][] => {
      child.kill();
      return lines;
    },
  };
}

/** 20,000 jobs, all but the first array of which wait on others. */
async function fillQueue(lab: Lab): Promise<void> {
  const base = await lab.submit("exec sleep 1", { array: "1-5000" });
  const matching = await lab.submit("true", { array: "1-5000", dependency: `aftercorr:${base}` });
  for (const dependency of [`afterok:${base}`, `afterany:${base}`, `afternotok:${base}?afterok:${matching}`]) {
    await lab.submit("true", { array: "1-2000", dependency });
  }
  await lab.submit("true", { array: "1-1960", dependency: `afternotok:${matching}` });
  const singly = (count: number, settingsOf: (at: number) => Partial<JobRequest>): Promise<Job[]> =>
    lab.api.call("POST", "/jobs", {
      jobs: Array.from({ length: count }, (_, at) => ({ command: ["/bin/sleep", "1"], cwd: "/", ...settingsOf(at) })),
    });
  await singly(40, () => ({ dependency: `after:${base}` }));
  await singly(1000, (at) => ({ dependency: at === 0 ? `afterok:${base}` : `afterok:#${at - 1}` }));
  await singly(1000, () => ({ name: "one-at-a-time", dependency: "singleton" }));
}

async function statusOf(lab: Lab): Promise<NodeStatus> {
  return (await lab.api.get<NodeStatus[]>("/nodes"))[0]!;
}

/** Does the work, and records how the control loop kept time meanwhile. */
async function withSlip<T>(lab: Lab, name: string, record: Recorder, work: () => Promise<T>): Promise<T> {
  const read = async (): Promise<number[]> => {
    const text = await (await fetch(`${lab.url}/metrics`)).text();
    const counter = (key: string): number =>
      Number(new RegExp(`^fairwarp_control_${key}_total (.*)`, "m").exec(text)![1]);
    return [performance.now() / 1000, counter("late_seconds"), counter("late_steps")];
  };
  const before = await read();
  const result = await work();
  const [seconds, lateSeconds, lateSteps] = (await read()).map((value, at) => value - before[at]!);
  const periods = Math.round(seconds! / PERIOD_SECONDS);
  record({ name: `${name}: mean slip of the period`, value: (100 * lateSeconds!) / seconds!, unit: "%", atMost: 10 });
  record({ name: `${name}: periods over 10% late`, value: lateSteps!, unit: `of ${periods}`, atMost: 0 });
  return result;
}

async function underViewers(lab: Lab, submitter: LabOptions, record: Recorder): Promise<void> {
  const viewers = startScript(VIEWER, `${lab.url}/api/v1/jobs`);
  const submits = startScript(SUBMITTER, new Home(lab.home).socket, submitter);
  await sleep(WINDOW_MS);
  const [lists, answers] = [viewers.stop(), submits.stop()];
  if (answers.length === 0 || [...lists, ...answers].some(([status]) => status !== 200)) {
    throw new Error("A viewer or the submitter was refused.");
  }
  const answerMs = answers.map(([, milliseconds]) => milliseconds!);
  const { queued, running } = await statusOf(lab);
  record({ name: "queued at the end", value: queued, unit: "jobs", atLeast: 20_000 });
  record({ name: "running at the end", value: running, unit: "jobs", atLeast: RUNNING });
  record({ name: "whole lists sent to the viewers", value: lists.length, unit: "lists", atLeast: VIEWERS });
  record({ name: `another user's submit, median of ${answers.length}`, value: median(answerMs), unit: "ms" });
  record({ name: "another user's submit, slowest", value: Math.max(...answerMs), unit: "ms", atMost: 250 });
}

export const benchmark: Benchmark = {
  about: "the control period, a pause and a submit, with 20,000 jobs queued, 500 running and eight polling viewers",
  async run(record): Promise<void> {
    if (process.getuid!() !== 0) return console.log("  needs root, to be three users");
    const lab = new Lab();
    try {
      const cli = cliForOtherUsers(lab.root);
      const [owner, submitter] = [
        { uid: 1, gid: 1, cli },
        { uid: 2, gid: 2 },
      ];
      await lab.serve(["--multi-user", "--max-running", String(1 + RUNNING + TURNOVER_SLOTS)], { cli });
      const paused = await lab.ok(["submit", "--", "sh", "-c", "while :; do :; done"], owner);
      const { pid } = await lab.reaches(paused, "running");
      await lab.ok(["pause", paused]);
      await sleep(500);
      const pausedAtCpuSeconds = treeCpuSeconds(pid!);

      const sleepers = await withSlip(lab, `starting ${RUNNING}`, record, async () => {
        const ids = (await lab.ok(["submit", "--array", `1-${RUNNING}`, "--", "sleep", "3600"], owner)).split("\n");
        await until(async () => (await lab.job(ids.at(-1)!)).pid, PATIENCE_MS);
        return ids[0]!.split("_")[0]!;
      });
      await withSlip(lab, "queueing 20,000", record, () => fillQueue(lab));
      // These keep the queue above 20,000 while its front is served.
      await lab.ok(["submit", "--array", "1-1000", "--dependency", `afterok:${sleepers}`, "--", "true"], owner);
      await withSlip(lab, "under the viewers", record, () => underViewers(lab, submitter, record));
      await lab.ok(["drain"]);
      await withSlip(lab, `ending ${RUNNING}`, record, () => lab.ok(["cancel", sleepers]));
      const value = 1000 * (treeCpuSeconds(pid!) - pausedAtCpuSeconds);
      record({ name: "CPU time of a paused busy loop, throughout", value, unit: "ms", atMost: 0 });
    } finally {
      await lab.close();
    }
  },
};
