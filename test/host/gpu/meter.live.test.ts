import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { gpuResource } from "../../../src/model/resources.js";
import { type Faults, type JobOptions, ledgerTotal } from "../../gpu-double/double.js";
import { until } from "../../support/lab.js";
import { Rig } from "./rig.js";

const GPU = gpuResource(0);
const WORK: JobOptions = { kernelSeconds: 0.0005, kernels: 10, units: 30 };
const ALWAYS_TRACED = { submitted: { FAIRWARP_TRACING: "always" } };

test.for<[string, JobOptions, Faults]>([
  ["cuLaunchKernel", {}, {}],
  ["cuLaunchKernelEx", { launch: "ex" }, {}],
  ["cooperative launches", { launch: "cooperative" }, {}],
  ["per-thread streams", { launch: "perThread", threads: 3, units: 10 }, {}],
  ["a graph", { graph: true }, {}],
  ["several processes", { processes: 3, units: 10 }, {}],
  ["a process that forks", { fork: true }, {}],
  ["a job that never waits", { syncEvery: 0 }, {}],
  ["CUDA 12", { threads: 2, units: 15 }, { cuda12: true }],
  ["shuffled records of CUDA 13.2", {}, { shuffled: true, kernelRecordBytes: 224 }],
])("meters %s as the ledger does", async ([, options, faults], context) => {
  const rig = await Rig.start(context, { faults });
  const job = rig.run({ ...WORK, ...options }, ALWAYS_TRACED);
  await job.output();
  const ledger = await rig.double.ledger();
  const launches = ledgerTotal(ledger, "launches", job.id);
  expect(launches).toBe(options.graph ? 30 : 300);
  expect(rig.hooks.detail(job.id)).toMatchObject({ meter: "metered", kernelCount: launches });
  const counters = rig.hooks.release(job.id);
  expect(counters).toMatchObject({ units: launches, unitKind: "launches" });
  expect(counters.gpuSeconds[GPU]! / ledgerTotal(ledger, "busySeconds", job.id)).toBeCloseTo(1, 1);
});

test("counts bytes copied and names the costliest kernels", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ units: 20, copyBytes: 1000 });
  await job.output();
  expect(rig.hooks.detail(job.id)).toMatchObject({
    copiedBytes: 20_000,
    kernelSeconds: expect.closeTo(0.02, 3),
    costliestKernels: [{ name: "work(long long)", count: 20, seconds: expect.closeTo(0.02, 3) }],
  });
});

test.for<[string, JobOptions, Faults]>([
  ["kernels", {}, {}],
  ["graphs", { graph: true }, { graphIdsWrongAfterRestart: true }],
])("samples the %s of a job alone, and traces them all once it has company", async ([, options, faults], context) => {
  const rig = await Rig.start(context, { faults: { tracingCost: 1, ...faults } });
  const job = rig.run({ kernelSeconds: 0.001, kernels: 10, syncEvery: 4, ...options });
  const slowdown = async (): Promise<number> => {
    const before = await rig.double.ledger();
    await sleep(500);
    const after = await rig.double.ledger();
    const added = (column) => ledgerTotal(after, column, job.id) - ledgerTotal(before, column, job.id);
    return added("busySeconds") / added("launches") / (options.graph ? 0.01 : 0.001);
  };
  await until(() => rig.hooks.detail(job.id).estimated);
  expect(await slowdown()).toBeLessThan(1.3);
  const detail = rig.hooks.detail(job.id);
  expect(detail.costliestKernels[0]!.count).toBeGreaterThan(0.9 * detail.kernelCount);

  rig.control(job, {});
  rig.run({});
  await until(async () => (await slowdown()) > 1.8);
  await sleep(500);
  expect(rig.hooks.detail(job.id).meter).toBe("metered");
});

test("charges a graph by its kernels under a CUPTI that would crash on tracing it whole", async (context) => {
  const rig = await Rig.start(context, { faults: { cuda12: true, cuptiVersion: 21 } });
  const job = rig.run({ ...WORK, graph: true });
  await job.output();
  expect(rig.hooks.detail(job.id)).toMatchObject({ meter: "degraded", meterReason: expect.stringMatching(/12\.5/) });
  expect(rig.hooks.release(job.id).gpuSeconds[GPU]).toBeCloseTo(0.15, 1);
});

test("leaves a CUPTI with known faults alone after the first sample, and says so", async (context) => {
  const rig = await Rig.start(context, { gpus: 2, faults: { cuptiVersion: 130000 } });
  const old = rig.run({ kernels: 10 });
  const fixed = rig.run({ kernels: 10 }, { gpuUuids: [rig.hooks.gpus[1]!.uuid], faults: {} });
  const flushes = async ({ id }) => ledgerTotal(await rig.double.ledger(), "flushes", id);
  await until(() => rig.hooks.detail(old.id).estimated);
  await sleep(300);
  const [oldBefore, fixedBefore] = [await flushes(old), await flushes(fixed)];
  await until(async () => (await flushes(fixed)) > fixedBefore);
  expect(await flushes(old)).toBe(oldBefore);
  expect([old, fixed].map(({ id }) => rig.hooks.detail(id).meterReason)).toEqual([
    expect.stringMatching(/13\.0/),
    null,
  ]);
});

