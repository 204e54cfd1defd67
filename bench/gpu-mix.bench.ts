import { setTimeout as sleep } from "node:timers/promises";
import { DOUBLE_BUILT, DOUBLE_NEEDS, gpuJob, type JobOptions } from "../test/gpu-double/double.js";
import { GpuLab } from "../test/gpu-double/gpu-lab.js";
import type { Benchmark } from "./support/benchmark.js";
import { PROGRAMS } from "./support/cpu-lab.js";
import { treeCpuSeconds } from "./support/kernel-accounts.js";

const SETTLE_SECONDS = 4;
const WATCH_SECONDS = 10;

/** Each computes while its kernels run. The first needs half a core to fill the GPU. */
const TRAINER: JobOptions = { cpuSeconds: 0.01, kernelSeconds: 0.001, kernels: 20, overlap: true, spin: true };
const SWEEP: JobOptions = { cpuSeconds: 0.002, kernelSeconds: 0.02, processes: 4, overlap: true };

export const benchmark: Benchmark = {
  about: "pigz and two GPU jobs under a real daemon, on one simulated GPU, with FEA and with no control",
  async run(record, flags): Promise<void> {
    if (!DOUBLE_BUILT) return console.log(`  needs ${DOUBLE_NEEDS}`);
    const gpus = await GpuLab.start({}, flags);
    try {
      const { lab, double } = gpus;
      const submit = (name: string, ...words: string[]): Promise<string> =>
        lab.ok(["submit", "--name", name, ...words], { env: double.environment });
      const hog = await submit("pigz", "--gpus", "0", "--", "sh", "-c", PROGRAMS.pigz);
      const trainer = await submit("trainer", "--gpus", "1", "--", ...gpuJob(TRAINER));
      const sweep = await submit("sweep", "--gpus", "1", "--", ...gpuJob(SWEEP));
      const { pid } = await lab.reaches(hog, "running");
      for (const policy of ["none", "fea"]) {
        await lab.ok(["policy", policy]);
        await sleep(SETTLE_SECONDS * 1000);
        const cpuSecondsBefore = treeCpuSeconds(pid!);
        const busyOf = await double.watch(WATCH_SECONDS);
        const cores = (treeCpuSeconds(pid!) - cpuSecondsBefore) / WATCH_SECONDS;
        record({ name: `${policy}: the trainer`, value: 100 * busyOf(trainer), unit: "% of the GPU" });
        record({ name: `${policy}: the sweep`, value: 100 * busyOf(sweep), unit: "% of the GPU" });
        record({ name: `${policy}: pigz`, value: cores, unit: "cores" });
      }
      console.log(await lab.ok(["top", "--once"]));
    } finally {
      await gpus.close();
    }
  },
};
