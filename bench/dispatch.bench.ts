import { execFileSync, spawnSync } from "node:child_process";
import { join } from "node:path";
import { Home } from "../src/host/home.js";
import { newJobs } from "../src/jobs/record.js";
import { DEFAULT_SETTINGS } from "../src/model/job.js";
import { openDatabase } from "../src/store/database.js";
import { JobStore } from "../src/store/jobs.js";
import { CLI, Lab, until } from "../test/support/lab.js";
import { findProgram } from "../test/support/tools.js";
import type { Benchmark, Figure } from "./support/benchmark.js";
import { inTurns, millisecondsOf } from "./support/timing.js";

const JOBS = 200;
const SLOTS = 2;
const DRAINS = 5;
const LAUNCHES = 21;

function fairwarp(lab: Lab, ...args: string[]): void {
  execFileSync(process.execPath, [CLI, ...args], { cwd: lab.work, env: { ...process.env, FAIRWARP_HOME: lab.home } });
}

function shell(lab: Lab, line: string): void {
  const own = { TS_SOCKET: join(lab.root, "tsp"), TMPDIR: lab.root, HOME: lab.root, XDG_RUNTIME_DIR: lab.root };
  execFileSync("bash", ["-c", line], { env: { PATH: process.env.PATH, ...own }, stdio: "ignore" });
}

async function drain(lab: Lab, record: (figure: Figure) => void): Promise<void> {
  const ours = (): number =>
    millisecondsOf(() => fairwarp(lab, "submit", "--wait", "--array", `1-${JOBS}`, "--", "true"));
  if (!findProgram("tsp"))
    return record({ name: `${JOBS} jobs (task-spooler is not installed)`, value: ours(), unit: "ms" });
  shell(lab, `tsp -S ${SLOTS}`);
  try {
    const spooler = (): number =>
      millisecondsOf(() => shell(lab, `for i in {1..${JOBS}}; do tsp true; done; tsp -w; tsp -C`));
    const [oursMs, spoolerMs] = (await inTurns(DRAINS, [ours, spooler])) as [number, number];
    record({ name: `${JOBS} jobs`, value: oursMs, unit: "ms" });
    record({ name: `${JOBS} jobs in task-spooler`, value: spoolerMs, unit: "ms" });
    record({ name: "against task-spooler", value: oursMs / spoolerMs, unit: "times", atMost: 3 });
  } finally {
    shell(lab, "tsp -K");
  }
}

function drainPueue(lab: Lab, record: (figure: Figure) => void): void {
  if (!findProgram("pueued")) return;
  shell(lab, `pueued -d; until pueue parallel ${SLOTS}; do sleep 0.1; done`);
  try {
    const value = millisecondsOf(() => shell(lab, `for i in {1..${JOBS}}; do pueue add true; done; pueue wait`));
    record({ name: `${JOBS} jobs in pueue`, value, unit: "ms" });
  } finally {
    shell(lab, "pueue shutdown");
  }
}

async function launch(lab: Lab, record: (figure: Figure) => void): Promise<void> {
  let count = 0;
  const submitted = async (): Promise<number> => {
    const file = `started-${count++}`;
    const startMs = Date.now();
    fairwarp(lab, "submit", "--output", file, "--", "date", "+%s%3N");
    return Number(await until(() => lab.read(file))) - startMs;
  };
  const bare = (): number => millisecondsOf(() => spawnSync(process.execPath, ["-e", ""]));
  const [submittedMs, bareMs] = (await inTurns(LAUNCHES, [submitted, bare])) as [number, number];
  record({ name: "bare Node", value: bareMs, unit: "ms" });
  record({ name: "submit to process start, beyond bare Node", value: submittedMs - bareMs, unit: "ms", atMost: 60 });
}

async function labWithHistory(count: number): Promise<Lab> {
  const lab = await new Lab().serve();
  await lab.ok(["stop"]);
  const database = openDatabase(new Home(lab.home).database);
  const store = new JobStore(database);
  const nowMs = Date.now();
  const common = {
    user: "root",
    uid: 0,
    gid: 0,
    command: ["true"],
    cwd: "/",
    dependency: null,
    array: null,
    batchScript: false,
    attached: false,
    held: false,
    kind: "job" as const,
  };
  const jobs = Array.from({ length: count }, (_, at) => {
    const submission = { ...common, id: `${store.idPrefix}-${at + 1}`, number: at + 1, submittedAtMs: nowMs };
    const [job] = newJobs(submission, [null], { ...DEFAULT_SETTINGS, name: "true" });
    return { ...job!, phase: { kind: "ended", state: "completed", exitCode: 0, atMs: nowMs } as const };
  });
  database.transaction(() => store.write(jobs))();
  store.nextNumber = count + 1;
  database.close();
  await lab.restart();
  await lab.submit("exec sleep 600");
  return lab;
}

async function listing(record: (figure: Figure) => void): Promise<void> {
  const labs = [await labWithHistory(100), await labWithHistory(100_000)];
  try {
    const [fewMs, manyMs] = await inTurns(
      LAUNCHES,
      labs.map((lab) => () => millisecondsOf(() => fairwarp(lab, "ps"))),
    );
    record({ name: "ps with 100,000 finished jobs, against 100", value: manyMs! / fewMs!, unit: "times", atMost: 1.2 });
  } finally {
    for (const lab of labs) await lab.close();
  }
}

export const benchmark: Benchmark = {
  about: "how quickly jobs start and are listed, beside task-spooler and pueue where they are installed",
  async run(record): Promise<void> {
    const lab = await new Lab().serve(["--max-running", String(SLOTS)]);
    try {
      await drain(lab, record);
      await launch(lab, record);
      drainPueue(lab, record);
    } finally {
      await lab.close();
    }
    await listing(record);
  },
};
