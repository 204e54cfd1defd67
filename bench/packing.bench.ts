import { existsSync } from "node:fs";
import { join } from "node:path";
import type { PackingPolicy } from "../src/sim/packing/policies.js";
import { studyPacking } from "../src/sim/packing/study.js";
import { readNodes, readPods } from "../src/sim/packing/trace.js";
import type { Benchmark, Figure } from "./support/benchmark.js";

/** In percent, as Weng et al. (USENIX ATC 2023) give them: means of ten seeds at a load of 130%. */
const PUBLISHED = {
  default: { "best-fit": 93.08, fgd: 95.39 },
  gpushare100: { "best-fit": 85.01, fgd: 86.9 },
  gpuspec33: { "best-fit": 93.09, fgd: 94.55 },
};
const TOLERANCE_POINTS = 0.5;

function targetOf(list: keyof typeof PUBLISHED, policy: PackingPolicy): Pick<Figure, "atLeast" | "atMost"> {
  if (policy === "fairwarp") return { atLeast: PUBLISHED[list].fgd };
  const published = PUBLISHED[list][policy as "fgd" | "best-fit"];
  return list === "default" ? { atLeast: published - TOLERANCE_POINTS, atMost: published + TOLERANCE_POINTS } : {};
}

export const benchmark: Benchmark = {
  about: "GPU allocation on Alibaba's 2023 trace, against the published figures (simulated)",
  data: "ALIBABA_FOLDER [SEEDS]",
  run(record, [folder, seeds = "10"]): void {
    const pathOf = (name: string): string => join(folder!, existsSync(join(folder!, name)) ? name : `${name}.gz`);
    const nodes = readNodes(pathOf("openb_node_list_gpu_node.csv"));
    for (const list of ["default", "gpushare100", "gpuspec33"] as const) {
      const pods = readPods(pathOf(`openb_pod_list_${list}.csv`));
      const policies = ["best-fit", "fgd", "fairwarp"] as const;
      const results = studyPacking({ nodes, pods, policies, load: 1.3, seed: 1, repeat: Number(seeds) });
      for (const [at, policy] of policies.entries()) {
        const { gpuAllocation } = results[at]!;
        record({ name: `${list}, ${policy}`, value: 100 * gpuAllocation, unit: "%", ...targetOf(list, policy) });
      }
    }
  },
};
