import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { OutsideCpuMeter } from "../../../src/host/cpu/capacity.js";
import { scratchFolder } from "../../support/scratch.js";

/** Outside seconds after each of a row of one-second steps, given as totals so far. We have cores 0 and 1 of three. */
function outsideSeconds(steps: { idle: number; jobs: number }[]): number[] {
  const procRoot = scratchFolder(onTestFinished);
  writeFileSync(join(procRoot, "stat"), "");
  const load = new OutsideCpuMeter(procRoot, new Set([0, 1]), 2);
  const totals = [{ idle: 0, jobs: 0 }, ...steps].map(({ idle, jobs }, second) => {
    const lines = [idle * 50, idle * 50, second * 100].map((ticks, cpu) => `cpu${cpu} 0 0 0 ${ticks} 0\n`);
    writeFileSync(join(procRoot, "stat"), lines.join(""));
    load.update(second, jobs);
    return load.seconds;
  });
  load.close();
  return totals.slice(1);
}

test("outside load is the time on our cores that was neither idle nor a job's", () => {
  expect(outsideSeconds([{ idle: 1, jobs: 0.25 }])).toEqual([0.75]);
});

test("job time that is reported late is taken off later readings", () => {
  const steps = [1.5, 4, 5.5].map((jobs) => ({ idle: 0, jobs }));
  expect(outsideSeconds(steps)).toEqual([0.5, 0.5, 0.5]);
});
