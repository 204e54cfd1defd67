// Logins under systemd, with cgroup v2. Users come in through Debian's sshd and cron, with their own PAM settings.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Home, SYSTEM_HOME } from "../../src/host/home.js";
import { type Job, jobPath } from "../../src/model/job.js";
import { processState } from "../support/lab.js";
import {
  check,
  coresUsed,
  coresUsedOver,
  Daemon,
  eventually,
  groupOf,
  near,
  read,
  run,
  SPIN,
  spinners,
} from "./guest.js";

const UIDS = { first: 21001, second: 21002, third: 21003 };
type User = keyof typeof UIDS;
const GOVERN = 'govern: "@researchers"\n';
const SSH = ["-F", "none", "-i", "/tmp/key", "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"];
/** Works for 2 ms and sleeps for 20, and prints how many rounds it made in five seconds. */
const LIGHT = `import time
began, rounds = time.monotonic(), 0
while time.monotonic() < began + 5:
    until = time.process_time() + 0.002
    while time.process_time() < until: pass
    time.sleep(0.02); rounds += 1
print(rounds)`;

/** The emulated daemon takes up to a third of the core in bursts of seconds, which only the jobs' slice feels at first. */
const SHARES_SPAN_MS = 40_000;

const daemon = new Daemon(new Home(SYSTEM_HOME));
const sliceOf = (user: User): { group: string } => ({ group: `/sys/fs/cgroup/user.slice/user-${UIDS[user]}.slice` });
const settingOf = (user: User, file: string): string => read(sliceOf(user).group, file);
const dropIns = (): string => run("sh", "-c", "find /run/systemd/system.control -type f | sort");

/** Returns the pid of the line's shell. */
async function startOverSsh(user: User, line: string): Promise<number> {
  const ssh = spawn("ssh", [...SSH, `${user}@127.0.0.1`, `echo $$; ${line}`], { stdio: ["ignore", "pipe", "ignore"] });
  const [output] = await Promise.race([once(ssh.stdout, "data"), once(ssh, "close").then(() => assert.fail("no ssh"))]);
  return Number.parseInt(String(output), 10);
}

/** Ends the line's children, and so its `wait`. */
async function end(...shells: number[]): Promise<void> {
  for (const shell of shells) run("sh", "-c", `kill $(cat /proc/${shell}/task/${shell}/children)`);
  await eventually(() => shells.every((shell) => processState(shell) === null));
}

async function reloadWith(settings: string): Promise<void> {
  writeFileSync(`${SYSTEM_HOME}/config.yaml`, settings);
  await daemon.call("POST", "/reload", {});
}

async function expectShares(what: string, due: number[], ...groups: Array<{ group: string }>): Promise<void> {
  const cores = await coresUsedOver(SHARES_SPAN_MS, groups);
  console.log(`     cores: ${cores.map((each) => each.toFixed(3)).join(", ")}`);
  const total = cores.reduce((sum, each) => sum + each);
  // Emulation is slow, so a miss does not keep the next case from being measured.
  for (const [at, share] of due.entries()) {
    await check(`${what}, share ${at + 1}`, async () => near("share", cores[at]! / total, share, 0.02));
  }
}

async function secondsUntil(isDone: () => boolean): Promise<number> {
  const beganMs = performance.now();
  while (!isDone() && performance.now() < beganMs + 60_000) await sleep(20);
  return (performance.now() - beganMs) / 1000;
}

run(
  "sh",
  "-ec",
  `for package in /opt/packages/*.deb; do dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink -C /; done
  groupadd researchers; useradd --system sshd; mkdir -p /run/sshd /etc/cron.d /var/spool/cron/crontabs
  ssh-keygen -qt ed25519 -N '' -f /tmp/key
  printf '%s\\n' 'ListenAddress 127.0.0.1' 'HostKey /tmp/key' 'AuthorizedKeysFile /tmp/key.pub' 'StrictModes no' 'UsePAM yes' \\
    'KexAlgorithms curve25519-sha256' >/etc/ssh/sshd_config
  rm -rf /etc/update-motd.d; systemd-run --quiet --unit=sshd-test /usr/sbin/sshd -D`,
);
for (const [user, uid] of Object.entries(UIDS)) {
  run(
    "useradd",
    "--create-home",
    `--uid=${uid}`,
    "--password=*",
    `--groups=${user === "third" ? "" : "researchers"}`,
    user,
  );
}
writeFileSync("/tmp/light.py", LIGHT);
// The operator's own settings, which must be there again afterwards.
run("systemctl", "set-property", "--runtime", `user-${UIDS.second}.slice`, "CPUWeight=30", "CPUQuota=90%");
const operatorsDropIns = dropIns();
run("systemctl", "start", "fairwarp.service");
await daemon.ready();
const first = await startOverSsh("first", spinners(12));
const session = groupOf(first);

await check("twelve loops over ssh share equally with another login, and stay in their session", async () => {
  assert.match(session, /user-21001.slice\/session-\w+.scope$/);
  await reloadWith(GOVERN);
  const second = await startOverSsh("second", spinners(2));
  // Left alone, the operator's weight of 30 would give the second user 23%.
  await expectShares("two logins", [0.5], sliceOf("first"), sliceOf("second"));
  await end(second);
  assert.equal(groupOf(first), session);
});

