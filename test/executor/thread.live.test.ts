import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { openThreadExecutor } from "../../src/executor/thread.js";
import { InputError } from "../../src/model/errors.js";
import { isHeld } from "../support/held.js";
import { scratchFolder } from "../support/scratch.js";
import { hooksOf, startRun, termsOf } from "./support.js";

const folder = scratchFolder();

async function open(policy = "fea") {
  const executor = await openThreadExecutor({
    cpuControl: "auto",
    stateDirectory: folder,
    policy,
    beta: 2,
    efficiency: 0,
  });
  onTestFinished(() => executor.close());
  return executor;
}

test("a pause holds while the caller's thread is stalled, and the next executor takes the run over", async () => {
  const first = await open();
  startRun(first, folder, "sleeper", ["sleep", "60"]);
  const [, pid] = await once(first, "started");
  first.setPaused("sleeper", true);
  await vi.waitFor(() => expect(isHeld(pid)).toBe(true), 10_000);

  const periods: number[] = [];
  first.on("report", ({ slipsSeconds }) => periods.push(slipsSeconds.length));
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 2500);
  expect(isHeld(pid)).toBe(true);
  await vi.waitFor(() => expect(periods[1]).toBeGreaterThan(4), 10_000);

  await first.close();
  await vi.waitFor(() => expect(isHeld(pid)).toBe(false), 10_000);
  const second = await open();
  expect(await second.recover(hooksOf(folder, "sleeper"), termsOf("sleeper"))).toEqual({ state: "running", pid });
  second.terminate("sleeper", "SIGTERM", 5);
  expect(await once(second, "ended")).toMatchObject(["sleeper", { exit: { signal: "SIGTERM" } }]);
});

test("an attached run's streams reach the caller's thread", async () => {
  const executor = await open();
  startRun(executor, folder, "echo", ["tr", "a-z", "A-Z"], { attached: true });
  const [, { stdin, stdout, stderr }] = await once(executor, "attached");
  stdin.end("hello");
  expect(await Promise.all([text(stdout), text(stderr)])).toEqual(["HELLO", ""]);
});

test("errors and a policy module's faults cross to the caller", async () => {
  await expect(open("dfr")).rejects.toThrow(InputError);
  const module = join(folder, "broken.mjs");
  writeFileSync(
    module,
    `setInterval(() => {}, 1000);
     export default () => ({ name: "broken", decide: ({ jobs }) => (jobs.length > 0 ? process.exit(1) : null) });`,
  );
  const executor = await open(module);
  expect(executor.policy.name).toBe("broken");
  expect(await once(executor, "policyFault")).toEqual([expect.stringContaining("must return a Map")]);
  startRun(executor, folder, "short", ["sleep", "1"]);
  expect(await once(executor, "failed")).toEqual([new Error("The control loop's thread has ended.")]);
});
