// npm run bench -- gpu-shares [WORD…] runs only the cases whose names hold one of the words.
import { setTimeout as sleep } from "node:timers/promises";
import { median } from "../src/model/statistics.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, type DoubleOptions, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

const SETTLE_SECONDS = 2;
const WATCH_SECONDS = 5;
/** Jobs that do not spin need next to no CPU, so several machines are simulated at once. */
const CASES_AT_ONCE = 4;
const MOST_ERROR_POINTS = 3;
const MOST_MEDIAN_ERROR_POINTS = 1;

interface Case extends DoubleOptions {
  name: string;
  jobs: [JobOptions, JobOptions];
  idleJob?: boolean;
}

const SHORT: JobOptions = { kernelSeconds: 0.0001, kernels: 200 };
const LONG: JobOptions = { kernelSeconds: 0.02 };
const MEDIUM: JobOptions = { kernelSeconds: 0.005, kernels: 4 };
const LENGTHS: Case["jobs"] = [SHORT, LONG];
const PROCESSES: Case["jobs"] = [MEDIUM, { ...MEDIUM, processes: 4 }];
const MIXED: Case["jobs"] = [SHORT, { ...LONG, processes: 2 }];
/** One function and grid, as with a persistent matrix multiplication, whose kernels last 0.6 ms on average. */
const UNEVEN: JobOptions = { kernelSeconds: 0.0006, kernels: 40 };

const both = (jobs: Case["jobs"], more: JobOptions): Case["jobs"] => [
  { ...jobs[0], ...more },
  { ...jobs[1], ...more },
];

const CASES: Case[] = [
  { name: "0.1 ms against 20 ms kernels", jobs: LENGTHS },
  { name: "one process against four", jobs: PROCESSES },
  { name: "kernel lengths, beside an idle job", jobs: LENGTHS, idleJob: true },
  { name: "processes, beside an idle job", jobs: PROCESSES, idleJob: true },
  { name: "kernel lengths, never synchronising", jobs: both(LENGTHS, { syncEvery: 0 }) },
  { name: "0.1 ms against four processes of 20 ms", jobs: [SHORT, { ...LONG, processes: 4 }] },
  { name: "single 2.6 ms kernels against 20 ms", jobs: [{ kernelSeconds: 0.0026 }, LONG] },
  { name: "graphs against two processes", jobs: [{ ...SHORT, graph: true }, MIXED[1]] },
  { name: "both on two GPUs", jobs: MIXED, gpus: 2 },
  { name: "varying: four lengths in turn", jobs: [{ ...UNEVEN, lengths: "layers" }, LONG] },
  { name: "varying: random lengths", jobs: [{ ...UNEVEN, lengths: "random" }, SHORT] },
  { name: "varying: rarely long", jobs: [{ ...UNEVEN, lengths: "rarelyLong" }, LONG] },
  { name: "varying: both jobs", jobs: both([UNEVEN, MEDIUM], { lengths: "random" }) },
  { name: "pausing: 0.3 ms after each 2.6 ms kernel", jobs: [{ kernelSeconds: 0.0026, pauseSeconds: 0.0003 }, LONG] },
  { name: "pausing: 2 ms after each 20 ms of short kernels", jobs: [{ ...SHORT, pauseSeconds: 0.002 }, LONG] },
  {
    name: "pausing: both jobs, for 1 ms",
    jobs: both([{ ...UNEVEN, kernels: 12, lengths: "layers" }, { kernelSeconds: 0.005 }], { pauseSeconds: 0.001 }),
  },
  { name: "fault: tracing costs 10%", jobs: MIXED, faults: { tracingCost: 0.1 } },
  { name: "fault: slices of 0.5 ms", jobs: MIXED, sliceSeconds: 0.0005 },
  { name: "fault: slices of 6 ms", jobs: MIXED, sliceSeconds: 0.006 },
  { name: "fault: records 200 ms late", jobs: MIXED, faults: { lateSeconds: 0.2 } },
  { name: "fault: records shuffled, of 224 bytes", jobs: MIXED, faults: { shuffled: true, kernelRecordBytes: 224 } },
  { name: "fault: 1% of records lost", jobs: MIXED, faults: { lostFraction: 0.01 } },
  { name: "fault: 30% of records lost", jobs: MIXED, faults: { lostFraction: 0.3 } },
  { name: "fault: 30% of records without times", jobs: MIXED, faults: { untimedFraction: 0.3 } },
  { name: "fault: all records without times", jobs: MIXED, faults: { untimedFraction: 1 } },
  { name: "fault: CUDA 12", jobs: MIXED, faults: { cuda12: true } },
  {
    name: "fault: changes to calls ignored",
    jobs: MIXED,
    faults: { sizeChangeIgnored: true, resultChangeIgnored: true },
  },
  { name: "fault: foreign process ids", jobs: MIXED, faults: { foreignPids: true } },
  { name: "fault: absurd NVML samples", jobs: MIXED, faults: { absurdSamples: true } },
  { name: "kernel lengths, spinning", jobs: both(LENGTHS, { spin: true }) },
  { name: "processes, spinning", jobs: both(PROCESSES, { spin: true }) },
];

