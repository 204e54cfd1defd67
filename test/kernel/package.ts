// The .deb under systemd: installed, reloaded, upgraded under a running job, and removed. Run `npm run package` first.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readlinkSync, writeFileSync } from "node:fs";
import { Home, SYSTEM_HOME } from "../../src/host/home.js";
import type { Job } from "../../src/model/job.js";
import type { DaemonStatus, NodeStatus } from "../../src/model/lab.js";
import { processState } from "../support/lab.js";
import { asUser, check, Daemon, eventually, read, run, type Started } from "./guest.js";

const CONFIG = "/etc/fairwarp/config.yaml";
const system = new Daemon(new Home(SYSTEM_HOME));
// Forcing each file to a disk that is memory, and rebuilding the index of all man pages, only slow the emulation.
const install = (): string =>
  run("sh", "-c", "dpkg --force-unsafe-io --no-triggers --install /opt/fairwarp/packages/*.deb");
const maxRunning = async (): Promise<number> => (await system.get<NodeStatus[]>("/nodes"))[0]!.maxRunning;

// The guest starts with the checkout installed, and a container's image may forbid packages to start services.
run("sh", "-c", "rm -f /usr/local/bin/fairwarp /etc/systemd/system/fairwarp*.service /usr/sbin/policy-rc.d");
run("useradd", "--create-home", "student");
let job: Started;

await check("installing starts a daemon that uses cgroups and its own Node", async () => {
  install();
  // There is no wait here, because a user's first command may follow at once.
  const { pid, multiUser, cpuControl } = await system.get<DaemonStatus>("/status");
  assert.deepEqual([multiUser, readlinkSync(`/proc/${pid}/exe`)], [true, "/usr/lib/fairwarp/libexec/node"]);
  assert.equal(cpuControl, "cgroup-v2");
  assert.equal(run("systemctl", "is-enabled", "fairwarp"), "enabled");
  assert.throws(() => run("systemctl", "is-enabled", "fairwarp-etcd"));
  const line = "until [ -e /tmp/upgraded ]; do sleep 1; done; id -un";
  job = await system.started(asUser("student", `fairwarp submit -- sh -c '${line}'`));
  assert.match(job.group, /fairwarp-jobs\.service/);
});

await check("systemctl reload reads the configuration, and fails on a mistake", async () => {
  const sound = `${read(CONFIG)}\nmaxRunning: 7\n`;
  appendFileSync(CONFIG, "maxRuning: 7\n");
  assert.throws(() => run("systemctl", "reload", "fairwarp"));
  writeFileSync(CONFIG, sound);
  run("systemctl", "reload", "fairwarp");
  assert.equal(await maxRunning(), 7);
});

await check("an upgrade replaces the daemon, and keeps the job and the configuration", async () => {
  const before = await system.get<DaemonStatus>("/status");
  install();
  const after = await system.get<DaemonStatus>("/status");
  assert.notEqual(after.pid, before.pid);
  assert.equal(readlinkSync(`/proc/${after.pid}/exe`), "/usr/lib/fairwarp/libexec/node");
  const supervisor = /PPid:\s+(\d+)/.exec(read(`/proc/${job.pid}/status`))![1];
  assert.match(readlinkSync(`/proc/${supervisor}/exe`), /fairwarp-supervisor.* \(deleted\)$/);
  assert.deepEqual(await system.started(job.id), job);
  assert.equal(await maxRunning(), 7);

  writeFileSync("/tmp/upgraded", "");
  const { state, restarts }: Job = await system.ended(job.id);
  assert.deepEqual([state, restarts], ["completed", 0]);
  assert.equal(run("fairwarp", "logs", job.id), "student");
});

await check("removing ends the jobs and keeps the history", async () => {
  const { pid } = await system.start("sleep 1000");
  run("dpkg", "--no-triggers", "--remove", "fairwarp");
  await eventually(() => !processState(pid));
  for (const unit of ["fairwarp", "fairwarp-jobs"]) assert.throws(() => run("systemctl", "is-active", unit));
  assert.deepEqual([existsSync(system.home.database), system.home.isShared], [true, false]);
});
