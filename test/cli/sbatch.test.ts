import { describe, expect, test } from "vitest";
import { readBatchScript } from "../../src/cli/submission/sbatch.js";
import { expandFilePattern, parseArray, parseDependency } from "../../src/model/slurm-syntax.js";
import { GIB, MIB } from "../../src/model/units.js";

const read = (...lines: string[]) => readBatchScript(Buffer.from(["#!/bin/sh", ...lines, ""].join("\n")), "job.sh");

test.for([
  ["--time=90", { timeLimitSeconds: 5400 }],
  ["--time 1:30", { timeLimitSeconds: 90 }],
  ["-t 1:02:03", { timeLimitSeconds: 3723 }],
  ["-t1-2", { timeLimitSeconds: 93_600 }],
  ["--time=1-2:03", { timeLimitSeconds: 93_780 }],
  ["--time=UNLIMITED", { timeLimitSeconds: null }],
  ["--time=0", { timeLimitSeconds: null }],
  ["--mem=512", { memoryBytes: 512 * MIB }],
  ["--mem 4gb", { memoryBytes: 4 * GIB }],
  ["--mem-per-cpu=1G -c 4", { memoryBytes: 4 * GIB, maxCpus: 4 }],
  ["--mem-per-cpu=1G -c 2 --ntasks=3", { memoryBytes: 6 * GIB, maxCpus: 2 }],
  ["--mem-per-cpu=1G --ntasks-per-node 4", { memoryBytes: 4 * GIB }],
  ["--gpus=volta:3,kepler:1", { gpus: 4 }],
  ["--gres=gpu:a100:2,tmp:10G,gpu:v100", { gpus: 3 }],
  ["--gres=tmp:10G", {}],
  ["--depend=afterok:1 --out o --job=j", { dependency: "afterok:1", output: "o", name: "j" }],
  ["--time-min=5 --gpus-per-socket=1 --ex", {}],
  ["--gres=gpu", { gpus: 1 }],
  ["--gres=gpu:2", { gpus: 2 }],
  ["--gres=gpu:a100:3", { gpus: 3 }],
  ["--gres=gpu:2080ti", { gpus: 1 }],
  ["--gpus=2", { gpus: 2 }],
  ['--job-name="two words" # a comment', { name: "two words" }],
  ["--requeue", { preempt: "requeue" }],
  ["--signal=B:USR1@90", { signal: { name: "USR1", beforeSeconds: 90, toShell: true } }],
  ["--signal=SIGTERM", { signal: { name: "TERM", beforeSeconds: 60, toShell: false } }],
  ["-D /tmp -o out.%j -e err", { chdir: "/tmp", output: "out.%j", error: "err" }],
])("#SBATCH %s", ([line, options]) => {
  expect(read(`#SBATCH ${line}`).options).toEqual(options);
});

test("what is ignored is named with its line", () => {
  const { options, warnings } = read(
    "#SBATCH -p gpu --mem=1",
    " #sbatch --time=1",
    "module load x",
    "#SBATCH --time=2",
  );
  expect(options).toEqual({ memoryBytes: MIB });
  expect(warnings.map((warning) => /line \d+/.exec(warning)![0])).toEqual(["line 2", "line 3", "line 5"]);
});

test.for(["--time=soon", "--mem", '-J "open', "--array=5-1", "--gpus=1,2"])(
  "#SBATCH %s is refused with its line",
  (line) => {
    expect(() => read("", `#SBATCH ${line}`)).toThrow("job.sh, line 3");
  },
);

test("a script saved on Windows runs as a clean one", () => {
  const clean = read("#SBATCH -J a", "echo hi");
  expect(readBatchScript(Buffer.from(`\ufeff${clean.source.toString().replaceAll("\n", "\r\n")}`), "job.sh")).toEqual(
    clean,
  );
});

describe("Slurm's syntax", () => {
  test("arrays", () => {
    expect(parseArray("0-15:4")).toEqual({ indexes: [0, 4, 8, 12], limit: null });
    expect(parseArray("7,1-2,2%3")).toEqual({ indexes: [1, 2, 7], limit: 3 });
    expect(() => parseArray("0-999999999")).toThrow(/at most|limit/);
  });

  test("dependencies", () => {
    expect(parseDependency("afterok:1:2?afterany:3")).toMatchObject({
      any: true,
      clauses: [[{}, {}], [{ target: "3" }]],
    });
    expect(() => parseDependency("afterwards:1")).toThrow("afterok");
  });

  test("file names", () => {
    const values = { number: 12, arrayNumber: 10, arrayIndex: 2, name: "n", user: "u", node: "h" };
    expect(expandFilePattern("%x-%u-%N-%j-%A_%3a-%%j", values)).toBe("n-u-h-12-10_002-%j");
    expect(expandFilePattern("a\\%j", values)).toBe("a%j");
  });
});

test("a script in another language is not handed to the shell", () => {
  expect(() => readBatchScript(Buffer.from("import os\n"), "train.py")).toThrow("no #! line");
  expect(readBatchScript(Buffer.from("#!/usr/bin/python3\n#SBATCH -J a\n"), "train.py").options).toEqual({ name: "a" });
});
