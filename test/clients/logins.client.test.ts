import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, afterEach, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { treeCpuSeconds } from "../../bench/support/kernel-accounts.js";
import { type Job, jobPath } from "../../src/model/job.js";
import type { NodeStatus, UsageRow } from "../../src/model/lab.js";
import { busyFraction, DOUBLE_BUILT, DOUBLE_NEEDS, GpuDouble, gpuJob, ledgerTotal } from "../gpu-double/double.js";
import { processState, until } from "../support/lab.js";
import { cpuCgroupOf, GROUP, LoginLab, SPIN, spinners, spinnersInSessions } from "../support/login-lab.js";
import { findProgram, need } from "../support/tools.js";

const canRun = process.getuid?.() === 0 && findProgram("sshd") && findProgram("ssh");
const OWN_CGROUP = cpuCgroupOf(process.pid);
const isGoverned = (pid: number) => /\/login-/.test(cpuCgroupOf(pid));
const GOVERN = `govern: "@${GROUP}"\n`;
const HOLD_400_MB = "dd if=/dev/zero bs=400M count=1 | sleep 600";
let lab: LoginLab;
let double: GpuDouble | undefined;

beforeAll(async () => {
  if (!canRun) return;
  lab = await LoginLab.start();
  double = DOUBLE_BUILT ? await GpuDouble.start() : undefined;
  await lab.startSshd();
  mkdirSync(lab.home, { recursive: true });
  writeFileSync(join(lab.home, "config.yaml"), GOVERN);
  await lab.serve(["--multi-user"], { env: double?.environment });
});
beforeEach((context) => need(context, canRun, "root, ssh and sshd (see scripts/unpack-test-programs.sh)"));
afterEach(() => lab?.endProcessesOf("first", "second", "third"));
afterAll(async () => {
  await lab?.close();
  await double?.stop();
});

async function reloadWith(settings: string): Promise<void> {
  writeFileSync(join(lab.home, "config.yaml"), settings);
  await lab.api.call("POST", "/reload", {});
}

async function firstShare(first: number, second: number): Promise<number> {
  await sleep(2000);
  const before = [first, second].map(treeCpuSeconds);
  await sleep(3000);
  const [a, b] = [first, second].map((pid, at) => treeCpuSeconds(pid) - before[at]!);
  return a! / (a! + b!);
}

test("twelve loops in a login get no more than another user's job, and are charged", async () => {
  const first = await lab.startOverSsh("first", spinnersInSessions(12));
  const id = await lab.ok(["submit", "--", "sh", "-c", spinners(2)], lab.as("third"));
  expect(await firstShare(first, (await lab.reaches(id, "running")).pid!)).toBeCloseTo(0.5, 1);

  const login = await lab.loginOf("first");
  expect(await lab.ok(["why", login.id])).toMatch(
    /Others want the CPU[\s\S]*all that first runs outside jobs.*first's sh/,
  );
  const [charged] = await lab.api.get<UsageRow[]>("/usage", { user: "first" });
  expect(charged!.cpuSeconds / treeCpuSeconds(first)).toBeGreaterThan(0.8);
  expect(charged!.cpuSeconds / treeCpuSeconds(first)).toBeLessThan(1.2);
  // The login takes no slot.
  expect((await lab.api.get<NodeStatus[]>("/nodes"))[0]!.running).toBe(1);
});

test("two users who never submit share equally, and a sleeper is kept apart from its user's loops", async () => {
  const first = await lab.startOverSsh("first", spinnersInSessions(12));
  const second = await lab.startOverSsh("second", spinners(2));
  expect(await firstShare(first, second)).toBeCloseTo(0.5, 1);
  await until(() => lab.pidsOf("first").filter((pid) => cpuCgroupOf(pid).endsWith("/busy")).length === 12);
  expect(cpuCgroupOf(first)).toMatch(/\/prompt$/);
});

