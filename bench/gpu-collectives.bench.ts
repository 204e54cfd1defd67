// npm run bench -- gpu-collectives [WORD…] runs only the cases whose names hold one of the words.
import { setTimeout as sleep } from "node:timers/promises";
import { DEFAULT_BETA } from "../src/allocate/problem.js";
import { sumOf } from "../src/model/statistics.js";
import { busyFraction, DOUBLE_BUILT, DOUBLE_NEEDS, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

const SETTLE_SECONDS = 5;
/** A job with collectives has its GPUs in turns of up to half a second, so a short watch would cut one in two. */
const WATCH_SECONDS = 15;
const CASES_AT_ONCE = 3;
const MOST_ERROR_POINTS = 4;
const LEAST_BUSY_PERCENT = 90;

interface Case {
  name: string;
  ranks: number;
  job: JobOptions;
  rival: JobOptions;
}

/** Steps of 20 ms of kernels that differ from rank to rank, and then an all-reduce. */
const DATA_PARALLEL: JobOptions = { kernelSeconds: 0.0002, kernels: 100, lengths: "random", collectiveSeconds: 0.002 };
/** An all-reduce after every 2 ms, and a wait for the GPU only after forty of them. */
const TENSOR_PARALLEL: JobOptions = { kernelSeconds: 0.0005, kernels: 4, collectiveSeconds: 0.0003, syncEvery: 40 };
const SHORT: JobOptions = { kernelSeconds: 0.0005, kernels: 40 };
const LONG: JobOptions = { kernelSeconds: 0.02 };

const CASES: Case[] = [
  { name: "2 ranks, data-parallel", ranks: 2, job: DATA_PARALLEL, rival: SHORT },
  { name: "4 ranks, data-parallel", ranks: 4, job: DATA_PARALLEL, rival: LONG },
  { name: "2 ranks, tensor-parallel", ranks: 2, job: TENSOR_PARALLEL, rival: LONG },
  { name: "4 ranks, tensor-parallel", ranks: 4, job: TENSOR_PARALLEL, rival: SHORT },
  { name: "2 ranks, in graphs", ranks: 2, job: { ...DATA_PARALLEL, graph: true }, rival: SHORT },
  {
    name: "4 ranks, in one process",
    ranks: 4,
    job: { ...DATA_PARALLEL, processes: 1, rankProcesses: false },
    rival: SHORT,
  },
];

async function measure({ name, ranks, job, rival }: Case): Promise<Figure[]> {
  const lab = await GpuLab.start({ gpus: ranks });
  const figures: Figure[] = [];
  try {
    const ranked = await lab.run({ processes: ranks, rankProcesses: true, ...job }, { gpus: ranks });
    const rivals: string[] = [];
    for (let gpu = 0; gpu < ranks; gpu++) rivals.push(await lab.run(rival));
    const gpus = [...rivals.keys()];
    for (const percent of [50, 25, 10]) {
      // FEA counts a job's share of every GPU against it, so this is the weight for which it allocates that percentage.
      await lab.setWeight(ranked, (percent / (100 - percent)) * ranks ** (1 / DEFAULT_BETA));
      await sleep(SETTLE_SECONDS * 1000);
      const before = await lab.double.ledger();
      await sleep(WATCH_SECONDS * 1000);
      const after = await lab.double.ledger();
      const useful = (id: string, gpu: number): number => 100 * busyFraction(before, after, id, gpu);
      const shares = gpus
        .map((gpu) => useful(ranked, gpu))
        .sort((a, b) => Math.abs(b - percent) - Math.abs(a - percent));
      const busy = gpus.map((gpu) => sumOf([ranked, ...rivals], (id) => useful(id, gpu)));
      const stalls = after.contexts.map((context) => context.longestStallSeconds);
      const prefix = `${name}, at ${percent}%`;
      const bounds = { atLeast: percent - MOST_ERROR_POINTS, atMost: percent + MOST_ERROR_POINTS };
      figures.push(
        { name: `${prefix}: useful time on its worst GPU`, value: shares[0]!, unit: "%", ...bounds },
        { name: `${prefix}: least useful GPU`, value: Math.min(...busy), unit: "%", atLeast: LEAST_BUSY_PERCENT },
        { name: `${prefix}: longest hold of any job`, value: Math.max(...stalls), unit: "s", atMost: 1 },
      );
    }
    return figures;
  } finally {
    await lab.close();
  }
}

export const benchmark: Benchmark = {
  about: "a job whose ranks spin for each other, with a rival on every simulated GPU, by the double's ledger",
  async run(record, words): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    const chosen = CASES.filter(({ name }) => words.length === 0 || words.some((word) => name.includes(word)));
    for (let at = 0; at < chosen.length; at += CASES_AT_ONCE) {
      (await Promise.all(chosen.slice(at, at + CASES_AT_ONCE).map(measure))).flat().forEach(record);
    }
  },
};
