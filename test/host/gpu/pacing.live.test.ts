import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { gpuResource } from "../../../src/model/resources.js";
import { type JobOptions, ledgerTotal } from "../../gpu-double/double.js";
import { until } from "../../support/lab.js";
import { Rig, type RigJob } from "./rig.js";

const GPU = gpuResource(0);

async function total(rig: Rig, column: "launches" | "queued" | "busySeconds", job: RigJob): Promise<number> {
  return ledgerTotal(await rig.double.ledger(), column, job.id);
}

async function isRunning(rig: Rig, job: RigJob): Promise<boolean> {
  return (await rig.double.watch(0.2))(job.id) > 0;
}

async function hold(rig: Rig, job: RigJob): Promise<void> {
  await until(() => total(rig, "launches", job));
  rig.control(job, { ceilings: { [GPU]: 0 } });
  await until(async () => !(await isRunning(rig, job)));
}

test("holds every way of launching, and lets it go again", async (context) => {
  const rig = await Rig.start(context);
  const ways: JobOptions[] = [
    ...(["plain", "ex", "cooperative", "perThread", "multiDevice"] as const).map((launch) => ({ launch })),
    { graph: true },
    { graph: true, recapture: true, kernels: 3, threads: 2 },
  ];
  const jobs = ways.map((way) => rig.run(way));
  await Promise.all(jobs.map((job) => hold(rig, job)));
  expect(rig.hooks.detail(jobs[4]!.id).meterReason).toMatch(/cuLaunchCooperativeKernelMultiDevice/);
  rig.controls.clear();
  await Promise.all(jobs.map((job) => until(() => isRunning(rig, job))));
});

test("divides a GPU by weight, not by processes or kernel length", async (context) => {
  const rig = await Rig.start(context);
  const heavy = rig.run({ kernelSeconds: 0.0001, kernels: 200 });
  const light = rig.run({ kernelSeconds: 0.02, processes: 4 });
  rig.control(heavy, { weights: { [GPU]: 3 } });
  rig.control(light, { weights: { [GPU]: 1 } });
  await sleep(1000);
  const busy = await rig.double.watch(2);
  expect(busy(heavy.id) / (busy(heavy.id) + busy(light.id))).toBeCloseTo(0.75, 0.8);
});

test("a job that never waits cannot queue many seconds of work", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ kernelSeconds: 0.02, syncEvery: 0 });
  await until(async () => {
    expect(await total(rig, "queued", job)).toBeLessThan(80);
    return (await total(rig, "launches", job)) > 60;
  });
});

test.for<[string, JobOptions]>([
  ["kernels", {}],
  ["graphs", { graph: true }],
])("holds ranks whose %s wait for each other where none is left spinning", async ([, options], context) => {
  const rig = await Rig.start(context, { gpus: 2 });
  const ranks = { processes: 2, rankProcesses: true, collectiveSeconds: 0.0005, kernels: 4, syncEvery: 50, ...options };
  const job = rig.run(ranks, { gpuUuids: rig.hooks.gpus.map(({ uuid }) => uuid) });
  await hold(rig, job);
  expect(await total(rig, "queued", job)).toBe(0);
  rig.controls.clear();
  await until(() => isRunning(rig, job));
});

test("never holds a thread between the events that time a kernel", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ timed: true, kernelSeconds: 0.02, seconds: 1.5 });
  await hold(rig, job);
  await sleep(300);
  rig.controls.clear();
  const [tuned] = await job.output();
  expect(tuned!.longestTimedSeconds).toBeLessThan(0.3);
});

test("a held job is freed within two seconds of the last heartbeat", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({});
  await hold(rig, job);
  rig.heartbeat = false;
  await sleep(2000);
  expect(await isRunning(rig, job)).toBe(true);
});

test("a stopped or killed job holds nobody back", async (context) => {
  const rig = await Rig.start(context);
  const [stopped, killed, last] = [100, 100, 1].map((weight) => {
    const job = rig.run({ kernelSeconds: 0.005, syncEvery: 0 });
    rig.control(job, { weights: { [GPU]: weight } });
    return job;
  });
  await sleep(500);
  stopped!.child.kill("SIGSTOP");
  killed!.child.kill("SIGKILL");
  await until(async () => (await rig.double.watch(0.2))(last!.id) > 0.8, 3000);
});

test("a new daemon takes over a running job, and counts the time between", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ kernelSeconds: 0.005, kernels: 4 });
  await hold(rig, job);
  rig.hooks.close();
  rig.hooks = rig.open();
  expect(await isRunning(rig, job)).toBe(true);
  rig.hooks.adopt(job.request);
  await hold(rig, job);
  const charged = rig.step().jobs.get(job.id)!.gpuSeconds[GPU]!;
  expect(charged / (await total(rig, "busySeconds", job))).toBeCloseTo(1, 0.7);
});