test("a user who was not named is shown without arguments, and is not touched", async () => {
  const third = await lab.startOverSsh("third", `exec sh -c '${SPIN}' secret-argument`);
  const listed = async () => (await lab.api.get<NodeStatus[]>("/nodes"))[0]!.outside;
  await until(async () =>
    (await listed()).some(({ user, program, cores }) => `${user} ${program}` === "third sh" && cores > 0.04),
  );
  const shown = [
    await lab.ok(["nodes"]),
    await lab.ok(["usage", "--outside"]),
    await (await fetch(`${lab.url}/metrics`)).text(),
    await (await fetch(`${lab.url}/api/v1/overview`)).text(),
  ];
  expect(shown[0]).toMatch(/ sh +third /);
  expect(shown[1]).toMatch(/^third +sh /m);
  expect(shown[2]).toContain('fairwarp_outside_cpu_seconds_total{user="third",program="sh"}');
  expect(shown[3]).toContain('"user":"third","program":"sh"');
  expect(shown.join()).not.toContain("secret");
  expect([third, process.pid].map(cpuCgroupOf)).toEqual([OWN_CGROUP, OWN_CGROUP]);
});

test("a login cannot be ended, paused or signalled, and is not its user's last job", async () => {
  const id = await lab.ok(["submit", "--", "true"], lab.as("second"));
  const shell = await lab.startOverSsh("second", "exec sleep 600");
  const login = await lab.loginOf("second");
  for (const [action, body] of [["cancel"], ["pause"], ["requeue"], ["signal", { signal: "KILL" }]] as const) {
    await expect(lab.api.call("POST", jobPath(login.id, action), body ?? {})).rejects.toThrow("is a login");
  }
  await expect(lab.api.call("PATCH", jobPath(login.id), { timeLimitSeconds: 1 })).rejects.toThrow("is a login");
  expect(JSON.parse(await lab.ok(["show", "last", "--json"], lab.as("second"))).id).toBe(id);
  expect(processState(shell)).toBe("S");
});

test("the GPU is shared through the installed login file, and a program without it is charged as unmetered", async (context) => {
  need(context, double, DOUBLE_NEEDS);
  await lab.ok(["logins", "install"]);
  const line = (label: string, options: Parameters<typeof gpuJob>[0]) => lab.onDouble(double!, label, gpuJob(options));
  await lab.startOverSsh("first", `exec sh -lc '${line("first", { processes: 3, kernels: 4 })}'`);
  await lab.startOverSsh("second", `exec sh -lc '${line("second", { kernels: 4 })}'`);
  await until(async () => (await lab.loginOf("second")).gpu?.meter === "metered");
  await sleep(2000);
  const before = await double!.ledger();
  await sleep(3000);
  const after = await double!.ledger();
  const [first, second] = ["first", "second"].map((label) => busyFraction(before, after, label));
  expect(first! / (first! + second!)).toBeCloseTo(0.5, 1);
  const [gpu] = (await lab.api.get<NodeStatus[]>("/nodes"))[0]!.gpus;
  expect(gpu!.outsideMemoryBytes).toBeGreaterThanOrEqual(ledgerTotal(after, "memoryBytes", "first"));
  expect(await lab.overSsh("third", "sh -lc 'echo \"[$FAIRWARP_CHANNEL]\"'")).toBe("[]");

  await lab.endProcessesOf("first", "second");
  await lab.startOverSsh("second", line("bare", {}));
  const { usage, gpu: detail } = await until(async () => {
    const login = await lab.loginOf("second");
    return login.gpu?.meter === "unmetered" && login;
  });
  expect(detail!.meterReason).toContain("gpu-job started without the hook");
  await until(async () => (await lab.loginOf("second")).usage.gpuSeconds > usage.gpuSeconds + 0.3);
});

test("what is adopted leaves its login's accounts for its own, on the GPU too", async (context) => {
  need(context, double, DOUBLE_NEEDS);
  const line = (label: string) => lab.onDouble(double!, label, gpuJob({ spin: true }));
  const pids = [
    await lab.startOverSsh("first", `exec sh -lc '${line("hooked")}'`),
    await lab.startOverSsh("first", line("unhooked")),
  ];
  await until(async () => ledgerTotal(await double!.ledger(), "launches", "hooked") > 0);
  const adopted = await Promise.all(pids.map((pid) => lab.api.call<Job>("POST", "/jobs/adopt", { pid })));
  const ids = [(await lab.loginOf("first")).id, ...adopted.map(({ id }) => id)];
  const charged = () => Promise.all(ids.map(async (id) => (await lab.job(id)).usage));
  await until(async () => (await charged()).slice(1).every(({ gpuSeconds }) => gpuSeconds > 0));
  const before = await charged();
  const [login, ...jobs] = await until(async () => {
    const grown = (await charged()).map((now, at) => ({
      cpu: now.cpuSeconds - before[at]!.cpuSeconds,
      gpu: now.gpuSeconds - before[at]!.gpuSeconds,
    }));
    return grown.slice(1).every(({ gpu }) => gpu > 1.2) && grown;
  });
  expect(login!.cpu).toBeLessThan(jobs[0]!.cpu / 4);
  expect(login!.gpu).toBeLessThan(0.8);
  const [node] = await lab.api.get<NodeStatus[]>("/nodes");
  expect(node!.inLogins.filter(({ program, processes }) => program === "gpu-job" && processes > 0)).toEqual([]);
});

