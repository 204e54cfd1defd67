import { DOUBLE_BUILT, DOUBLE_NEEDS, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

const TRACING_COST = 0.1;
const RUN_SECONDS = 15;

const JOBS: Record<string, JobOptions> = {
  "0.2 ms kernels": { kernelSeconds: 0.0002, kernels: 500 },
  "20 ms kernels, never synchronising": { kernelSeconds: 0.02, syncEvery: 0 },
  "graphs of 50 ms": { kernelSeconds: 0.0005, kernels: 100, graph: true },
};

/** The three runs go side by side, each alone on a GPU, so that the machine's noise falls on all alike. */
async function measure(name: string, job: JobOptions): Promise<Figure[]> {
  const gpus = await GpuLab.start({ gpus: 3, faults: { tracingCost: TRACING_COST } });
  try {
    const runs = [{ profiling: true }, {}, { environment: { FAIRWARP_TRACING: "always" } }].map(async (settings) => {
      const id = await gpus.submit({ ...job, seconds: RUN_SECONDS }, { ...settings, exclusive: true });
      await gpus.lab.ok(["wait", id]);
      const { units, seconds } = JSON.parse(await gpus.lab.ok(["logs", id]));
      return units / seconds;
    });
    const [bare, sampled, traced] = await Promise.all(runs);
    return [
      { name: `${name}: work lost`, value: 100 * (1 - sampled! / bare!), unit: "%", atMost: 1 },
      { name: `${name}: work lost if traced throughout`, value: 100 * (1 - traced! / bare!), unit: "%" },
    ];
  } finally {
    await gpus.close();
  }
}

export const benchmark: Benchmark = {
  about: "what a job alone on a simulated GPU loses, against no hook, where tracing slows kernels by 10%",
  async run(record): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    for (const [name, job] of Object.entries(JOBS)) (await measure(name, job)).forEach(record);
  },
};
