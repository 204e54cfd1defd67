import { describe, expect, test } from "vitest";
import { readBatchScript, settleScript } from "../../src/cli/submission/sbatch.js";
import { GIB, MIB } from "../../src/model/units.js";
import { expandFilePattern, parseArray, parseDependency } from "../../src/slurm/syntax.js";

const read = (...lines: string[]) => readBatchScript(Buffer.from(["#!/bin/sh", ...lines, ""].join("\n")), "job.sh");
const MACHINES = [{ name: "lab1", cores: 8, memoryBytes: 64 * GIB, gpus: [1, 2, 3, 4] }];

/** The settings that a script's lines and the flags come to, without what is only recorded. */
function submitted(line: string, flags = {}) {
  const { options, warnings } = read(`#SBATCH ${line}`);
  const { slurm, ...settings } = settleScript(options, flags, MACHINES, (warning) => warnings.push(warning));
  return { settings, slurm, warnings };
}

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
  ["--mem-per-cpu=1G -c 2 --ntasks=3", { memoryBytes: 6 * GIB, maxCpus: 6, ntasks: 3 }],
  ["--mem-per-cpu=1G --ntasks-per-node 4", { memoryBytes: 4 * GIB, ntasks: 4 }],
  ["-n 2 -c 1", { maxCpus: 2, ntasks: 2 }],
  ["--tasks-per-node=3 -c2", { maxCpus: 6, ntasks: 3 }],
  ["--ntasks-per-node=4 -n 2 -c2", { maxCpus: 4, ntasks: 2 }],
  ["-n 2 --gpus-per-task=2", { gpus: 4, ntasks: 2 }],
  ["-G 2 --cpus-per-gpu=3 --mem-per-gpu=1G", { gpus: 2, maxCpus: 6, memoryBytes: 2 * GIB }],
  ["--mem=0", { memoryBytes: 64 * GIB }],
  ["--mem=1G --mem-per-cpu=2G", { memoryBytes: GIB }],
  ["-J=name --cpus 2 --exclusive=user", { name: "name", maxCpus: 2, exclusive: true }],
  ["-w lab1", { requestedNode: "lab1" }],
  ["--gpus=volta:3,kepler:1", { gpus: 4 }],
  ["--gres=gpu:a100:2,tmp:10G,gpu:v100", { gpus: 3 }],
  ["--gres=tmp:10G", {}],
  ["--depend=afterok:1 --out o --job=j", { dependency: "afterok:1", output: "o", name: "j" }],
  ["--time-min=5 --ex", {}],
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
  expect(submitted(line as string).settings).toEqual(options);
});

test("the command line's counts go into the totals, and its own ceiling wins", () => {
  const line = "-n 2 -c 1 --mem-per-cpu=1G";
  expect(submitted(line, { cpusPerTask: 3 }).settings).toEqual({ ntasks: 2, maxCpus: 6, memoryBytes: 6 * GIB });
  expect(submitted(line, { ntasks: 4, maxCpus: 0.5 }).settings).toEqual({
    ntasks: 4,
    maxCpus: 0.5,
    memoryBytes: 4 * GIB,
  });
});

test.for([
  ["--hold", "use `submit --hold`"],
  ["--test-only", "--dry-run"],
  ["--nodes=2", "one machine"],
  ["-w elsewhere", "no machine"],
  ["--gpus-per-task=5", "5 GPUs"],
  ["--nodes=many", "whole number"],
  ["--licenses matlab", "not counted"],
])("submit runs a script with %s as it always has, and warns", ([line, warning]) => {
  expect(submitted(line!)).toMatchObject({ warnings: [expect.stringContaining(warning!)] });
  expect(submitted(line!).settings).toEqual({});
});

test("a harmless line gets no warning, and names are recorded", () => {
  expect(submitted("--nodes=1 -p gpu -A lab --qos low --hint=nomultithread")).toEqual({
    settings: {},
    slurm: { origin: "submit", partition: "gpu", account: "lab", qos: "low" },
    warnings: [],
  });
});

test("what is ignored is named with its line", () => {
  const { options, warnings } = read(
    "#SBATCH --colour red --mem=1",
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

test.for<[string, (text: string) => Buffer]>([
  ["with a mark and returns", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`)],
  ["as UTF-16", (text) => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le")],
  ["as big-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
  ["below a first line from Linux", (text) => Buffer.from(text.replace(/(?<!sh)\n/g, "\r\n"))],
])("a script saved on Windows %s runs as a clean one", ([, save]) => {
  const clean = read("#SBATCH -J é", "echo hi");
  expect(readBatchScript(save(clean.source.toString()), "job.sh")).toEqual(clean);
});

test("a return in a here-document is data", () => {
  expect(read("cat <<END", "HELO\r", "END").source.toString()).toContain("HELO\r\n");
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
    expect(parseDependency("afterok:7_*:8_2").clauses).toMatchObject([[{ target: "7" }, { target: "8_2" }]]);
    expect(() => parseDependency("afterwards:1")).toThrow("afterok");
  });

  test("file names", () => {
    const values = { number: 12, arrayNumber: 10, arrayIndex: 2, name: "n", user: "u", node: "h" };
    expect(expandFilePattern("%x-%u-%N-%j-%A_%3a-%%j", values)).toBe("n-u-h-12-10_002-%j");
    expect(expandFilePattern("%J-%s-%2t", { ...values, task: { step: 3, rank: 1 } })).toBe("12.3-3-01");
    expect(expandFilePattern("a\\%j", values)).toBe("a%j");
  });
});

test("a script in another language is not handed to the shell", () => {
  expect(() => readBatchScript(Buffer.from("import os\n"), "train.py")).toThrow("no #! line");
  expect(readBatchScript(Buffer.from("#!/usr/bin/python3\n#SBATCH -J a\n"), "train.py").options).toEqual({ name: "a" });
});
