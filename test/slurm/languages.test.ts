import fc from "fast-check";
import { expect, test, vi } from "vitest";
import type { Job } from "../../src/model/job.js";
import { GIB, KIB, MIB } from "../../src/model/units.js";
import { field, formatListing, parseLetterFormat } from "../../src/slurm/format/listing.js";
import {
  formatClock,
  formatCpuTime,
  formatMemory,
  formatMoment,
  formatShortClock,
} from "../../src/slurm/format/values.js";
import { parseArguments, valued } from "../../src/slurm/getopt.js";
import { expandHostlist, formatHostlist } from "../../src/slurm/hostlist.js";
import { reasonOf, stateOf } from "../../src/slurm/job-view.js";
import { StepPlan } from "../../src/slurm/step/plan.js";
import { overlay } from "../../src/slurm/submission/options.js";
import { readCommandLine, readVariables } from "../../src/slurm/submission/read.js";
import { settle } from "../../src/slurm/submission/totals.js";
import { readMoment } from "../../src/slurm/values.js";

test("options are read as getopt_long reads them", () => {
  const table = { noheader: { short: "n" }, user: valued("u"), jobs: valued("j"), jobname: valued() };
  const parsed = parseArguments("x", ["first", "-nu", "ann", "-j1,2_[3,4]", "--jobs=5", "--no", "--", "-n"], table);
  expect([parsed.get("user"), parsed.list("jobs"), parsed.operands]).toEqual([
    "ann",
    ["1", "2_[3,4]", "5"],
    ["first", "-n"],
  ]);
  expect(() => parseArguments("x", ["--job=1"], table)).toThrow("ambiguous");
  expect(() => parseArguments("x", ["--constructor"], table)).toThrow("unrecognized");
});

test("a list of hosts survives being written in ranges", () => {
  const host = fc
    .tuple(fc.constantFrom("a", "gpu-", "n0x"), fc.stringMatching(/^\d{0,3}$/))
    .map((parts) => parts.join(""));
  fc.assert(fc.property(fc.array(host), (hosts) => void expect(expandHostlist(formatHostlist(hosts))).toEqual(hosts)));
  expect(() => expandHostlist("a[1-999999999]")).toThrow("at most");
  expect(() => expandHostlist("a[1-999][1-999]")).toThrow("at most");
});

test("durations, sizes and times are printed as Slurm prints them", () => {
  expect([5, 605, 3605, 36_005, 90_005].map(formatShortClock)).toEqual([
    "0:05",
    "10:05",
    "1:00:05",
    "10:00:05",
    "1-01:00:05",
  ]);
  expect([formatClock(65), formatCpuTime(65.25), formatCpuTime(0)]).toEqual(["00:01:05", "01:05.250", "00:00:00"]);
  expect([1500 * MIB, 1536 * MIB, 2 * GIB].map((bytes) => formatMemory(bytes))).toEqual(["1500M", "1.50G", "2G"]);
  expect([formatMemory(2 * GIB, "none"), formatMemory(3000 * KIB, "M", KIB)]).toEqual(["2048M", "2.93M"]);
  vi.stubEnv("SLURM_TIME_FORMAT", "%s");
  expect(formatMoment("2001-09-09T01:46:40.000Z", "")).toBe("1000000000");
});

test("Slurm's dates have the month first", () => {
  const now = new Date(2026, 5, 15, 12).getTime();
  for (const text of ["01/02/26", "0102", "010226", "01.02", "2026-01-02-00:00"]) {
    expect(readMoment(text, now), text).toBe(new Date(2026, 0, 2).getTime());
  }
  expect(readMoment("teatime", now)).toBe(new Date(2026, 5, 15, 16).getTime());
});

test("a job's name cannot steer the terminal or add a line", () => {
  const layout = parseLetterFormat("%j", [field<string>("%j", "NAME", (name) => name)], "");
  expect(formatListing(layout, ["a\n\u001b[2J"], false)).toEqual(["a\\x0a\\x1b[2J"]);
});

test("a doubled percent sign starts a field, as ReFrame writes it", () => {
  const layout = parseLetterFormat("%%j|%%.3j", [field<string>("%j", "NAME", (name) => name)], "");
  expect(formatListing(layout, ["a"], false)).toEqual(["a|  a"]);
});

