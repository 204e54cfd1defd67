// Every reader of a file that can grow, with a maker of such files. The configuration and stored models cannot.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readHistory } from "../../src/advise/history.js";
import { readPrices } from "../../src/advise/prices.js";
import { readMix } from "../../src/cli/submission/mix.js";
import { readBatchScript } from "../../src/cli/submission/sbatch.js";
import { loadScenario } from "../../src/compare/scenario-file.js";
import { readDocument } from "../../src/input/document.js";
import { problemSchema } from "../../src/input/problem.js";
import { DEFAULT_SETTINGS } from "../../src/model/job.js";
import { readTrace as readLoads } from "../../src/sim/consolidation/trace-file.js";
import { readNodes, readPods } from "../../src/sim/packing/trace.js";
import { readTrace as readJobs } from "../../src/sim/queue/traces/read.js";
import { PRICES_CSV, steadyCsv } from "./made-up-cloud.js";

export interface Reader {
  name: string;
  /** How many items such a file usually has: as many as in the public data, where there is any. */
  usualCount: number;
  write(path: string, count: number): void;
  /** Gives the number of items that it found. */
  read(path: string): number;
}

const SAMPLES_A_DAY = 288;

function times<T>(count: number, item: (at: number) => T): T[] {
  return Array.from({ length: count }, (_, at) => item(at));
}

function lines(header: string, line: (at: number) => string): Reader["write"] {
  return (path, count) => writeFileSync(path, `${header}\n${times(count, line).join("\n")}\n`);
}

const timeOf = (minutes: number): string => new Date(Date.UTC(2026, 0, 1, 0, minutes)).toISOString();
const loadsOf = (vm: number): number[] => times(SAMPLES_A_DAY, (at) => (vm * 7 + at * 13) % 100);
const workloadsIn = (path: string): number => readDocument(path, problemSchema()).workloads.length;
const jobsIn = (path: string): number => readJobs(path).jobs.length;

function exportedJob(at: number): object {
  const [submittedAt, startedAt, endedAt] = [at, at + 1, at + 30].map(timeOf);
  const usage = { cpuSeconds: at, gpuSeconds: at, memoryBytes: 2 ** 30, gpuMemoryBytes: 0 };
  const program = { command: ["python3", "train.py", "--seed", String(at)], cwd: "/data/sweep" };
  return {
    id: `bcdf-${at}`,
    user: `user${at % 20}`,
    ...program,
    ...DEFAULT_SETTINGS,
    submittedAt,
    startedAt,
    endedAt,
    usage,
  };
}

export const READERS: readonly Reader[] = [
  {
    name: "a problem in YAML",
    usualCount: 1000,
    write: lines(
      "resources: { cpu: 8, gpu: 1 }\nworkloads:",
      (at) => `  - { name: w${at}, demand: { cpu: ${at}, gpu: 1 } }`,
    ),
    read: workloadsIn,
  },
  {
    name: "a problem in JSON",
    usualCount: 10_000,
    write: (path, count) => {
      const workloads = times(count, (at) => ({ name: `w${at}`, demand: { cpu: at, gpu: 1 } }));
      writeFileSync(path, JSON.stringify({ resources: { cpu: 8, gpu: 1 }, workloads }, null, 2));
    },
    read: workloadsIn,
  },
  {
    name: "a scenario",
    usualCount: 20,
    write: lines("host: { cores: 4, gpus: 1 }\nworkloads:", (at) => `  - { name: w${at}, cpu: 3ms, gpu: 2ms }`),
    read: (path) => loadScenario(path).workloads.length,
  },
  {
    name: "a mix",
    usualCount: 100,
    write: lines("defaults: { mem: 1G }\njobs:", (at) => `  - { name: j${at}, command: train --seed ${at}, time: 2h }`),
    read: (path) => readMix(path, {}).length,
  },
  {
    name: "a batch script",
    usualCount: 100,
    write: lines("#!/bin/sh", (at) => `#SBATCH --time=2:00:00 --mem=4G --priority=${at + 1}`),
    read: (path) => readBatchScript(readFileSync(path), path).options.priority!,
  },
  {
    name: "a price list",
    usualCount: 500,
    write: lines("instance_type,vcpus,memory_gib,usd_per_hour", (at) => `type.${at},${1 + (at % 64)},16,0.${at + 1}`),
    read: (path) => readPrices(path).types.size,
  },
  {
    name: "the advisor's history",
    usualCount: 1242,
    write: (path, count) => {
      writeFileSync(path, steadyCsv(count, 1));
      writeFileSync(`${path}.prices`, PRICES_CSV);
    },
    read: (path) => readHistory(path, readPrices(`${path}.prices`)).runs.length,
  },
  {
    name: "a node list",
    usualCount: 1213,
    write: lines("sn,cpu_milli,memory_mib,gpu,model", (at) => `node-${at},96000,393216,8,G2`),
    read: (path) => readNodes(path).length,
  },
  {
    name: "a pod list",
    usualCount: 8152,
    write: lines("name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec", (at) => `pod-${at},6000,12288,1,460,G2|T4`),
    read: (path) => readPods(path).length,
  },
  {
    name: "an SWF log",
    usualCount: 28_476,
    write: lines("; MaxProcs: 100", (at) => `${at} ${at * 60} 5 900 8 -1 -1 8 3600 -1 1 ${at % 200} 1 -1 -1 -1 -1 -1`),
    read: jobsIn,
  },
  {
    name: "sacct's output",
    usualCount: 10_000,
    write: lines("JobID|User|Submit|Start|End|Elapsed|NCPUS|ReqMem|AllocTRES|Timelimit", (at) => {
      const moments = [at, at + 1, at + 30].map((minutes) => timeOf(minutes).slice(0, 19)).join("|");
      return `${at}|user${at % 20}|${moments}|00:29:00|8|64G|cpu=8,gres/gpu=2,mem=64G,node=1|2-00:00:00`;
    }),
    read: jobsIn,
  },
  {
    name: "Fairwarp's export",
    usualCount: 10_000,
    write: (path, count) => writeFileSync(path, JSON.stringify(times(count, exportedJob), null, 2)),
    read: jobsIn,
  },
  {
    name: "a day's loads in a table",
    usualCount: 1052,
    write: lines(`trace,${times(SAMPLES_A_DAY, (at) => `t${at}`)}`, (vm) => `vm${vm},${loadsOf(vm)}`),
    read: (path) => readLoads(path).length,
  },
  {
    name: "a day's loads in a folder",
    usualCount: 1052,
    write: (path, count) => {
      mkdirSync(path);
      for (let vm = 0; vm < count; vm++) writeFileSync(join(path, `vm${vm}`), loadsOf(vm).join("\n"));
    },
    read: (path) => readLoads(path).length,
  },
];