test("reads on past an invalid record", async (context) => {
  const rig = await Rig.start(context, { faults: { invalidFraction: 0.01 } });
  const job = rig.run({ kernelSeconds: 20e-6, kernels: 500, units: 20 }, ALWAYS_TRACED);
  await job.output();
  expect(rig.hooks.detail(job.id)).toMatchObject({ estimated: false, kernelCount: expect.toSatisfy((n) => n > 9500) });
});

test("has finished with CUPTI before a later exit handler takes the driver apart", async (context) => {
  const rig = await Rig.start(context, { faults: { teardownAtExit: true } });
  const job = rig.run({ units: 20 });
  await job.output();
  expect(rig.hooks.detail(job.id).kernelCount).toBe(20);
});

test("knows a GPU by its UUID, however the job renumbers it", async (context) => {
  const rig = await Rig.start(context, { gpus: 3 });
  const given = rig.run(WORK, { gpuUuids: [rig.hooks.gpus[2]!.uuid] });
  const strayed = rig.run(WORK, { overrides: { CUDA_VISIBLE_DEVICES: "1" } });
  await Promise.all([given.output(), strayed.output()]);
  expect(ledgerTotal(await rig.double.ledger(), "launches", given.id, 2)).toBe(300);
  expect(Object.keys(rig.hooks.release(given.id).gpuSeconds)).toEqual([gpuResource(2)]);
  expect(Object.keys(rig.hooks.release(strayed.id).gpuSeconds)).toEqual([gpuResource(1)]);
});

test("tells spinning from work, also during one long wait", async (context) => {
  const rig = await Rig.start(context);
  const spinning = rig.run({ kernelSeconds: 60, spin: true });
  const blocking = rig.run({ kernelSeconds: 60, cpuSeconds: 0.1 });
  const { jobs } = await until(() => {
    const sample = rig.step();
    return sample.jobs.get(spinning.id)!.spinSeconds > 0.3 ? sample : null;
  });
  expect(jobs.get(blocking.id)!.spinSeconds).toBeLessThan(0.05);
});

test.for<[string, JobOptions]>([
  ["a launch into a full queue", { kernelSeconds: 0.0001, syncEvery: 0 }],
  ["a copy to the device", { kernelSeconds: 0.02, syncEvery: 0, copyBytes: 1000 }],
])("counts the spinning in %s", async ([, options], context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ ...options, spin: true });
  await until(() => rig.step().jobs.get(job.id)!.spinSeconds > 0.1);
});

test.for<[Faults, string, RegExp]>([
  [{ lostFraction: 0.3 }, "degraded", /losing kernel records/],
  [{ untimedFraction: 0.3 }, "degraded", /no valid times/],
  [{ profiler: true }, "unmetered", /held by Simulated Profiler/],
  [{ profiler: true, cuda12: true }, "unmetered", /held by a profiler/],
  [{ cuptiTooNew: true }, "unmetered", /CUPTI_ERROR_NOT_INITIALIZED.*newer than the driver/],
  [{ fatalAtLaunch: 50 }, "unmetered", /shut itself down/],
  [{ buffersTakenAtLaunch: 50 }, "unmetered", /no records arrive/],
])("under %o the job runs on and is shown as %s", async ([faults, meter, reason], context) => {
  const rig = await Rig.start(context, { faults });
  const job = rig.run({});
  await until(() => rig.hooks.detail(job.id).meter === meter && reason.test(rig.hooks.detail(job.id).meterReason!));
  // An unmetered job could never pay off a debt, so it must not be held.
  if (meter === "unmetered") rig.control(job, { ceilings: { [GPU]: 0 } });
  rig.step();
  const launches = async (): Promise<number> => ledgerTotal(await rig.double.ledger(), "launches", job.id);
  const before = await launches();
  await until(async () => (await launches()) > before + 100);
  expect(job.child.exitCode).toBeNull();
});

test("says why a job has no hook", async (context) => {
  const rig = await Rig.start(context);
  const reasons = new Map([
    [rig.run({}, { profiling: true }), /profiling run/],
    [rig.run({}, { overrides: { CUDA_INJECTION64_PATH: "" } }), /without the hook/],
    [rig.run({}, { submitted: { CUDA_INJECTION64_PATH: "/opt/another-tool.so" } }), /without the hook/],
    [rig.run({}, { submitted: { FAIRWARP_CUPTI: "/nowhere/libcupti.so" } }), /libcupti was not found/],
    [rig.run({}, { overrides: { FAIRWARP_CHANNEL: "/dev/null" } }), /without the hook/],
  ]);
  for (const [job, reason] of reasons) {
    await until(() => rig.hooks.detail(job.id).meter === "unmetered");
    expect(rig.hooks.detail(job.id).meterReason).toMatch(reason);
    await until(async () => ledgerTotal(await rig.double.ledger(), "launches", job.id) > 10);
  }
  await until(() => rig.step().outsideGpuSeconds[GPU]! > 0.1);
});
