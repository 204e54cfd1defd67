import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { DRIVER_JOB } from "../../src/check/programs.js";
import { jobPath } from "../../src/model/job.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, GpuDouble, ledgerTotal } from "../gpu-double/double.js";
import { GpuLab } from "../gpu-double/gpu-lab.js";
import { cliForOtherUsers } from "../support/installed-copy.js";
import { Lab, until } from "../support/lab.js";
import { need } from "../support/tools.js";

const GIB = 2 ** 30;
const LARGE = { memorySteps: [`alloc=${12 * GIB}`] };

async function labOf(context, ...flags: string[]) {
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const gpus = await GpuLab.start({ memoryBytes: 16 * GIB }, ["--gpu-swap", "--memory", "64G", ...flags]);
  context.onTestFinished(() => gpus.close());
  return gpus;
}

test.concurrent("a 12 GiB job starts beside an idle one, which later carries on with its memory intact", async (context) => {
  const gpus = await labOf(context, "--idle-after", "1s", "--idle-action", "swap");
  const { lab, double } = gpus;
  const command = [...DRIVER_JOB.command, "keep", "60", String(12 * GIB)];
  const idle = await lab.submit("", { command, environment: double.environment });
  await until(async () => (await lab.job(idle)).gpu?.swap);

  const newcomer = await gpus.run(LARGE, { gpuMemoryBytes: 12 * GIB });
  await until(async () => ledgerTotal(await double.ledger(), "memoryBytes", newcomer) > 12 * GIB);
  const { state, reason, pid } = await lab.job(idle);
  expect([state, reason]).toEqual(["running", expect.stringMatching(/12\.3 GiB of GPU memory is on the host/)]);

  process.kill(pid!, "SIGUSR1");
  await until(async () => /needs it back.*aiting for 1 GPU/.test((await lab.job(idle)).reason!));
  await lab.api.call("POST", jobPath(newcomer, "cancel"));
  expect((await lab.ended(idle)).state).toBe("completed");
  expect(await lab.ok(["logs", idle])).toContain('{"intact":true}');
});

test.concurrent("a suspended job's memory makes way for a higher priority, and the job then resumes", async (context) => {
  const gpus = await labOf(context);
  const { lab, double } = gpus;
  const low = await gpus.run(LARGE, { gpuMemoryBytes: 12 * GIB });
  await until(async () => (await lab.job(low)).gpu?.swap);
  const urgent = await gpus.submit({ ...LARGE, units: 100 }, { gpuMemoryBytes: 12 * GIB, priority: 5 });
  await lab.ended(urgent);
  expect(await lab.ok(["logs", urgent])).toMatch(/^{"result":0,/);
  await until(async () => (await double.watch(0.1))(low) > 0);
  expect(await lab.job(low)).toMatchObject({ state: "running", preemptions: 1, restarts: 0 });
});

test.concurrent("--max-gpus 1 keeps a user's two jobs with no flags to one card", async (context) => {
  need(context, process.getuid?.() === 0, "root, to run jobs as two users");
  need(context, DOUBLE_BUILT, DOUBLE_NEEDS);
  const [lab, double] = [new Lab(), await GpuDouble.start({ gpus: 2 })];
  context.onTestFinished(async () => void (await Promise.all([lab.close(), double.stop()])));
  // Other users may be unable to read this checkout.
  const cli = cliForOtherUsers(lab.root);
  const folder = join(lab.root, "double");
  cpSync(double.environment.LD_LIBRARY_PATH!, folder, { recursive: true });
  const env = { ...double.environment, LD_LIBRARY_PATH: folder, CUDA_VISIBLE_DEVICES: undefined };
  await lab.serve(["--multi-user"], { cli, env });
  await lab.ok(["users", "set", "1", "--max-gpus", "1"]);

  const cardsOf = async (uid: number) => {
    const submit = ["submit", "--array", "1-2", "--", join(folder, "gpu-job"), "--kernelSeconds=0.02"];
    const ids = (await lab.ok(submit, { uid, gid: uid, cli, env })).split("\n");
    const contexts = await until(async () => {
      const own = (await double.ledger()).contexts.filter(({ label, launches }) => ids.includes(label) && launches > 0);
      return own.length === 2 ? own : null;
    });
    for (const id of ids) await lab.api.call("POST", jobPath(id, "cancel"), { force: true });
    for (const id of ids) await lab.ended(id);
    return new Set(contexts.map(({ gpu }) => gpu)).size;
  };
  expect(await cardsOf(1)).toBe(1);
  expect(await cardsOf(2)).toBe(2);
});