test("a login has its user's limits and project, and none of the rules that end or delay a job", async () => {
  onTestFinished(() => reloadWith(GOVERN));
  await lab.api.call("PATCH", "/projects/vision", { members: ["first"] });
  await reloadWith("govern: []");
  await reloadWith(`${GOVERN}limits: { "@${GROUP}": { maxCpus: 0.1, maxMem: 300M } }
prolog: "false"\nmaxTime: 1s\nidleAfter: 0.2s\nidleAction: end`);
  const [busy, idle] = [await lab.startOverSsh("first", spinners(3)), await lab.startOverSsh("second", HOLD_400_MB)];
  const { id } = await lab.loginOf("second");
  expect(await lab.loginOf("first")).toMatchObject({ project: "vision", timeLimitSeconds: null });
  await until(() => lab.pidsOf("first").every(isGoverned));
  await sleep(500);
  const before = treeCpuSeconds(busy);
  await sleep(2000);
  expect(treeCpuSeconds(busy) - before).toBeLessThan(0.35);

  await until(async () => (await lab.job(id)).usage.memoryBytes > 4e8);
  const waiting = await lab.ok(["submit", "--mem", "100M", "--", "true"], lab.as("second"));
  await until(async () =>
    /What second's login holds counts towards that limit: second's dd/.test(await lab.ok(["why", waiting])),
  );
  expect([(await lab.job(id)).state, processState(idle)]).toEqual(["running", "S"]);
  await lab.ok(["cancel", waiting]);
});

test("a reload takes users up and lets them go", async () => {
  onTestFinished(() => reloadWith(GOVERN));
  const [first, third] = [
    await lab.startOverSsh("first", "exec sleep 600"),
    await lab.startOverSsh("third", "exec sleep 600"),
  ];
  await until(() => isGoverned(first));
  await reloadWith("govern: third");
  await until(() => isGoverned(third) && !isGoverned(first));
  await reloadWith("govern: []");
  await until(() => !isGoverned(third) && !existsSync(join(lab.home, "logins")));
});

test("a daemon that hangs or dies frees the login, the next carries it on, and turning it off leaves nothing", async () => {
  const shell = await lab.startOverSsh("first", "exec sleep 600");
  const { id } = await lab.loginOf("first");
  const isFree = () => cpuCgroupOf(shell) === OWN_CGROUP;
  await until(() => isGoverned(shell));
  lab.daemon!.kill("SIGSTOP");
  await until(isFree).finally(() => lab.daemon!.kill("SIGCONT"));
  await until(() => isGoverned(shell));

  const parent = cpuCgroupOf(shell).replace(/\/login-.*/, "");
  await lab.killDaemon();
  await until(isFree);
  const newcomer = await lab.startOverSsh("second", "exec sleep 600");
  await lab.restart();
  await until(() => isGoverned(shell) && isGoverned(newcomer));
  expect((await lab.loginOf("first")).id).toBe(id);

  await lab.stop();
  await until(() => !["/sys/fs/cgroup", "/sys/fs/cgroup/cpu"].some((mount) => existsSync(mount + parent)));
  await until(() => !existsSync(join(lab.home, "logins/journal.json")));
  writeFileSync(join(lab.home, "config.yaml"), "govern: []");
  await lab.serve(["--multi-user"]);
  expect(await lab.job(id)).toMatchObject({ state: "completed", exitCode: null, cause: "login-ended" });
  expect(readdirSync(lab.home)).not.toContain("logins");
  expect([isFree(), processState(shell)]).toEqual([true, "S"]);
});