test("a job that was lost has the reason that PSI/J expects of NODE_FAIL", () => {
  const job = { state: "lost", cause: "status-unknown" } as Job;
  expect([stateOf(job), reasonOf(job)]).toEqual(["NODE_FAIL", "NodeDown"]);
});

const asked = (line: string, command: "sbatch" | "srun" = "sbatch") => readCommandLine(command, line.split(" ")).asked;

test("variables outrank a script, and the command line outranks both", () => {
  const variables = readVariables("sbatch", { SBATCH_TIMELIMIT: "2", SBATCH_PARTITION: "b", SLURM_QOS: "other" });
  expect(overlay(asked("-t1 -pa --mem=1"), variables, asked("-pc --mem-per-cpu=2"))).toEqual({
    timeLimitSeconds: 120,
    partition: "c",
    memoryPerCpuBytes: 2 * MIB,
  });
});

test.for(["--deadline=now+1hour", "-L matlab", "--container=x", "--uid=1", "--reboot"])("sbatch refuses %s", (line) => {
  expect(() => asked(line)).toThrow("is not supported");
});

test("sbatch gives a job the cores of its tasks, on a machine that is not excluded", () => {
  const machines = ["a1", "a2"].map((name) => ({ name, cores: 4, memoryBytes: GIB, gpus: [1, 2] }));
  const settled = (line: string) =>
    settle(asked(line), "sbatch", machines, (slurmWords) => {
      throw new Error(slurmWords);
    });
  expect(settled("-n3 -x a1,b")).toMatchObject({ maxCpus: 3, requestedNode: "a2" });
  expect(settled("-n64 -O")).toMatchObject({ maxCpus: 1, ntasks: 64 });
  expect(settled("-G2 --gpus-per-task=1")).toMatchObject({ gpus: 2, ntasks: 2 });
  expect(settled("-N1-4 --exclusive")).toEqual({ exclusive: true, slurm: { origin: "sbatch", cpus: 4 } });
  expect(() => settled("-n3 --gpus-per-task=1")).toThrow("not available");
  expect(() => settled("--gres=scratch:1")).toThrow("gres");
});

test("each task of a step gets its own GPUs, and keeps what meters it", () => {
  const job = {
    SLURM_JOB_CPUS_PER_NODE: "2",
    SLURM_GPUS: "4",
    CUDA_VISIBLE_DEVICES: "0,1,2,3",
    CUDA_INJECTION64_PATH: "x",
    A: "1",
  };
  const environment = new StepPlan(asked("-n2 --gpus-per-task=2 --export=B=2=3", "srun"), job).environment(0, 1);
  expect(environment).toMatchObject({
    CUDA_VISIBLE_DEVICES: "2,3",
    CUDA_INJECTION64_PATH: "x",
    B: "2=3",
    SLURM_PROCID: "1",
  });
  expect(environment.A).toBeUndefined();
});

const FOUR_GPUS = { SLURM_JOB_CPUS_PER_NODE: "4", SLURM_GPUS: "4", CUDA_VISIBLE_DEVICES: "4,5,6,7" };

test.for([
  ["--gpu-bind=none --gpus-per-task=1", "4,5,6,7 4,5,6,7 4,5,6,7"],
  ["--gpu-bind=verbose,single:2", "4 4 5"],
  ["--ntasks-per-gpu=2", "4 4 5"],
  ["--gpu-bind=per_task:2", "4,5 6,7 4,5"],
  ["--gpu-bind=map_gpu:3*2,0", "7 7 4"],
  ["--gpu-bind=mask_gpu:0x3,c", "4,5 6,7 4,5"],
])("with %s, three tasks see the GPUs %s", ([line, seen]) => {
  const plan = new StepPlan(asked(`-n3 ${line}`, "srun"), FOUR_GPUS);
  expect([0, 1, 2].map((rank) => plan.environment(0, rank).CUDA_VISIBLE_DEVICES).join(" ")).toBe(seen);
});

test("a task's thread pools are sized for its own cores, unless its script has chosen", () => {
  const job = { SLURM_JOB_CPUS_PER_NODE: "8", OMP_NUM_THREADS: "8", FAIRWARP_THREAD_DEFAULTS: "OMP_NUM_THREADS=8" };
  const threadsIn = (variables) => new StepPlan(asked("-n4", "srun"), variables).environment(0, 0).OMP_NUM_THREADS;
  expect([threadsIn(job), threadsIn({ ...job, OMP_NUM_THREADS: "3" })]).toEqual(["2", "3"]);
});
