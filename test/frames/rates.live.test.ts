import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { afterEach, beforeEach, expect, it } from "vitest";
import { findFramesHook } from "../../src/host/frames.js";
import { jobPath } from "../../src/model/job.js";
import { Lab, until } from "../support/lab.js";
import { need, needPrograms } from "../support/tools.js";
import { startXServer } from "../support/x-server.js";

const SHELL_LOOP = 'while sleep 0.005; do echo > "$FAIRWARP_PROGRESS"; echo >> shell; done';
const PYTHON_LOOP = `
import os, time
progress = open(os.environ["FAIRWARP_PROGRESS"], "w", buffering=1)
while True:
    time.sleep(0.01)
    print(4, file=progress)
    print("....", end="", flush=True)
`;

let lab: Lab;
beforeEach(async () => {
  lab = await new Lab().serve();
});
afterEach(() => lab.close());

const rateOf = async (id: string) => (await lab.job(id)).rate ?? 0;

it("holds frames and progress lines to --max-rate, and reports their rate", async (context) => {
  need(context, !findFramesHook().problem, "the frame hook (CMake)");
  needPrograms(context, "Xvfb", "glxgears", "python3");
  const server = await startXServer();
  try {
    const environment = { PATH: process.env.PATH!, ...server.environment };
    const ids = [
      await lab.submit("exec glxgears -geometry 64x64", { maxRate: 40, frames: true, environment }),
      await lab.submit(SHELL_LOOP, { maxRate: 40 }),
      await lab.submit(`exec python3 ${lab.write("loop.py", PYTHON_LOOP)} > python`, { maxRate: 40 }),
    ];
    for (const id of ids) await until(async () => Math.abs((await rateOf(id)) - 40) < 4);
    const jobs = await Promise.all(ids.map((id) => lab.job(id)));
    expect(jobs.map((job) => job.rateUnit)).toEqual(["frames", "progress", "progress"]);

    const counts = () => ["shell", "python"].map((file) => lab.read(file).length);
    const [before, beganMs] = [counts(), performance.now()];
    await sleep(1500);
    for (const [at, count] of counts().entries()) {
      const rate = (1000 * (count - before[at]!)) / (performance.now() - beganMs);
      expect(Math.abs(rate - 40)).toBeLessThan(10);
    }
  } finally {
    await server.stop();
  }
});

it("gives a job more than its weight would to keep it at --target-rate", async (context) => {
  needPrograms(context, "python3");
  const work = `
import os, time
progress = open(os.environ["FAIRWARP_PROGRESS"], "w", buffering=1)
while True:
    end = time.process_time() + 0.005
    while time.process_time() < end: pass
    print(file=progress)
`;
  const id = await lab.submit(`exec python3 ${lab.write("work.py", work)}`, { weight: 1 });
  await until(() => rateOf(id));
  const cores = availableParallelism();
  await lab.submit(`for i in $(seq ${2 * cores}); do (while :; do :; done) & done; wait`, { weight: 20 * cores });
  await until(async () => (await rateOf(id)) > 0 && (await rateOf(id)) < 20);
  await lab.api.call("PATCH", jobPath(id), { targetRate: 40 });
  await until(async () => (await rateOf(id)) > 36);
  expect((await lab.job(id)).rateUnit).toBe("progress");
});
