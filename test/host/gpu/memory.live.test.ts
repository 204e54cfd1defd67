import { expect, test } from "vitest";
import { gpuResource } from "../../../src/model/resources.js";
import { type Faults, ledgerTotal } from "../../gpu-double/double.js";
import { until } from "../../support/lab.js";
import { Rig, type RigJob } from "./rig.js";

const GIB = 2 ** 30;
const CONTEXT_BYTES = 300 * 2 ** 20;
const [OK, INVALID_VALUE, OUT_OF_MEMORY] = [0, 1, 2];
const CAPPED = { gpuMemoryBytes: 4 * GIB };

async function results(job: RigJob): Promise<number[]> {
  return (await job.output()).flatMap(({ result }) => result ?? []);
}

function reaches(rig: Rig, job: RigJob, bytes: number): Promise<boolean> {
  return until(async () => ledgerTotal(await rig.double.ledger(), "memoryBytes", job.id) === CONTEXT_BYTES + bytes);
}

test.for(["alloc", "managed", "pitch", "async", "array", "mapped"])(
  "%s past the cap is out of memory, and the job carries on",
  async (form, context) => {
    const rig = await Rig.start(context);
    const step = `${form}=${3 * GIB}`;
    const job = rig.run({ units: 1, memorySteps: [step, step, "free", step] }, CAPPED);
    expect(await results(job)).toEqual([OK, OUT_OF_MEMORY, OK, OK]);
  },
);

test("memory that ends with its context is no longer counted", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ units: 1, memorySteps: [`alloc=${3 * GIB}`, "reset", `alloc=${3 * GIB}`] }, CAPPED);
  expect(await results(job)).toEqual([OK, OK, OK]);
});

test("the cap is the size of the card, and what is not ours passes through", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ units: 1, memorySteps: [`alloc=${GIB}`, `mappedHost=${8 * GIB}`, "freeUnknown"] }, CAPPED);
  const shown = { freeBytes: 3 * GIB, totalBytes: 4 * GIB };
  expect((await job.output()).slice(0, 3)).toEqual([OK, OK, INVALID_VALUE].map((result) => ({ result, ...shown })));
});

test("a job's processes share one cap, and a killed one gives its part back", async (context) => {
  const rig = await Rig.start(context);
  const take = { units: 1, memorySteps: [`alloc=${3 * GIB}`] };
  const first = rig.run({ ...take, lingerSeconds: 60, fork: true }, CAPPED);
  await reaches(rig, first, 3 * GIB);
  expect(await results(rig.join(first, take))).toEqual([OUT_OF_MEMORY]);
  expect(rig.hooks.detail(first.id).memoryLayer).toBe("allocation");
  first.child.kill("SIGKILL");
  await expect(first.output()).rejects.toThrow("SIGKILL");
  expect(await results(rig.join(first, take))).toEqual([OK]);
});

test("memory that the driver gives despite a refusal is freed", async (context) => {
  const rig = await Rig.start(context, { faults: { sizeChangeIgnored: true } });
  const job = rig.run({ seconds: 1, memorySteps: [`alloc=${8 * GIB}`, `alloc=${GIB}`] }, CAPPED);
  await reaches(rig, job, GIB);
  expect(await results(job)).toEqual([OUT_OF_MEMORY, OK]);
  expect(rig.overCap.filter(({ fatal }) => fatal)).toEqual([]);
});

test("a job that is refused again and again can still have its cap, on a driver that grants each try", async (context) => {
  const rig = await Rig.start(context, { faults: { sizeChangeIgnored: true } });
  // As XLA does: it asks for a little less each time, until it is granted.
  const job = rig.run({ units: 1, memorySteps: [7, 6, 4].map((gib) => `alloc=${gib * GIB}`) }, CAPPED);
  expect(await results(job)).toEqual([OUT_OF_MEMORY, OUT_OF_MEMORY, OK]);
});

test("a large context is warned of and counted, and is stopped only when another job's memory is at stake", async (context) => {
  const rig = await Rig.start(context);
  const large = rig.run({ memorySteps: [`alloc=${4 * GIB}`] }, { ...CAPPED, faults: { extraContextBytes: 2 * GIB } });
  await until(() => rig.hooks.gpuStatus()[0]!.overrunMemoryBytes === GIB + CONTEXT_BYTES);
  await rig.double.watch(0.6);
  expect(rig.overCap).toEqual([{ id: large.id, fatal: false }]);

  // Their two promises fit the card, and the overrun does not.
  rig.run({}, { gpuMemoryBytes: 9.5 * GIB });
  await until(() => rig.overCap.length === 2);
  expect(rig.overCap[1]).toEqual({ id: large.id, fatal: true });
});

