import { recordAugmentation, recordHeldOutRows, recordNewJobs } from "./support/advise.js";
import type { Benchmark } from "./support/benchmark.js";
import { readGavel } from "./support/gavel.js";

export const benchmark: Benchmark = {
  about: "the advisor's choices, intervals and augmentation on the Gavel training speeds",
  data: "THROUGHPUTS.csv",
  run(record, [path]): void {
    const runs = readGavel(path!);
    recordNewJobs(record, "a new batch size", runs);
    recordNewJobs(record, "a new model", runs, "model");
    recordHeldOutRows(record, runs);
    recordAugmentation(record, runs, ({ type }) => type.gpuModel!);
  },
};
