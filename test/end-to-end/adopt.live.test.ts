import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { childrenOf, treeCpuSeconds } from "../../bench/support/kernel-accounts.js";
import { describeProcess } from "../../src/host/outside/proc.js";
import { bootId } from "../../src/host/process/run-files.js";
import { type Job, jobPath } from "../../src/model/job.js";
import { Rig } from "../host/process/rig.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { Lab, processState, until } from "../support/lab.js";
import { need } from "../support/tools.js";

const SPIN = "while :; do :; done";
const isRoot = process.getuid?.() === 0;

function started(line: string, options: SpawnOptions = {}): ChildProcess & { pid: number } {
  const child = spawn("sh", ["-c", line], { detached: true, cwd: "/", ...options });
  onTestFinished(() => {
    try {
      process.kill(-child.pid!, "SIGKILL");
    } catch {
      // The test has ended them all.
    }
  });
  return child as ChildProcess & { pid: number };
}

async function coresOf(pid: number, seconds: number): Promise<number> {
  const before = treeCpuSeconds(pid);
  await sleep(seconds * 1000);
  return (treeCpuSeconds(pid) - before) / seconds;
}

describe.each(["auto", "signals"])("adoption with --cpu-control %s", (mechanism) => {
  const lab = new Lab();
  beforeAll(() => lab.serve(["--cpu-control", mechanism]));
  afterAll(() => lab.close());

  test("holds a tree to its ceiling, pauses it, outlives the daemon, and charges only what came after", async () => {
    const { pid } = started(`(${SPIN}) & (${SPIN}) & wait`);
    await until(() => treeCpuSeconds(pid) > 0.6);
    const { stdout, stderr } = await lab.cli(["adopt", String(pid), "--max-cpus", "0.1"]);
    const [id, pastSeconds] = [stdout.trim(), treeCpuSeconds(pid)];
    expect(stderr).toContain("exit status and output cannot be known");
    expect(await lab.job(id)).toMatchObject({ kind: "adopted", name: "sh", state: "running", pid });
    await sleep(500);
    expect(await coresOf(pid, 1.5)).toBeLessThan(0.2);

    await lab.api.call("POST", jobPath(id, "pause"), {});
    await until(async () => (await coresOf(pid, 0.4)) === 0);
    await lab.killDaemon();
    await until(async () => (await coresOf(pid, 0.2)) > 0);
    await lab.restart();
    await until(async () => (await coresOf(pid, 0.4)) === 0);

    const [usedSeconds, tree] = [treeCpuSeconds(pid) - pastSeconds, [pid, ...childrenOf(pid)]];
    await lab.api.call("POST", jobPath(id, "cancel"), {});
    const { state, exitCode, usage } = await lab.ended(id);
    expect([state, exitCode, ...tree.map(processState)]).toEqual(["cancelled", null, null, null, null]);
    expect(Math.abs(usage.cpuSeconds - usedSeconds)).toBeLessThan(0.4);
  });

  test("lasts until the last descendant has gone, and claims no exit status", async () => {
    const child = started("sleep 600 & read line; exit 3");
    const orphan = await until(() => childrenOf(child.pid)[0]);
    const id = await lab.ok(["adopt", String(child.pid)]);
    child.stdin!.end();
    await once(child, "exit");
    await expect(lab.api.call("POST", "/jobs/adopt", { pid: orphan })).rejects.toThrow(`already part of job ${id}`);
    await expect(lab.submit("true", { dependency: `afterok:${id}` })).rejects.toThrow("afterany");
    await expect(lab.api.call("POST", jobPath(id, "requeue"), {})).rejects.toThrow("adopted");
    await sleep(300);
    expect((await lab.job(id)).state).toBe("running");
    process.kill(orphan, "SIGKILL");
    expect(await lab.ended(id)).toMatchObject({ state: "completed", exitCode: null, cause: "adopted-ended" });
  });

  test("its time limit ends it, and spares the rest of its process group", async () => {
    const { pid } = started("sleep 600 & sleep 600 & wait");
    const [first, second] = await until(() => childrenOf(pid).length === 2 && childrenOf(pid));
    const { id } = await lab.api.call<{ id: string }>("POST", "/jobs/adopt", { pid: first, timeLimitSeconds: 0.3 });
    expect((await lab.ended(id)).state).toBe("timeout");
    expect([first, second].map(processState)).toEqual([null, "S"]);
  });
});

test("only its owner or an administrator may adopt a process, and the job is the owner's", async (context) => {
  need(context, isRoot, "root, to run processes as two users");
  const lab = new Lab();
  onTestFinished(() => lab.close());
  const cli = cliForOtherUsers(lab.root);
  await lab.serve(["--multi-user"], { cli });
  const { pid } = started("exec sleep 600", { uid: 1, gid: 1 });
  const refusal = await lab.cli(["adopt", String(pid)], { uid: 2, gid: 2, cli });
  expect([refusal.status, refusal.stderr]).toEqual([1, expect.stringContaining("another user's")]);

  const adopt = (pid: number) => lab.api.call("POST", "/jobs/adopt", { pid });
  expect(await adopt(pid)).toMatchObject({ user: "daemon", command: ["sleep", "600"] });
  await expect(adopt(2 ** 30)).rejects.toThrow("no running process");
  await expect(adopt(lab.daemon!.pid!)).rejects.toThrow("Fairwarp's own");
  await expect(adopt((await lab.reaches(await lab.submit("sleep 600"), "running")).pid!)).rejects.toThrow(
    "part of a job",
  );
});

test("an adopted job has the site's time limit and no prolog, and is refused past its user's limits", async () => {
  const lab = new Lab();
  onTestFinished(() => lab.close());
  await lab.serve(["--max-time", "1h", "--default-mem", "1M", "--prolog", "false"]);
  const adopt = (line: string, settings = {}) =>
    lab.api.call<Job>("POST", "/jobs/adopt", { pid: started(line).pid, ...settings });
  const job = await adopt("exec sleep 600");
  expect(job).toMatchObject({ state: "running", timeLimitSeconds: 3600, memoryBytes: null });
  await expect(adopt("exec sleep 600", { timeLimitSeconds: 7200 })).rejects.toThrow("longest time limit");
  await lab.api.call("PATCH", `/users/${job.user}`, { maxRunning: 1 });
  await expect(adopt("exec sleep 600")).rejects.toThrow("only 1 job at once");
  await lab.api.call("POST", jobPath(job.id, "cancel"), {});
  await lab.ended(job.id);
  await lab.api.call("PATCH", `/users/${job.user}`, { maxMemoryBytes: 1024 });
  await expect(adopt("exec sleep 600")).rejects.toThrow("of memory in jobs");
});

test("a later process with the same pid is not taken for the one that was named", async () => {
  const rig = new Rig("signals");
  onTestFinished(() => rig.dispose());
  const { pid } = started("exec sleep 600");
  const { startTicks, uid } = describeProcess(pid)!;
  const job = rig.start([], { adopted: { pid, uid, bootId: bootId(), startTicks: startTicks - 1 } });
  expect((await job.ended).failure).toBe(`Process ${pid} has ended.`);
  expect(processState(pid)).not.toBeNull();
});