await check("--max-cpus holds a login", async () => {
  await daemon.call("PATCH", "/users/first", { maxCpus: 0.25 });
  near("cores", (await coresUsed(sliceOf("first")))[0]!, 0.25, 0.03);
});

let fromCron = 0;
await check("what cron starts joins its user's slice", async () => {
  writeFileSync("/etc/cron.d/test", "@reboot second echo $$ >/tmp/cron.pid; exec sleep 10000\n");
  run("systemd-run", "--quiet", "--unit=cron-test", "/usr/sbin/cron", "-f");
  fromCron = await eventually(() => existsSync("/tmp/cron.pid") && Number(read("/tmp/cron.pid")));
  const seconds = await secondsUntil(() => groupOf(fromCron).startsWith(sliceOf("second").group));
  near("seconds until then", seconds, 0, 1);
});

await check("turning it off leaves nothing behind, and the operator's settings as they were", async () => {
  await daemon.call("PATCH", "/users/second", { maxCpus: 0.5 });
  await startOverSsh("second", "exec sleep 10000");
  await eventually(() => settingOf("second", "cpu.max") === "50000 100000");
  await reloadWith("govern: []");
  await eventually(() => !existsSync(`${SYSTEM_HOME}/logins`));
  assert.equal(dropIns(), operatorsDropIns);
  assert.deepEqual([settingOf("second", "cpu.weight"), settingOf("second", "cpu.max")], ["30", "90000 100000"]);
  assert.equal(run("systemctl", "list-units", "--all", "--no-legend", "fairwarp-login-*"), "");
  assert.deepEqual([first, fromCron].map(processState), ["S", "S"]);
  await daemon.call("PATCH", "/users/second", { maxCpus: null });
  await reloadWith(GOVERN);
});

await check("killing the daemon frees every login", async () => {
  const job = await daemon.start(SPIN);
  await daemon.call("PATCH", "/users/root", { weight: 9 });
  await eventually(
    () =>
      settingOf("second", "cpu.weight") !== "30" &&
      groupOf(fromCron).startsWith(sliceOf("second").group) &&
      read("/sys/fs/cgroup/user.slice/cpu.weight") !== "100",
  );
  const settings = (): string[] => [
    read("/sys/fs/cgroup/user.slice/cpu.weight"),
    settingOf("first", "cpu.weight"),
    settingOf("first", "cpu.max"),
    groupOf(fromCron),
  ];
  const free = ["100", "100", "max 100000", "/sys/fs/cgroup/system.slice/cron-test.service"];
  process.kill((await daemon.ready()).pid, "SIGKILL");
  near("seconds until then", await secondsUntil(() => settings().join() === free.join()), 0, 2);
  await daemon.ready();
  await eventually(() => settingOf("first", "cpu.max") === "25000 100000" && groupOf(fromCron) !== free[3]);
  await daemon.cancel(job);
});

await check("logins share with jobs, by their users' weights", async () => {
  await daemon.call("PATCH", "/users/first", { maxCpus: null });
  const job = await daemon.startAs("third", SPIN);
  await expectShares("a login and a job", [0.5], sliceOf("first"), job);
  // Left alone, systemd halves the machine between the two as well, so only this shows who is steering.
  await daemon.call("PATCH", "/users/third", { weight: 3 });
  await expectShares("with the job's user at weight 3", [0.25], sliceOf("first"), job);
  await daemon.cancel(job);

  const second = await startOverSsh("second", spinners(2));
  const own = await daemon.startAs("first", SPIN);
  await expectShares(
    "a login, its user's job and another login",
    [0.25, 0.25],
    sliceOf("first"),
    own,
    sliceOf("second"),
  );
  await daemon.cancel(own);
  await end(second);
});

await check("a user who was not named keeps what systemd gives them", async () => {
  const third = await startOverSsh("third", spinners(2));
  await expectShares("not named, beside a login", [0.5], sliceOf("third"), sliceOf("first"));
  assert.equal(settingOf("third", "cpu.weight"), "100");
  await end(third);
});

await check("a light process stays prompt beside its user's loops", async () => {
  const rounds = (user: User): number =>
    Number(run("ssh", ...SSH, `${user}@127.0.0.1`, "/usr/bin/python3 /tmp/light.py"));
  // Five seconds hold 227 rounds of 22 ms.
  near("its rate in a session of its own", rounds("first") / 227, 1, 0.25);
});

await check("a process is adopted out of a session", async () => {
  const pid = await startOverSsh("third", spinners(2));
  const job = await daemon.started((await daemon.call<Job>("POST", "/jobs/adopt", { pid, maxCpus: 0.2 })).id);
  near("cores", (await coresUsed(job))[0]!, 0.2, 0.03);
  await daemon.call("POST", jobPath(job.id, "pause"), {});
  near("cores while paused", (await coresUsed(job))[0]!, 0, 0);
  await daemon.cancel(job);
  assert.equal(processState(pid), null);
});

process.exit();
