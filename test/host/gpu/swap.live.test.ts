import { expect, test } from "vitest";
import type { JobOptions } from "../../gpu-double/double.js";
import { until } from "../../support/lab.js";
import { Rig, type RigJobOptions } from "./rig.js";

const GIB = 2 ** 30;

test("leaves a job alone where NVIDIA's checkpoints do not work, and says why", async (context) => {
  const rig = await Rig.start(context, { gpus: 2 });
  const bothGpus = { gpuUuids: rig.hooks.gpus.map(({ uuid }) => uuid) };
  const cases: [JobOptions, RigJobOptions, RegExp][] = [
    [{ memorySteps: [`managed=${GIB}`] }, {}, /managed memory/],
    [{ collectiveSeconds: 0.001 }, bothGpus, /collectives/],
    [{}, { profiling: true }, /unmetered/],
  ];
  for (const [options, settings, obstacle] of cases) {
    const { id } = rig.run({ units: 2, lingerSeconds: 60, ...options }, settings);
    await until(() => obstacle.test(rig.hooks.detail(id).swap?.obstacle ?? ""));
  }
});

test("a job whose checkpoint fails carries on, and is not tried again", async (context) => {
  const rig = await Rig.start(context, { faults: { checkpointFails: true } });
  const { id } = rig.run({});
  await until(() => rig.hooks.detail(id).swap?.obstacle === null);
  rig.hooks.setGpuSwapped(id, true);
  await until(() => rig.hooks.detail(id).swap?.state === "resident");
  expect(rig.hooks.detail(id).swap!.obstacle).toMatch(/CUDA error 801/);
  await until(async () => (await rig.double.watch(0.1))(id) > 0);
});

test("all of a busy job's processes leave, stay away across a change of daemon, and wait for room", async (context) => {
  const rig = await Rig.start(context);
  const job = rig.run({ memorySteps: [`alloc=${5 * GIB}`] });
  rig.join(job, { memorySteps: [`alloc=${5 * GIB}`] });
  const swap = () => rig.hooks.detail(job.id).swap;
  await until(() => swap()?.obstacle === null && swap()!.bytes > 10 * GIB);
  rig.hooks.setGpuSwapped(job.id, true);
  await until(() => swap()!.state === "wanted");

  const outsider = rig.runOutside({ memorySteps: [`alloc=${14 * GIB}`] });
  rig.hooks.close();
  rig.hooks = rig.open();
  rig.hooks.adopt(job.request);
  await until(() => swap()?.state === "wanted" && rig.hooks.gpuStatus()[0]!.outsideMemoryBytes > 14 * GIB);
  expect(swap()!.bytes).toBeGreaterThan(10 * GIB);
  rig.hooks.setGpuSwapped(job.id, false);
  await until(() => /CUDA error 2\b/.test(swap()!.obstacle ?? ""));
  outsider.kill();
  await until(async () => swap()?.state === "resident" && (await rig.double.watch(0.1))(job.id) > 0);
  // Launches that were under way as the job left may count as lost records for a few seconds.
  await until(() => rig.hooks.detail(job.id).meter === "metered");
});
