import { median } from "../src/model/statistics.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark } from "./support/benchmark.js";

const ROUNDS = 5;
/** The queue never fills and nothing is held, so all the time in a launch is the cost of making it. */
const LAUNCHES: JobOptions = { kernelSeconds: 1e-6, kernels: 500, pauseSeconds: 0.001, seconds: 1 };
const TRAINING: JobOptions = { kernelSeconds: 50e-6, kernels: 400, seconds: 1 };

interface Run {
  launches: number;
  launchingSeconds: number;
  seconds: number;
  cpuSeconds: number;
}

export const benchmark: Benchmark = {
  about: "what the CUDA hook costs a lone job on the double, against the same job with no hook",
  async run(record): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    const gpus = await GpuLab.start();
    const run = async (job: JobOptions, profiling: boolean): Promise<Run> => {
      const { id, usage } = await gpus.lab.ended(await gpus.submit(job, { profiling }));
      return { ...JSON.parse(await gpus.lab.ok(["logs", id])), cpuSeconds: usage.cpuSeconds };
    };
    const compare = async (job: JobOptions): Promise<(figure: (hooked: Run, bare: Run) => number) => number> => {
      const pairs: [Run, Run][] = [];
      for (let round = 0; round < ROUNDS; round++) pairs.push([await run(job, false), await run(job, true)]);
      return (figure) => median(pairs.map((pair) => figure(...pair)));
    };
    try {
      const launchSeconds = (each: Run): number => each.launchingSeconds / each.launches;
      const added = (await compare(LAUNCHES))((hooked, bare) => launchSeconds(hooked) - launchSeconds(bare));
      record({ name: "added to a launch, with the fake CUPTI's part", value: added * 1e6, unit: "µs", atMost: 1 });
      const training = await compare(TRAINING);
      const kept = training((hooked, bare) => hooked.launches / hooked.seconds / (bare.launches / bare.seconds));
      record({ name: "throughput lost at 20,000 kernels a second", value: 100 * (1 - kept), unit: "%", atMost: 2 });
      const cores = training((hooked, bare) => (hooked.cpuSeconds - bare.cpuSeconds) / hooked.seconds);
      record({ name: "CPU added at that rate", value: 100 * cores, unit: "% of a core" });
    } finally {
      await gpus.close();
    }
  },
};
