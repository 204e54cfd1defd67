import { type Command, Option } from "commander";
import { Random } from "../../../model/random.js";
import { plural } from "../../../model/text.js";
import { describePod } from "../../../sim/packing/cluster.js";
import { generateNodes, generatePods } from "../../../sim/packing/generate.js";
import { PACKING_POLICIES, type PackingPolicy } from "../../../sim/packing/policies.js";
import { homelessPods } from "../../../sim/packing/simulation.js";
import { packingCsv, packingReport, packingText, studyPacking } from "../../../sim/packing/study.js";
import { PACKING_COLUMNS, readNodes, readPods } from "../../../sim/packing/trace.js";
import { columnOption } from "../../column-flag.js";
import { choicesFlag, integerFlag, numberFlag } from "../../flags.js";
import { printWarning } from "../../output.js";
import { addCommonFlags, type CommonFlags, runSimulation, withColumns } from "./common.js";

interface Flags extends CommonFlags {
  nodes?: string;
  pods?: string;
  column?: string[];
  hosts: number;
  policy: PackingPolicy[];
  load: number;
  repeat: number;
}

export function define(command: Command): void {
  command
    .option("--nodes <file>", "a table with cpu_milli, memory_mib, gpu and model (default: generated)")
    .option("--pods <file>", "a table with cpu_milli, memory_mib, num_gpu, gpu_milli and gpu_spec (default: generated)")
    .addOption(columnOption("num_gpu=gpus"))
    .addOption(
      new Option("--hosts <count>", "how many nodes to generate")
        .argParser(integerFlag(1, 10_000))
        .default(200)
        .conflicts("nodes"),
    )
    .addOption(
      new Option("--policy <names>", `one or more of ${PACKING_POLICIES.join(", ")}, or all`)
        .argParser(choicesFlag(PACKING_POLICIES))
        .default(["fairwarp"], "fairwarp"),
    )
    .option("--load <number>", "the GPU demand to offer, over capacity", numberFlag(0.01, 10), 1.3)
    .option("--repeat <count>", "how many seeds to average", integerFlag(1, 1000), 1);
  addCommonFlags(command, "each policy's allocation against demand").action(run);
}

function run(flags: Flags): void {
  const { seed, load, repeat, policy: policies } = flags;
  runSimulation(flags, (onProgress) => {
    const random = new Random(seed);
    const [forNodes, forPods] = [random.fork(), random.fork()];
    const { nodes, pods } = withColumns(flags.column, PACKING_COLUMNS, (names) => ({
      nodes: flags.nodes === undefined ? generateNodes(flags.hosts, forNodes) : readNodes(flags.nodes, names),
      pods: flags.pods === undefined ? generatePods(forPods) : readPods(flags.pods, names),
    }));
    const homeless = homelessPods(nodes, pods);
    if (homeless.length > 0) {
      printWarning(
        `No node, even empty, suits ${plural(homeless.length, "pod")} of ${pods.length}. The first wants ` +
          `${describePod(homeless[0]!)}. Check the units and GPU models in both lists.`,
      );
    }
    const plan = { nodes, pods, policies, load, seed, repeat };
    const results = studyPacking(plan, onProgress);
    const runs = results.map(({ curve: _, ...figures }) => figures);
    return {
      json: { seed, load, nodes: nodes.length, ...runs[0], runs },
      text: () => packingText(plan, results),
      csv: () => packingCsv(results),
      report: () => packingReport(plan, results),
    };
  });
}