test.for<[string, Faults, string[], string]>([
  ["the driver ignores refusals", { resultChangeIgnored: true }, [`alloc=${8 * GIB}`], "watchdog"],
  ["a profiler has CUPTI", { profiler: true }, [`alloc=${8 * GIB}`], "watchdog"],
  ["a pool keeps what was freed", {}, [`async=${4 * GIB}`, "free", `alloc=${4 * GIB}`], "allocation"],
])("the watchdog warns and then stops a job when %s", async ([, faults, memorySteps, layer], context) => {
  const rig = await Rig.start(context, { faults });
  const within = rig.run({ memorySteps: [`alloc=${4 * GIB}`] }, CAPPED);
  const { id } = rig.run({ memorySteps }, CAPPED);
  await until(() => rig.overCap.length === 2);
  expect(rig.overCap).toEqual([false, true].map((fatal) => ({ id, fatal })));
  expect(rig.hooks.detail(id).memoryLayer).toBe(layer);
  await until(() => rig.step().jobs.get(within.id)!.gpuMemoryBytes === 4 * GIB + CONTEXT_BYTES);
});

test("with foreign process ids, a cap that nothing holds is called advisory", async (context) => {
  const rig = await Rig.start(context, { faults: { foreignPids: true, resultChangeIgnored: true } });
  const job = rig.run({ memorySteps: [`alloc=${8 * GIB}`] }, CAPPED);
  await until(() => rig.hooks.detail(job.id).memoryLayer === "advisory");
  expect(rig.hooks.detail(job.id).meter).toBe("metered");
  await until(() => rig.hooks.gpuStatus()[0]!.outsideMemoryBytes === 0);
});

test("a process outside Fairwarp counts against memory and time", async (context) => {
  const rig = await Rig.start(context, { gpus: 2 });
  expect(rig.hooks.gpus.map((gpu) => gpu.memoryBytes)).toEqual([15.75 * GIB, 15.75 * GIB]);
  const job = rig.run({ kernelSeconds: 0.02, syncEvery: 0 });
  const { pid } = rig.runOutside({ kernelSeconds: 0.02, syncEvery: 0, memorySteps: [`alloc=${GIB}`] });
  await until(() => rig.step().outsideGpuSeconds[gpuResource(0)]! > 0.2 && rig.hooks.gpuStatus()[0]!.utilization === 1);
  expect(rig.hooks.gpuStatus()).toMatchObject([
    { outsidePids: [pid], outsideMemoryBytes: GIB + CONTEXT_BYTES, powerWatts: 300, temperatureCelsius: 80 },
    { outsidePids: [], usedMemoryBytes: 0, utilization: 0, smActivity: 0 },
  ]);
  expect(rig.hooks.gpuStatus()[0]).toMatchObject({ smActivity: 0.8, memoryActivity: 0.25 });
  expect(rig.hooks.detail(job.id).meter).toBe("metered");
});

test("a GPU's own load stands in where the driver has none by process", async (context) => {
  const rig = await Rig.start(context, { faults: { noProcessSamples: true, countersForbidden: true } });
  rig.runOutside({});
  await until(() => rig.step().outsideGpuSeconds[gpuResource(0)]! > 0.1);
  expect(rig.hooks.gpuStatus()[0]).toMatchObject({ smActivity: null, memoryActivity: null });
});

test("absurd samples are not acted on", async (context) => {
  const rig = await Rig.start(context, { faults: { absurdSamples: true } });
  const job = rig.run({ seconds: 0.5 }, CAPPED);
  const { pid } = rig.runOutside({});
  await job.output();
  await until(() => rig.hooks.gpuStatus()[0]!.outsidePids.includes(pid!));
  const unknown = { utilization: null, powerWatts: null, temperatureCelsius: null, smActivity: null };
  expect(rig.hooks.gpuStatus()[0]).toMatchObject({ ...unknown, outsideMemoryBytes: 0 });
  expect(rig.step().outsideGpuSeconds).toEqual({ [gpuResource(0)]: 0 });
  expect(rig.overCap).toEqual([]);
});
