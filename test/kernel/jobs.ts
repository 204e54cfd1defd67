// Jobs under systemd, with cgroup v2.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Home, SYSTEM_HOME } from "../../src/host/home.js";
import { jobPath } from "../../src/model/job.js";
import type { NodeStatus } from "../../src/model/lab.js";
import { GIB, MIB } from "../../src/model/units.js";
import { processState } from "../support/lab.js";
import {
  asUser,
  check,
  coresUsed,
  Daemon,
  eventually,
  jobGroups,
  near,
  read,
  run,
  SPIN,
  type Started,
  spinners,
} from "./guest.js";

async function expectQuarter(light: Started, heavy: Started): Promise<void> {
  const [lightCores, heavyCores] = await coresUsed(light, heavy);
  near("the lighter job's share", lightCores! / (lightCores! + heavyCores!), 0.25, 0.03);
}

async function expectOutOfMemory(daemon: Daemon): Promise<void> {
  // Only `tail` grows, and the shell would sleep on were the kernel to kill that alone.
  const line = "cat /sys/fs/cgroup$(cut -c4- /proc/self/cgroup)/memory.max >/tmp/max.$$; tail /dev/zero; sleep 1000";
  const { state, reason, pid } = await daemon.ended(await daemon.submit(line, { memoryBytes: 32 * MIB }));
  assert.equal(read(`/tmp/max.${pid}`), String(32 * MIB));
  assert.match(`${state}: ${reason}`, /^failed: It passed its memory limit/);
}

run("useradd", "--create-home", "student");
const system = new Daemon(new Home(SYSTEM_HOME));

await check("the units start a daemon on cgroup v2, which sees the limits of the jobs' unit", async () => {
  run("systemctl", "set-property", "--runtime", "fairwarp-jobs.service", "MemoryMax=1G");
  run("systemctl", "start", "fairwarp.service");
  const { cpuControl, cpuControlReason } = await system.ready();
  assert.equal(cpuControl, "cgroup-v2", cpuControlReason);
  assert.equal((await system.get<NodeStatus[]>("/nodes"))[0]!.memoryBytes, GIB);
});

await check("a user's job runs as that user, among the jobs", async () => {
  const output = asUser("student", "fairwarp run -- sh -c 'id -un; cat /proc/self/cgroup'");
  assert.match(output, /^student\n0::\/system.slice\/fairwarp-jobs.service\/fairwarp-\w+\/job-\w+$/);
});

await check("--max-cpus holds, and is lifted while the daemon hangs", async () => {
  const job = await system.start(spinners(2), { maxCpus: 0.25 });
  near("cores", (await coresUsed(job))[0]!, 0.25, 0.03);
  const { pid } = await system.ready();
  process.kill(pid, "SIGSTOP");
  await eventually(() => read(job.group, "cpu.max") === "max 100000");
  process.kill(pid, "SIGCONT");
  await eventually(() => read(job.group, "cpu.max") === "25000 100000");
  await system.cancel(job);
});

await check("--mem kills the whole job through memory.max, and spares the others", async () => {
  const bystander = await system.start("sleep 1000");
  await expectOutOfMemory(system);
  await system.cancel(bystander);
});

await check("pause stops a job, and cancel reaches a process that left its session", async () => {
  const job = await system.start(`setsid sh -c '${SPIN}' & exec ${SPIN}`);
  await eventually(() => read(job.group, "cgroup.procs").includes("\n"));
  await system.call("POST", jobPath(job.id, "pause"), {});
  near("cores while paused", (await coresUsed(job))[0]!, 0, 0);
  await system.call("POST", jobPath(job.id, "resume"), {});
  await eventually(() => processState(job.pid) === "R");
  await system.cancel(job);
});

await check("weights of 1:3 hold, also after a reload of systemd, a restart and a crash", async () => {
  const [light, heavy] = [await system.start(spinners(6)), await system.start(spinners(3), { weight: 3 })];
  await expectQuarter(light, heavy);
  run("systemctl", "daemon-reload");
  run("systemctl", "restart", "fairwarp.service");
  process.kill((await system.ready()).pid, "SIGKILL");
  await sleep(1000);
  await system.ready();
  assert.deepEqual([await system.started(light.id), await system.started(heavy.id)], [light, heavy]);
  await expectQuarter(light, heavy);
  await system.cancel(light, heavy);
  assert.equal(jobGroups(), "");
});

await check("a job outlives the stopped daemon, keeps its exit status and leaves no group", async () => {
  const job = await system.start("until [ -e finish ]; do sleep 1; done; exit 7");
  run("systemctl", "stop", "fairwarp.service");
  run("touch", "/tmp/finish");
  await eventually(() => !existsSync(dirname(job.group)));
  run("systemctl", "start", "fairwarp.service");
  await system.ready();
  assert.equal((await system.ended(job.id)).exitCode, 7);
});

await check("stopping the jobs' unit ends the jobs", async () => {
  const job = await system.start("sleep 1000");
  run("systemctl", "stop", "fairwarp-jobs.service");
  assert.equal(processState(job.pid), null);
  assert.equal(jobGroups(), "");
});

await check("a personal daemon gets a scope from systemd, and the next one returns to it", async () => {
  const personal = new Daemon(new Home("/home/student/fairwarp"));
  const fairwarp = (line: string): string => asUser("student", `FAIRWARP_HOME=${personal.home.path} fairwarp ${line}`);
  run("loginctl", "enable-linger", "student");
  const light = await personal.started(fairwarp(`submit -- sh -c '${spinners(6)}'`));
  const first = await personal.ready();
  assert.equal(first.cpuControl, "cgroup-v2", first.cpuControlReason);
  await expectOutOfMemory(personal);

  process.kill(first.pid, "SIGKILL");
  const heavy = await personal.started(fairwarp(`submit --weight 3 -- sh -c '${spinners(3)}'`));
  assert.equal(dirname(heavy.group), dirname(light.group));
  await expectQuarter(light, heavy);
  await personal.cancel(light, heavy);
  fairwarp("stop");
  await eventually(() => jobGroups() === "" && !existsSync(dirname(dirname(light.group))));
});
