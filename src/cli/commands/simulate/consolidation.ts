import { type Command, InvalidArgumentError, Option } from "commander";
import { quoted } from "../../../model/text.js";
import { FRAMEWORKS } from "../../../sim/consolidation/frameworks.js";
import { PATTERNS } from "../../../sim/consolidation/generator.js";
import { DEFAULT_CHARGES } from "../../../sim/consolidation/manager.js";
import { type ConsolidationPolicyName, POLICIES } from "../../../sim/consolidation/policies.js";
import {
  type ConsolidationOptions,
  MAX_HOSTS,
  MAX_VMS,
  runConsolidation,
  USUAL_CONSOLIDATION,
} from "../../../sim/consolidation/run.js";
import { DEFAULT_HOSTS, VMS_A_HOST } from "../../../sim/consolidation/scenario.js";
import { DEFAULT_GROUP_SIZE, DEFAULT_PEERS } from "../../../sim/consolidation/simulation.js";
import { columnOption } from "../../column-flag.js";
import { durationFlag, integerFlag, listFlag, numberFlag } from "../../flags.js";
import { addCommonFlags, type CommonFlags, runSimulation } from "./common.js";

export function define(command: Command): void {
  const charge = (flags: string, what: string, seconds: number): Option =>
    new Option(flags, `${what} (default: ${1000 * seconds}ms)`).argParser(durationFlag()).conflicts("cloudsim");
  command
    .optionsGroup("The data centre:")
    .option("--trace <path>", "CPU use: a folder with a file for each VM, or a CSV file (default: generated)")
    .addOption(columnOption("cpu=usage"))
    .addOption(new Option("--pattern <name>", "the generated load").choices(PATTERNS).conflicts("trace"))
    .addOption(
      new Option("--duration <time>", "of the generated load (default: 1d)")
        .argParser(durationFlag())
        .conflicts("trace"),
    )
    .option("--hosts <count>", `(default: ${DEFAULT_HOSTS})`, integerFlag(1, MAX_HOSTS))
    .option("--vms <count>", `(default: those of the trace, or ${VMS_A_HOST} a host)`, integerFlag(1, MAX_VMS))
    .option("--cloudsim", "use CloudSim's scenario and conventions")
    .optionsGroup("What is decided:")
    .addOption(
      new Option("--policy <name>", "when and where to migrate").choices(POLICIES).default(USUAL_CONSOLIDATION.policy),
    )
    .option("--against <list>", "other policies to run on the same load, with their usual settings", parsePolicies)
    .option("--parameter <number>", "the policy's one setting, such as 0.8 for thr", numberFlag(0))
    .option("--model <file>", "start rl from a saved table")
    .option("--save-model <file>", "save what rl has learnt")
    .option("--freeze", "keep rl from learning during the run")
    .optionsGroup("Who decides:")
    .addOption(
      new Option("--framework <name>", "the managers and their views")
        .choices(FRAMEWORKS)
        .default(USUAL_CONSOLIDATION.framework),
    )
    .option("--group-size <count>", `hosts under one lead (default: ${DEFAULT_GROUP_SIZE})`, integerFlag(2, MAX_HOSTS))
    .option("--peers <count>", `hosts that a decentralized host asks (default: ${DEFAULT_PEERS})`, integerFlag(1, 1000))
    .addOption(new Option("--alarms", "let a saturated host ask for help between rounds").conflicts("cloudsim"))
    .option("--no-alarms", "do not (default: only hybrid and decentralized hosts do)")
    .addOption(charge("--latency <time>", "of the network, one way", DEFAULT_CHARGES.latencySeconds))
    .addOption(charge("--message-time <time>", "for a manager to handle a message", DEFAULT_CHARGES.messageSeconds))
    .addOption(charge("--check-time <time>", "for a manager to examine a host", DEFAULT_CHARGES.checkSeconds))
    .optionsGroup("Options:");
  addCommonFlags(command, "the figures for each five minutes").action((flags: CommonFlags & ConsolidationOptions) =>
    runSimulation(flags, runConsolidation),
  );
}

function parsePolicies(text: string): ConsolidationPolicyName[] {
  return listFlag(text).map((name) => {
    const policy = POLICIES.find((known) => known === name.toLowerCase());
    if (!policy) throw new InvalidArgumentError(`${quoted(name)} is not one of ${POLICIES.join(", ")}.`);
    return policy;
  });
}
