import { expect, test } from "vitest";
import { type Faults, ledgerTotal } from "../../gpu-double/double.js";
import { until } from "../../support/lab.js";
import { Rig, type RigJob } from "./rig.js";

const SHORT = { units: 5 };

function computes(rig: Rig, job: RigJob): Promise<unknown> {
  return until(async () => ledgerTotal(await rig.double.ledger(), "busySeconds", job.id) > 0);
}

/** The control loop names every job that is not frozen. */
function run(rig: Rig, ...[options, settings]: Parameters<Rig["run"]>): RigJob {
  const job = rig.run(options, settings);
  rig.control(job, {});
  return job;
}

async function end(rig: Rig, job: RigJob): Promise<void> {
  job.child.kill("SIGKILL");
  await until(async () => ledgerTotal(await rig.double.ledger(), "memoryBytes", job.id) === 0);
  rig.hooks.release(job.id);
}

test.for<[string, Faults]>([
  ["the hook has CUPTI", {}],
  ["a profiler has CUPTI", { profiler: true }],
])("a job that starts CUDA late makes no context on an exclusive job's card, when %s", async ([, faults], context) => {
  const rig = await Rig.start(context);
  const exclusive = run(rig, {}, { gpuClaim: "exclusive" });
  const late = run(rig, SHORT, { gpuClaim: "optional", faults });
  await until(() => rig.hooks.detail(late.id).waitingFor);
  expect(rig.hooks.detail(late.id).waitingFor).toEqual({ gpu: 0, heldBy: exclusive.id });
  await computes(rig, exclusive);
  expect((await rig.double.ledger()).contexts.map(({ label }) => label)).toEqual([exclusive.id]);
  await end(rig, exclusive);
  expect(await late.output()).toMatchObject([SHORT]);
});

test("a job that got in just before an exclusive one launches nothing more, unless that one is frozen", async (context) => {
  const rig = await Rig.start(context);
  const early = run(rig, {}, { gpuClaim: "optional" });
  await computes(rig, early);
  const exclusive = run(rig, {}, { gpuClaim: "exclusive" });
  await until(() => rig.hooks.detail(early.id).waitingFor);
  await computes(rig, exclusive);
  expect((await rig.double.watch(0.2))(early.id)).toBe(0);
  rig.controls.delete(exclusive.id);
  await until(async () => (await rig.double.watch(0.05))(early.id) > 0);
});

test("a waiting job goes ahead when the daemon falls silent", async (context) => {
  const rig = await Rig.start(context);
  run(rig, {}, { gpuClaim: "exclusive" });
  rig.heartbeat = false;
  const late = run(rig, SHORT, { gpuClaim: "optional" });
  expect(await late.output()).toMatchObject([SHORT]);
});

test("jobs have a card in exclusive compute mode in turn, after a program that is not a job", async (context) => {
  const rig = await Rig.start(context, { faults: { exclusiveMode: true } });
  const outsider = rig.runOutside({});
  await until(() => rig.hooks.gpuStatus()[0]!.exclusiveMode === "taken");
  const [first, second] = [run(rig, {}, { gpuClaim: "optional" }), run(rig, SHORT, { gpuClaim: "optional" })];
  await until(() => [first, second].every(({ id }) => rig.hooks.detail(id).waitingFor?.heldBy === null));
  outsider.kill("SIGKILL");
  await computes(rig, first);
  expect(rig.hooks.detail(second.id).waitingFor).toEqual({ gpu: 0, heldBy: first.id });
  await end(rig, first);
  expect(await second.output()).toMatchObject([SHORT]);
});

test("a card on which computing is prohibited is left out", async (context) => {
  const { hooks } = await Rig.start(context, { faults: { prohibitedMode: true } });
  expect([hooks.gpus, hooks.gpuProblem]).toEqual([[], "GPU 0 is left out: its compute mode is PROHIBITED."]);
});

test("GPUs named by index are the ones given, even where CUDA would number them otherwise", async (context) => {
  const rig = await Rig.start(context, { gpus: 4, faults: { fastestLast: true } });
  const gpuUuids = [1, 0].map((gpu) => rig.hooks.gpus[gpu]!.uuid);
  const job = rig.run(SHORT, { gpuUuids, gpuNames: "index", submitted: { CUDA_DEVICE_ORDER: "FASTEST_FIRST" } });
  await job.output();
  expect(job.environment.CUDA_VISIBLE_DEVICES).toBe("1,0");
  expect((await rig.double.ledger()).contexts.map(({ gpu }) => gpu).sort()).toEqual([0, 1]);
});
