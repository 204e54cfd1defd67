import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { type Explanation, jobPath } from "../../src/model/job.js";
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
  // A meter is read once a second.
  const shown = (id) => expect.poll(() => lab.ok(["show", id]), { timeout: 15_000 });
  await shown(capped).toMatch(/GPU meter +metered\n.*GPU memory cap +.*alloc/);
  await shown(profiled).toMatch(/GPU meter +unmetered: CUPTI is held by Simulated Profiler/);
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

async function labOf(context, ...[options, flags]: Parameters<typeof GpuLab.start>) {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const gpus = await GpuLab.start(options, flags);
  context.onTestFinished(() => gpus.close());
  return gpus;
}

function whyIs({ lab }: GpuLab, id: string, kind: string) {
  return until(async () => {
    const why = await lab.api.get<Explanation>(jobPath(id, "why"));
    return why.kind === kind ? why : null;
  });
}

test("an exclusive job is alone, and jobs with no GPU flags are told what that means for them", async (context) => {
  const gpus = await labOf(context, {}, ["--gpu-names", "index"]);
  const { lab, double } = gpus;
  const afterSignal = `until [ -e go ]; do sleep 0.05; done; echo "on $CUDA_VISIBLE_DEVICES"; exec "$@"`;
  const late = await lab.submit("", {
    command: ["sh", "-c", afterSignal, "sh", ...gpuJob({ units: 5 })],
    environment: { ...double.environment, PATH: process.env.PATH! },
  });
  const exclusive = await gpus.run({}, { exclusive: true });
  const next = await gpus.submit({ units: 1 }, { exclusive: true });
  lab.write("go", "");
  expect((await whyIs(gpus, late, "gpu-taken")).reason).toBe(
    `It waits for GPU 0, which job ${exclusive} has to itself.`,
  );

  const { stdout, stderr } = await lab.cli(["submit", "--", "sleep", "60"]);
  const blind = stdout.trim();
  expect(stderr).toMatch(/sees no GPU.*--gpus 1/);
  expect((await whyIs(gpus, blind, "no-gpu")).reason).toMatch(/sees no GPU/);
  await until(async () => /^fairwarp: It sees no GPU/.test(await lab.ok(["logs", blind])));
  expect((await double.ledger()).contexts.map(({ label }) => label)).toEqual([exclusive]);

  // The job that waited goes before the next exclusive one.
  await lab.ok(["cancel", exclusive]);
  const [first, second] = [await lab.ended(late), await lab.ended(next)];
  expect([first.state, second.state, first.endedAt! <= second.startedAt!]).toEqual(["completed", "completed", true]);
  expect(await lab.ok(["logs", late])).toMatch(/^on 0\n/);
});

test("why blames a process outside Fairwarp that halves a job's rate", async (context) => {
  const gpus = await labOf(context);
  const busy = { kernelSeconds: 0.02, syncEvery: 0 };
  const id = await gpus.run(busy);
  const [program, ...words] = gpuJob(busy);
  const outsider = spawn(program!, words, { env: gpus.double.environment });
  context.onTestFinished(() => void outsider.kill("SIGKILL"));
  const blamed = /^Programs outside Fairwarp use GPU 0 too: it wants (9\d|100)% and gets (4[5-9]|5[0-5])%/;
  await until(async () => blamed.test((await whyIs(gpus, id, "contended")).reason));
});
