import { type Command, InvalidArgumentError, Option } from "commander";
import type { ColumnNames } from "../../../input/columns.js";
import { sourceNameOf } from "../../../input/text.js";
import { InputError } from "../../../model/errors.js";
import { plural, quoted } from "../../../model/text.js";
import { DAY_SECONDS } from "../../../model/units.js";
import { checkWritable, writeOutput } from "../../../report/files.js";
import type { LearnedTable } from "../../../schedule/consolidation/learner.js";
import { FRAMEWORKS, type FrameworkName } from "../../../sim/consolidation/frameworks.js";
import { generate, PATTERNS, type Pattern } from "../../../sim/consolidation/generator.js";
import { type Load, PERIOD_SECONDS, replay } from "../../../sim/consolidation/load.js";
import { DEFAULT_CHARGES } from "../../../sim/consolidation/manager.js";
import {
  consolidationCsv,
  consolidationJson,
  consolidationReport,
  consolidationText,
} from "../../../sim/consolidation/output.js";
import { PARAMETERS, POLICIES, type PolicyName } from "../../../sim/consolidation/policies.js";
import { DEFAULT_HOSTS, VMS_A_HOST } from "../../../sim/consolidation/scenario.js";
import {
  type ConsolidationSettings,
  DEFAULT_GROUP_SIZE,
  DEFAULT_PEERS,
  simulateConsolidation,
} from "../../../sim/consolidation/simulation.js";
import { readTrace, TRACE_COLUMNS } from "../../../sim/consolidation/trace-file.js";
import { columnOption } from "../../column-flag.js";
import { durationFlag, integerFlag, listFlag, numberFlag } from "../../flags.js";
import { printWarning } from "../../output.js";
import { addCommonFlags, type CommonFlags, runSimulation, withColumns } from "./common.js";

interface Flags extends CommonFlags {
  trace?: string;
  column?: string[];
  pattern?: Pattern;
  duration?: number;
  hosts?: number;
  vms?: number;
  policy: PolicyName;
  against?: PolicyName[];
  parameter?: number;
  freeze?: boolean;
  model?: string;
  saveModel?: string;
  cloudsim?: boolean;
  framework: FrameworkName;
  groupSize?: number;
  peers?: number;
  alarms?: boolean;
  latency?: number;
  messageTime?: number;
  checkTime?: number;
}

const MAX_HOSTS = 1_000_000;
const MAX_VMS = 2_000_000;
const MAX_DAYS = 90;
const MAX_CHARGE_SECONDS = 60;
/** One manager's work grows with the square of its VMs. */
const MANY_VMS_FOR_ONE_MANAGER = 20_000;
const MANY_HOSTS_A_VM = 4;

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
    .addOption(new Option("--policy <name>", "when and where to migrate").choices(POLICIES).default("rl"))
    .option("--against <list>", "other policies to run on the same load, with their usual settings", parsePolicies)
    .option("--parameter <number>", "the policy's one setting, such as 0.8 for thr", numberFlag(0))
    .option("--model <file>", "start rl from a saved table")
    .option("--save-model <file>", "save what rl has learnt")
    .option("--freeze", "keep rl from learning during the run")
    .optionsGroup("Who decides:")
    .addOption(new Option("--framework <name>", "the managers and their views").choices(FRAMEWORKS).default("central"))
    .option("--group-size <count>", `hosts under one lead (default: ${DEFAULT_GROUP_SIZE})`, integerFlag(2, MAX_HOSTS))
    .option("--peers <count>", `hosts that a decentralized host asks (default: ${DEFAULT_PEERS})`, integerFlag(1, 1000))
    .addOption(new Option("--alarms", "let a saturated host ask for help between rounds").conflicts("cloudsim"))
    .option("--no-alarms", "do not (default: only hybrid and decentralized hosts do)")
    .addOption(charge("--latency <time>", "of the network, one way", DEFAULT_CHARGES.latencySeconds))
    .addOption(charge("--message-time <time>", "for a manager to handle a message", DEFAULT_CHARGES.messageSeconds))
    .addOption(charge("--check-time <time>", "for a manager to examine a host", DEFAULT_CHARGES.checkSeconds))
    .optionsGroup("Options:");
  addCommonFlags(command, "the figures for each five minutes").action(run);
}

function parsePolicies(text: string): PolicyName[] {
  return listFlag(text).map((name) => {
    const policy = POLICIES.find((known) => known === name.toLowerCase());
    if (!policy) throw new InvalidArgumentError(`${quoted(name)} is not one of ${POLICIES.join(", ")}.`);
    return policy;
  });
}

