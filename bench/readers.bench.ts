import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Benchmark } from "./support/benchmark.js";
import type { Reading } from "./support/read-once.js";
import { READERS, type Reader } from "./support/readers.js";

const GROWTH = 10;
/** Half as much again as in proportion. A reader that was quadratic would come to about 100. */
const MOST_COST_GROWTH = 15;
/** Less than this is lost in the heap's steps of growth, and in the machine's noise. */
const LEAST = { addedMib: 16, milliseconds: 50 };

function measure({ name, write }: Reader, count: number): Reading {
  const folder = mkdtempSync(join(tmpdir(), "fairwarp-bench-"));
  try {
    const path = join(folder, "input");
    write(path, count);
    const args = [...process.execArgv, join(import.meta.dirname, "support/read-once.ts"), name, path];
    const reading: Reading = JSON.parse(execFileSync(process.execPath, args, { encoding: "utf8" }));
    if (reading.count !== count) throw new Error(`Of ${count} items in ${name}, ${reading.count} were read.`);
    return reading;
  } finally {
    rmSync(folder, { recursive: true });
  }
}

export const benchmark: Benchmark = {
  about: "the time and memory of each file reader at ten times the usual size, against the usual size",
  run(record): void {
    for (const reader of READERS) {
      const count = GROWTH * reader.usualCount;
      const [usual, large] = [measure(reader, reader.usualCount), measure(reader, count)];
      const name = `${reader.name}, ${count} items`;
      const growth = { unit: "times", atMost: MOST_COST_GROWTH };
      record({ name: `${name}: time`, value: large.milliseconds, unit: "ms" });
      record({
        name: `${name}: against a tenth`,
        value: large.milliseconds / Math.max(LEAST.milliseconds, usual.milliseconds),
        ...growth,
      });
      record({ name: `${name}: memory`, value: large.addedMib, unit: "MiB" });
      record({
        name: `${name}: against a tenth`,
        value: large.addedMib / Math.max(LEAST.addedMib, usual.addedMib),
        ...growth,
      });
    }
  },
};
