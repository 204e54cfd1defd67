// The controllers' files are checked in ordinary folders, since a machine with cpu on v1 cannot offer them on v2.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { writeFiles } from "./plain-cgroups.js";
import { newHome, Rig, type RigJob, startOf } from "./rig.js";

function rigWith(files: Record<string, string> = {}): Rig {
  const rig = new Rig("plain-v2", newHome(), files);
  onTestFinished(() => rig.dispose());
  return rig;
}

/** Settings are written over one another in place, as a cgroup's files expect. */
function setting(job: RigJob, name: string): string {
  return readFileSync(join(startOf(job).cgroup!.path, name), "latin1").split("\n")[0]!;
}

test("the daemon moves to a leaf, and hands the controllers down to the jobs", async () => {
  const rig = rigWith({ "unit/cgroup.controllers": "cpu io memory\n" });
  const job = rig.start(["true"]);
  await job.ended;
  expect(rig.processes.mechanism).toBe("cgroup-v2");
  expect(setting(job, "../../fairwarp-main/cgroup.procs")).toBe(String(process.pid));
  expect(setting(job, "../../cgroup.subtree_control")).toBe("+cpu +memory");
  expect(setting(job, "../cgroup.subtree_control")).toBe("+cpu +memory");
});

test("weights keep their ratio and a ceiling becomes a quota, until the daemon closes", async () => {
  const rig = rigWith();
  const [light, heavy] = [rig.start(["sleep", "60"]), rig.start(["sleep", "60"])];
  await Promise.all([light.started, heavy.started]);
  await rig.control(0.01, [
    [light, { weight: 0.001, ceilingCores: 0.25 }],
    [heavy, { weight: 0.003 }],
  ]);
  expect(Number(setting(heavy, "cpu.weight")) / Number(setting(light, "cpu.weight"))).toBeCloseTo(3, 2);
  expect([setting(light, "cpu.max"), setting(heavy, "cpu.max")]).toEqual(["25000 100000", "max"]);
  rig.reopen();
  expect(setting(light, "cpu.max")).toMatch(/^max/);
});

test.for([
  ["own-limit", "max 9\noom 1\noom_kill 1\n"],
  ["machine", "max 0\noom 0\noom_kill 1\n"],
  [null, "max 9\noom 1\noom_kill 0\n"],
])("the kernel holds a memory limit, and its verdict %s is reported", async ([memoryKill, events]) => {
  const rig = rigWith({ "unit/cgroup.controllers": "cpu memory\n" });
  const job = rig.start(["sleep", "60"], { memoryLimitBytes: 4096 });
  const pid = await job.started;
  expect([setting(job, "memory.max"), setting(job, "memory.oom.group")]).toEqual(["4096", "1"]);
  writeFiles(startOf(job).cgroup!.path, { "memory.events": events });
  process.kill(pid, "SIGKILL");
  expect(await job.ended).toMatchObject({ memoryKill });
});

test("capacity is the tightest quota above the daemon", () => {
  expect(rigWith({ "cpu.max": "50000 100000\n", "unit/cpu.max": "max 100000\n" }).processes.cores).toBe(0.5);
});

test.each([
  ["cpu controller is not delegated", { "unit/cgroup.controllers": "pids\n" }],
  ["shares the cgroup", { "unit/cgroup.procs": `1\n${process.pid}\n` }],
])("falls back to signals and says why: %s", (reason, files) => {
  expect(rigWith(files).processes).toMatchObject({
    mechanism: "signals",
    mechanismReason: expect.stringContaining(reason),
  });
});

test("FAIRWARP_CGROUP puts jobs in another unit, whose own process moves to a leaf", async () => {
  vi.stubEnv("FAIRWARP_CGROUP", "jobs.service");
  onTestFinished(() => void vi.unstubAllEnvs());
  const rig = rigWith({
    "jobs.service/cgroup.type": "domain\n",
    "jobs.service/cgroup.procs": "4242\n",
    "jobs.service/cgroup.controllers": "cpu\n",
  });
  const job = rig.start(["true"]);
  await job.ended;
  expect(startOf(job).cgroup!.path).toMatch(/\/jobs\.service\/fairwarp-\w+\/job-\w+$/);
  expect(setting(job, "../../fairwarp-main/cgroup.procs")).toBe("4242");
});
