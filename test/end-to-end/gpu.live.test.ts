import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { DOUBLE_BUILT, DOUBLE_NEEDS, faultsEnvironment, gpuJob, ledgerTotal } from "../gpu-double/double.js";
import { GpuLab } from "../gpu-double/gpu-lab.js";
import { until } from "../support/lab.js";
import { need } from "../support/tools.js";

const GIB = 2 ** 30;

test("a daemon places, caps, explains and paces jobs on two GPUs, and its death frees them", async (context) => {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const gpus = await GpuLab.start({ gpus: 2 });
  context.onTestFinished(() => gpus.close());
  const { lab, double } = gpus;
  const gpusOf = async (id) =>
    (await double.ledger()).contexts.filter((each) => each.label === id).map((each) => each.gpu);

  const alone = await gpus.run({}, { exclusive: true });
  const cappedJob = gpuJob({ kernelSeconds: 0.01, memorySteps: [`alloc=${9 * GIB}`, `alloc=${GIB}`] });
  const capped = await lab.ok(["submit", "--gpu-memory", "8G", "--max-rate", "10", "--", ...cappedJob], {
    env: double.environment,
  });
  await until(async () => ledgerTotal(await double.ledger(), "launches", capped));
  const profiled = await gpus.run({ pauseSeconds: 0.1 }, { environment: faultsEnvironment({ profiler: true }) });
  const tooLarge = await gpus.submit({ units: 1 }, { gpuMemoryBytes: 8 * GIB });

  const [ownGpu] = await gpusOf(alone);
  expect([await gpusOf(capped), await gpusOf(profiled)]).toEqual([[1 - ownGpu!], [1 - ownGpu!]]);
  expect(await lab.ok(["logs", capped])).toMatch(/^{"result":2,.*\n{"result":0,/);
  expect(await lab.ok(["show", capped])).toMatch(/GPU meter +metered\n.*GPU memory cap +.*alloc/);
  expect(await lab.ok(["show", profiled])).toMatch(/GPU meter +unmetered: CUPTI is held by Simulated Profiler/);
  expect((await lab.job(tooLarge)).state).toBe("queued");

  await lab.ok(["cancel", alone]);
  expect(await lab.ended(tooLarge)).toMatchObject({
    state: "completed",
    usage: { gpuSeconds: expect.closeTo(0.001, 3) },
  });
  expect(await gpusOf(tooLarge)).toEqual([ownGpu]);

  expect((await double.watch(1))(capped)).toBeCloseTo(0.1, 1);
  await lab.killDaemon();
  await sleep(2000);
  expect((await double.watch(0.5))(capped)).toBeGreaterThan(0.5);
});
