import { type Command, Option } from "commander";
import { PACKING_POLICIES } from "../../../sim/packing/policies.js";
import { type PackingOptions, runPacking, USUAL_PACKING } from "../../../sim/packing/run.js";
import { columnOption } from "../../column-flag.js";
import { integerFlag, numberFlag } from "../../flags.js";
import { addCommonFlags, type CommonFlags, runSimulation } from "./common.js";
import { policiesFlag } from "./policies-flag.js";

export function define(command: Command): void {
  command
    .option("--nodes <file>", "a table with cpu_milli, memory_mib, gpu and model (default: generated)")
    .option("--pods <file>", "a table with cpu_milli, memory_mib, num_gpu, gpu_milli and gpu_spec (default: generated)")
    .addOption(columnOption("num_gpu=gpus"))
    .addOption(
      new Option("--hosts <count>", "how many nodes to generate")
        .argParser(integerFlag(1, 10_000))
        .default(USUAL_PACKING.hosts)
        .conflicts("nodes"),
    )
    .addOption(
      new Option("--policy <names>", `one or more of ${PACKING_POLICIES.join(", ")}, all, or a policy module's path`)
        .argParser(policiesFlag(PACKING_POLICIES))
        .default([USUAL_PACKING.policy], USUAL_PACKING.policy),
    )
    .option("--load <number>", "the GPU demand to offer, over capacity", numberFlag(0.01, 10), USUAL_PACKING.load)
    .option("--repeat <count>", "how many seeds to average", integerFlag(1, 1000), 1);
  addCommonFlags(command, "each policy's allocation against demand").action((flags: CommonFlags & PackingOptions) =>
    runSimulation(flags, runPacking),
  );
}