function checkFlags(flags: Flags): void {
  const { policy, parameter, framework, duration = DAY_SECONDS } = flags;
  const refuseIf = (isWrong: boolean, message: string): void => {
    if (isWrong) throw new InputError(message);
  };
  const isGrouped = framework === "hybrid" || framework === "hierarchical";
  refuseIf(
    policy !== "rl" && (flags.model ?? flags.saveModel ?? flags.freeze) !== undefined,
    "--model, --save-model and --freeze need --policy rl.",
  );
  refuseIf(!isGrouped && flags.groupSize !== undefined, "--group-size needs --framework hybrid or hierarchical.");
  refuseIf(framework !== "decentralized" && flags.peers !== undefined, "--peers needs --framework decentralized.");
  refuseIf(
    duration < 2 * PERIOD_SECONDS || duration > MAX_DAYS * DAY_SECONDS,
    `Give a --duration from 10m to ${MAX_DAYS}d.`,
  );
  refuseIf(
    Math.max(flags.latency ?? 0, flags.messageTime ?? 0, flags.checkTime ?? 0) > MAX_CHARGE_SECONDS,
    `Give at most ${MAX_CHARGE_SECONDS}s for --latency, --message-time and --check-time.`,
  );
  if (parameter === undefined) return;
  if (policy === "none") throw new InputError("--policy none has no --parameter.");
  const { meaning, low, high } = PARAMETERS[policy];
  refuseIf(parameter < low || parameter > high, `For ${policy}, --parameter is ${meaning}. Give ${low} to ${high}.`);
}

function loadOf(
  { trace, pattern = "daily", duration = DAY_SECONDS, hosts = DEFAULT_HOSTS, vms, seed }: Flags,
  names: ColumnNames,
): Load {
  if (trace !== undefined) return replay(readTrace(trace, names), vms, seed);
  return generate(vms ?? Math.round(VMS_A_HOST * hosts), pattern, seed, Math.round(duration / PERIOD_SECONDS));
}

function settingsOf(flags: Flags, table: LearnedTable | undefined): ConsolidationSettings {
  const { policy, parameter, framework, groupSize, peers, alarms, seed, freeze: frozen, cloudsim = false } = flags;
  if (table && parameter !== undefined && parameter !== table.saturationCost) {
    throw new InputError(`The model was learnt with --parameter ${table.saturationCost}. Leave the flag out.`);
  }
  const load = withColumns(flags.column, TRACE_COLUMNS, (names) => loadOf(flags, names));
  const hosts = flags.hosts ?? Math.max(DEFAULT_HOSTS, Math.ceil(load.vmCount / 2));
  const charges = {
    latencySeconds: flags.latency ?? DEFAULT_CHARGES.latencySeconds,
    messageSeconds: flags.messageTime ?? DEFAULT_CHARGES.messageSeconds,
    checkSeconds: flags.checkTime ?? DEFAULT_CHARGES.checkSeconds,
  };
  return {
    load,
    hosts,
    policy,
    parameter,
    table,
    frozen,
    framework,
    groupSize,
    peers,
    alarms,
    charges,
    cloudsim,
    seed,
  };
}

function warnOfLikelyMistakes(flags: Flags, { load, hosts, policy, framework }: ConsolidationSettings): void {
  if (flags.vms === undefined && hosts > Math.max(DEFAULT_HOSTS, MANY_HOSTS_A_VM * load.vmCount)) {
    printWarning(`The trace has only ${plural(load.vmCount, "VM")}, so most hosts stay off. --vms repeats it.`);
  }
  if (framework === "central" && policy !== "none" && load.vmCount > MANY_VMS_FOR_ONE_MANAGER) {
    printWarning("One manager for so many VMs is slow to simulate. --framework hybrid scales.");
  }
}

async function run(flags: Flags): Promise<void> {
  checkFlags(flags);
  checkWritable(flags.saveModel);
  // The libraries behind a model's file take a tenth of a whole run to load.
  const models =
    (flags.model ?? flags.saveModel) === undefined ? null : await import("../../../sim/consolidation/model-file.js");
  const settings = settingsOf(flags, flags.model === undefined ? undefined : models!.readLearnedTable(flags.model));
  warnOfLikelyMistakes(flags, settings);
  const usual = { parameter: undefined, table: undefined, frozen: false };
  const runs = [settings, ...[...new Set(flags.against)].map((policy) => ({ ...settings, ...usual, policy }))];
  const source = flags.trace === undefined ? `generated (${flags.pattern ?? "daily"})` : sourceNameOf(flags.trace);
  runSimulation(flags, (onProgress) => {
    const results = runs.map((one, done) =>
      simulateConsolidation({ ...one, onProgress: (fraction) => onProgress((done + fraction) / runs.length) }),
    );
    if (flags.saveModel) writeOutput(flags.saveModel, models!.formatLearnedTable(results[0]!.table!));
    const outcome = { source, settings, results };
    return {
      json: consolidationJson(outcome),
      text: () => consolidationText(outcome),
      csv: () => consolidationCsv(outcome),
      report: () => consolidationReport(outcome),
    };
  });
}
