import { execFileSync } from "node:child_process";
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
const LAUNCHES = 41;

/** Variables such as NODE_EXTRA_CA_CERTS would slow bare Node too, and so flatter the ratios. */
function node(lab: Lab, ...args: string[]): void {
  execFileSync(process.execPath, args, { cwd: lab.work, env: { PATH: process.env.PATH, FAIRWARP_HOME: lab.home } });
}

function fairwarp(lab: Lab, ...args: string[]): void {
  node(lab, CLI, ...args);
}

function shell(lab: Lab, line: string): void {
  const own = { TS_SOCKET: join(lab.root, "tsp"), TMPDIR: lab.root, HOME: lab.root, XDG_RUNTIME_DIR: lab.root };
  execFileSync("bash", ["-c", line], { env: { PATH: process.env.PATH, ...own }, stdio: "ignore" });
}

/** Both run each of the same different lines under sh. */
async function drain(lab: Lab, record: (figure: Figure) => void): Promise<void> {
  const lines = Array.from({ length: JOBS }, (_, at) => `true ${at}\n`);
  const file = join(lab.work, lab.write("commands", lines.join("")));
  const ours = (): number => millisecondsOf(() => fairwarp(lab, "submit", "--wait", "--each", file));
  if (!findProgram("tsp"))
    return record({ name: `${JOBS} commands (task-spooler is not installed)`, value: ours(), unit: "ms" });
  const eachLine = (command: string): string => `while read -r line; do ${command} sh -c "$line"; done < ${file}`;
  shell(lab, `tsp -S ${SLOTS}`);
  try {
    const spooler = (): number => millisecondsOf(() => shell(lab, `${eachLine("tsp")}; tsp -w; tsp -C`));
    const [oursMs, spoolerMs] = (await inTurns(DRAINS, [ours, spooler])) as [number, number];
    const submit = `FAIRWARP_HOME=${lab.home} ${process.execPath} ${CLI}`;
    const loopMs = millisecondsOf(() => shell(lab, `${eachLine(`${submit} submit --`)}; ${submit} wait last`));
    record({ name: `${JOBS} commands in a loop of task-spooler`, value: spoolerMs, unit: "ms" });
    record({ name: "through --each", value: oursMs, unit: "ms" });
    record({ name: "through --each, against task-spooler", value: oursMs / spoolerMs, unit: "times", atMost: 2 });
    record({ name: "in a loop of submits, once", value: loopMs, unit: "ms" });
    record({ name: "in a loop of submits, against task-spooler", value: loopMs / spoolerMs, unit: "times" });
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
  const empty = lab.write("empty.cjs", "");
  const bare = (): number => millisecondsOf(() => node(lab, empty));
  const whole = (): number => millisecondsOf(() => fairwarp(lab, "submit", "--", "true"));
  const [submittedMs, wholeMs, bareMs] = (await inTurns(LAUNCHES, [submitted, whole, bare])) as [
    number,
    number,
    number,
  ];
  record({ name: "bare Node", value: bareMs, unit: "ms" });
  record({ name: "one submit, against bare Node", value: wholeMs / bareMs, unit: "times", atMost: 1.5 });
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
