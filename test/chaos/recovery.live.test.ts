// Faults that the chaos run meets only now and then, each brought about on purpose.
import { existsSync, mkdirSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "vitest";
import { readStart } from "../../src/host/process/run-files.js";
import { jobPath } from "../../src/model/job.js";
import { DAY_SECONDS } from "../../src/model/units.js";
import { Lab, processState, until } from "../support/lab.js";
import { need } from "../support/tools.js";
import { Clock, Disk } from "./faults.js";
import { leaksOf, supervisorsOf } from "./traces.js";

const WAIT_FOR_GO = "until [ -e go ]; do sleep 0.05; done";

test.concurrent("a clock that jumps while the daemon is down uses up no time limit", async (context) => {
  const lab = new Lab();
  context.onTestFinished(() => lab.close());
  const clock = new Clock(lab);
  await lab.serve([], { env: clock.environment });
  const id = await lab.submit(WAIT_FOR_GO, { timeLimitSeconds: 3600 });
  await lab.reaches(id, "running");
  await lab.killDaemon();
  clock.shiftTo(DAY_SECONDS);
  await lab.restart();
  lab.write("go", "");
  const { state, runSeconds } = await lab.ended(id);
  context.expect(state).toBe("completed");
  context.expect(runSeconds).toBeLessThan(90);
});

test.concurrent("on a full disk the queue waits, and statuses are kept", async ({ expect, onTestFinished, skip }) => {
  const lab = new Lab();
  const disk = new Disk(lab);
  onTestFinished(() => disk.close());
  need({ skip }, disk.isMounted, "to mount");
  await lab.serve(["--max-running", "1"]);
  const [first, second] = [await lab.submit(`${WAIT_FOR_GO}; exit 3`), await lab.submit("exit 4")];
  await lab.reaches(first, "running");
  disk.fill();
  lab.write("go", "");
  expect(await lab.ended(first)).toMatchObject({ exitCode: 3 });
  await until(async () => (await lab.job(second)).reason?.includes("disk"));
  await expect(lab.submit("true")).rejects.toThrow("Nothing was changed");

  await lab.killDaemon();
  await lab.restart();
  expect(await lab.job(first)).toMatchObject({ exitCode: 3 });
  disk.free();
  expect(await lab.ended(second)).toMatchObject({ exitCode: 4 });
  await until(() => leaksOf(lab).length === 0);
});

test.concurrent("a foreground job whose input never ends leaves no descriptor", async ({ expect, onTestFinished }) => {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  await lab.serve();
  const descriptors = () => readdirSync(`/proc/${lab.daemon!.pid}/fd`).length;
  const before = descriptors();
  for (let count = 0; count < 10; count++) {
    const id = await lab.submit("exit 1", { attached: true, retries: 1 });
    for (const stream of ["stdout", "stderr"]) (await lab.api.open("GET", jobPath(id, `streams/${stream}`))).resume();
    await lab.ended(id);
  }
  await expect.poll(descriptors, { timeout: 10_000 }).toBeLessThan(before + 5);
});

test.concurrent("a request of countless values is refused before they are checked", async (context) => {
  const lab = new Lab();
  context.onTestFinished(() => lab.close());
  await lab.serve();
  await context.expect(lab.submit("", { command: Array(3e6).fill(1) })).rejects.toThrow("250,000 values");
});

test.concurrent.for(["auto", "signals"])(
  "with %s, a daemon clears away what a dead daemon and a dead supervisor left",
  async (cpuControl, { expect, onTestFinished }) => {
    const lab = new Lab();
    onTestFinished(() => lab.close());
    await lab.serve(["--cpu-control", cpuControl, "--max-running", "1"]);
    const lost = await lab.submit("(setsid sleep 600 & echo $! > stray); sleep 600");
    const next = await lab.submit("true");
    const stray = Number(await until(() => lab.read("stray")));
    await lab.killDaemon();
    process.kill(supervisorsOf(lab)[0]!.pid, "SIGKILL");

    const runs = join(lab.home, "runs");
    const { cgroup } = readStart(join(runs, readdirSync(runs)[0]!))!;
    const unusedGroup = cgroup && join(dirname(cgroup.path), "job-never-entered");
    if (unusedGroup) mkdirSync(unusedGroup);
    // As when a power cut has undone the record of a start.
    mkdirSync(join(runs, `${next}.1`));
    await lab.restart();
    expect(await lab.ended(lost)).toMatchObject({ state: "lost", exitCode: null });
    expect(await lab.ended(next)).toMatchObject({ state: "completed" });
    expect(processState(stray)).toBeNull();
    expect(unusedGroup !== null && existsSync(unusedGroup)).toBe(false);
    await until(() => leaksOf(lab).length === 0);
  },
);
