import type { Command } from "commander";
import { DEFAULT_BETA, MAX_BETA, MAX_EFFICIENCY, MIN_BETA } from "../../../allocate/problem.js";
import { MAX_HOSTS, MAX_LOAD, runSharing, type SharingOptions, USUAL_SHARING } from "../../../compare/sharing/run.js";
import { POLICY_NAMES } from "../../../control/policies.js";
import { durationFlag, integerFlag, listFlag, numberFlag } from "../../flags.js";
import { addCommonFlags, type CommonFlags, runSimulation } from "./common.js";

export function define(command: Command): void {
  const { hosts, policy, load, lifetime } = USUAL_SHARING;
  command
    .option("--hosts <count>", "CPU-GPU hosts, of four sizes", integerFlag(1, MAX_HOSTS), hosts)
    .option("--policy <name>", `one of ${POLICY_NAMES.join(", ")}, or a policy module's path`, policy)
    .option("--against <list>", "other policies to run on the same work", listFlag)
    .option("--load <number>", "workloads for each GPU at once, on average", numberFlag(0.1, MAX_LOAD), load)
    .option("--lifetime <time>", "how long a workload stays, on average, in seconds", durationFlag(1), lifetime)
    .option(
      "--duration <time>",
      "the simulated time, in seconds (default: 30, or less on over 2,000 hosts)",
      durationFlag(1),
    )
    .option("--beta <number>", "how much fairness counts", numberFlag(MIN_BETA, MAX_BETA), DEFAULT_BETA)
    .option("--efficiency <number>", "how much the total of all shares counts", numberFlag(0, MAX_EFFICIENCY), 0);
  addCommonFlags(command, "a row for each host and policy").action((flags: CommonFlags & SharingOptions) =>
    runSimulation(flags, runSharing),
  );
}
