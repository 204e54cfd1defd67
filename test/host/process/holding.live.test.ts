import { existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, vi } from "vitest";
import { freezerParents, freezerPaths } from "../../../src/host/cpu/freezer.js";
import { SYSTEM_ROOTS } from "../../../src/host/cpu/own-cgroup.js";
import { isHeld } from "../../support/held.js";
import { need, needPrograms } from "../../support/tools.js";
import { printedPids, type Rig, type RigJob, startOf, stateOf } from "./rig.js";
import { PATIENCE, testWith } from "./rig-test.js";

const SPIN = "while :; do :; done";

async function pause(rig: Rig, job: RigJob, paused: boolean): Promise<void> {
  rig.processes.setPaused(job.id, paused);
  await vi.waitUntil(() => isHeld(startOf(job).pid) === paused, PATIENCE);
}

describe.concurrent("holding a job without cgroups", () => {
  const test = testWith("signals");

  test("sends it no signal, loses none, and fails none of its system calls", async ({ rig, expect, skip }) => {
    needPrograms({ skip }, "python3");
    need({ skip }, process.arch === "x64", "x86-64, where calls are restarted");
    const script = `import ctypes, os, select, signal
seen = []
for number in (signal.SIGCONT, signal.SIGCHLD, signal.SIGRTMIN): signal.signal(number, lambda got, _: seen.append(got))
wait, poller, events = ctypes.CDLL(None).epoll_wait, select.epoll(), ctypes.create_string_buffer(64)
print(os.getpid(), flush=True)
sent = failed = 0
while not os.path.exists("enough"):
    for _ in range(100): signal.raise_signal(signal.SIGRTMIN); sent += 1
    failed += wait(poller.fileno(), events, 1, 1) < 0
print(failed, seen == [signal.SIGRTMIN] * sent)`;
    const job = rig.start(["python3", "-c", script]);
    const [[pid]] = await Promise.all([printedPids(job), job.started]);
    await rig.control(1, [[job, { ceilingCores: 0.02 }]]);
    for (const paused of [true, false, true, false]) await pause(rig, job, paused);
    await rig.start(["touch", "enough"]).ended;
    await job.ended;
    expect(job.log()).toBe(`${pid}\n0 True\n`);
  });

  test("keeps it to its ceiling however briefly its processes run", async ({ rig, expect }) => {
    const jobs = [rig.shell("while :; do /bin/true; done"), rig.shell("while :; do sleep 0.002; done")];
    await Promise.all(jobs.map((job) => job.started));
    const controls = jobs.map((job): [RigJob, { ceilingCores: number }] => [job, { ceilingCores: 0.04 }]);
    await rig.control(0.5, controls);
    for (const { used } of await rig.control(1.5, controls)) expect(used).toBeLessThan(0.1);
  });

  test("leaves stopped what the job itself has stopped, also when the daemon goes", async ({ rig, expect }) => {
    const job = rig.shell(`sleep 60 & kill -STOP $!; echo $!; ${SPIN}`);
    const [[stopped]] = await Promise.all([printedPids(job), job.started]);
    await rig.control(0.5, [[job, { ceilingCores: 0.05 }]]);
    for (const paused of [true, false, true]) await pause(rig, job, paused);
    rig.reopen();
    await vi.waitUntil(() => !isHeld(startOf(job).pid), PATIENCE);
    expect(stateOf(stopped!)).toBe("T");
  });

  test("falls back on signals under a supervisor that takes no requests, as those of release 0.1", async ({ rig }) => {
    const job = rig.shell(SPIN);
    const pid = await job.started;
    rmSync(join(job.launch.runDirectory, "hold.v1"));
    const held = vi.waitUntil(() => stateOf(pid) === "T", PATIENCE);
    await rig.control(1, [[job, { ceilingCores: 0.01 }]]);
    await held;
    rig.reopen();
    await vi.waitUntil(() => stateOf(pid) === "R", PATIENCE);
  });
});

describe.concurrent("a freezer", () => {
  const test = testWith("cgroup");

  test.for(["cancelled", "robbed of its supervisor"])(
    "leaves nothing when a paused job is %s",
    async (fate, { rig, expect }) => {
      const job = rig.shell("setsid sleep 60 & echo $$ $!; wait");
      const pids = await printedPids(job);
      await pause(rig, job, true);
      await vi.waitUntil(() => pids.every(isHeld), PATIENCE);
      expect(pids.map(stateOf).join("")).not.toMatch(/t/i);

      if (fate === "cancelled") rig.processes.terminate(job.id, "SIGTERM", 30);
      else process.kill(startOf(job).supervisorPid, "SIGKILL");
      await job.ended;
      expect(pids.map(stateOf)).toEqual([null, null]);
      expect(freezerPaths(freezerParents(SYSTEM_ROOTS), job.launch.runDirectory).filter(existsSync)).toEqual([]);
    },
  );
});
