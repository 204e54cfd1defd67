import { setTimeout as sleep } from "node:timers/promises";
import { packagePath } from "../src/host/install.js";
import { DOUBLE_BUILT, DOUBLE_NEEDS, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark } from "./support/benchmark.js";

const SETTLE_SECONDS = 2;
const WATCH_SECONDS = 4;
const HOG = [packagePath("build/Release/fairwarp-cpu-load"), "0.01", "16"];

const TRAINERS: Record<string, JobOptions> = {
  "computes while its kernels run": { cpuSeconds: 0.01, kernelSeconds: 0.001, kernels: 20, overlap: true },
  "computes and launches in turn": { cpuSeconds: 0.01, kernelSeconds: 0.001, kernels: 10 },
  "computes while its kernels run, and spins": {
    cpuSeconds: 0.01,
    kernelSeconds: 0.001,
    kernels: 20,
    overlap: true,
    spin: true,
  },
};

export const benchmark: Benchmark = {
  about: "how busy a job that needs half a core keeps a simulated GPU beside a 16-thread CPU hog, against alone",
  async run(record, flags): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    for (const [name, trainer] of Object.entries(TRAINERS)) {
      const gpus = await GpuLab.start({}, flags);
      try {
        const id = await gpus.run(trainer);
        const busy = async (): Promise<number> => {
          await sleep(SETTLE_SECONDS * 1000);
          return (await gpus.double.watch(WATCH_SECONDS))(id);
        };
        const alone = await busy();
        await gpus.lab.submit("", { command: HOG, gpus: 0 });
        record({ name: `${name}, under FEA`, value: (100 * (await busy())) / alone, unit: "%", atLeast: 90 });
        await gpus.lab.ok(["policy", "none"]);
        record({ name: `${name}, with no control`, value: (100 * (await busy())) / alone, unit: "%" });
      } finally {
        await gpus.close();
      }
    }
  },
};