/** Adds the error of each share, in points, to `errors`. */
async function measure({ name, jobs, idleJob, ...machine }: Case, errors: number[]): Promise<Figure[]> {
  const lab = await GpuLab.start(machine);
  const { gpus = 1 } = machine;
  const figures: Figure[] = [];
  try {
    if (idleJob) await lab.run({ units: 1, lingerSeconds: 3600 });
    const [first, second] = [await lab.run(jobs[0], { gpus }), await lab.run(jobs[1], { gpus })];
    let leastBusy = 1;
    for (const percent of [50, 75, 25]) {
      await lab.setWeight(first, percent / (100 - percent));
      await sleep(SETTLE_SECONDS * 1000);
      const busy = await lab.double.watch(WATCH_SECONDS);
      const meters = await Promise.all([first, second].map(async (id) => (await lab.lab.job(id)).gpu?.meter));
      const bounds = { atLeast: percent - MOST_ERROR_POINTS, atMost: percent + MOST_ERROR_POINTS };
      for (let gpu = 0; gpu < gpus; gpu++) {
        const total = busy(first, gpu) + busy(second, gpu);
        leastBusy = Math.min(leastBusy, total);
        const value = (100 * busy(first, gpu)) / total;
        errors.push(Math.abs(value - percent));
        figures.push({
          name: `${name}, ${percent}:${100 - percent}${gpus > 1 ? `, GPU ${gpu}` : ""}`,
          value,
          unit: meters.includes("degraded") ? "% (shown as degraded)" : "%",
          ...bounds,
        });
      }
    }
    return [...figures, { name: `${name}, GPU busy at least`, value: 100 * leastBusy, unit: "%" }];
  } finally {
    await lab.close();
  }
}

export const benchmark: Benchmark = {
  about: "the first job's part of a simulated GPU, by the double's ledger, with a real daemon under FEA",
  async run(record, words): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    const chosen = CASES.filter(({ name }) => words.length === 0 || words.some((word) => name.includes(word)));
    const calm = chosen.filter(({ jobs }) => !jobs[0].spin);
    const batches = chosen.filter(({ jobs }) => jobs[0].spin).map((each) => [each]);
    for (let at = 0; at < calm.length; at += CASES_AT_ONCE) batches.push(calm.slice(at, at + CASES_AT_ONCE));
    const errors: number[] = [];
    for (const batch of batches) (await Promise.all(batch.map((each) => measure(each, errors)))).flat().forEach(record);
    record({ name: "median error", value: median(errors), unit: "points", atMost: MOST_MEDIAN_ERROR_POINTS });
  },
};
