// `simulate consolidation`, for the command and the library.
import type { ColumnNames } from "../../input/columns.js";
import { sourceNameOf } from "../../input/text.js";
import { InputError } from "../../model/errors.js";
import { plural } from "../../model/text.js";
import { DAY_SECONDS } from "../../model/units.js";
import { checkWritable, writeOutput } from "../../report/files.js";
import type { LearnedTable } from "../../schedule/consolidation/learner.js";
import { type Observer, type Outputs, withColumns } from "../outputs.js";
import { FRAMEWORKS, type FrameworkName } from "./frameworks.js";
import { generate, PATTERNS, type Pattern } from "./generator.js";
import { PERIOD_SECONDS, replay, type VmLoad } from "./load.js";
import { DEFAULT_CHARGES } from "./manager.js";
import {
  type ConsolidationJson,
  consolidationCsv,
  consolidationJson,
  consolidationReport,
  consolidationText,
} from "./output.js";
import { type ConsolidationPolicyName, PARAMETERS, POLICIES } from "./policies.js";
import { DEFAULT_HOSTS, VMS_A_HOST } from "./scenario.js";
import { type ConsolidationSettings, simulateConsolidation } from "./simulation.js";
import { readTrace, TRACE_COLUMNS } from "./trace-file.js";

/** The flags of `simulate consolidation`, with times in seconds. */
export interface ConsolidationOptions {
  trace?: string;
  column?: readonly string[];
  pattern?: Pattern;
  duration?: number;
  hosts?: number;
  vms?: number;
  policy?: ConsolidationPolicyName;
  against?: readonly ConsolidationPolicyName[];
  parameter?: number;
  freeze?: boolean;
  model?: string;
  saveModel?: string;
  cloudsim?: boolean;
  seed?: number;
  framework?: FrameworkName;
  groupSize?: number;
  peers?: number;
  alarms?: boolean;
  latency?: number;
  messageTime?: number;
  checkTime?: number;
}

type Flags = ConsolidationOptions & Required<Pick<ConsolidationOptions, "policy" | "framework" | "seed">>;

export const USUAL_CONSOLIDATION = { policy: "rl", framework: "central" } as const;
export const CONSOLIDATION_CHOICES: {
  policies: typeof POLICIES;
  frameworks: typeof FRAMEWORKS;
  patterns: typeof PATTERNS;
} = { policies: POLICIES, frameworks: FRAMEWORKS, patterns: PATTERNS };
export const MAX_HOSTS: number = 1_000_000;
export const MAX_VMS: number = 2_000_000;
const MAX_DAYS = 90;
const MAX_CHARGE_SECONDS = 60;
/** One manager's work grows with the square of its VMs. */
const MANY_VMS_FOR_ONE_MANAGER = 20_000;
const MANY_HOSTS_A_VM = 4;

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
): VmLoad {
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

function warnOfLikelyMistakes(
  flags: Flags,
  { load, hosts, policy, framework }: ConsolidationSettings,
  warn: (message: string) => void,
): void {
  if (flags.vms === undefined && hosts > Math.max(DEFAULT_HOSTS, MANY_HOSTS_A_VM * load.vmCount)) {
    warn(`The trace has only ${plural(load.vmCount, "VM")}, so most hosts stay off. --vms repeats it.`);
  }
  if (framework === "central" && policy !== "none" && load.vmCount > MANY_VMS_FOR_ONE_MANAGER) {
    warn("One manager for so many VMs is slow to simulate. --framework hybrid scales.");
  }
}

export async function runConsolidation(
  options: ConsolidationOptions,
  { onProgress, onWarning }: Observer,
): Promise<Outputs<ConsolidationJson>> {
  const { policy = USUAL_CONSOLIDATION.policy, framework = USUAL_CONSOLIDATION.framework, seed = 1 } = options;
  const flags = { ...options, policy, framework, seed };
  checkFlags(flags);
  checkWritable(flags.saveModel);
  // The libraries behind a model's file take a tenth of a whole run to load.
  const models = (flags.model ?? flags.saveModel) === undefined ? null : await import("./model-file.js");
  const settings = settingsOf(flags, flags.model === undefined ? undefined : models!.readLearnedTable(flags.model));
  if (onWarning) warnOfLikelyMistakes(flags, settings, onWarning);
  const usual = { parameter: undefined, table: undefined, frozen: false };
  const runs = [settings, ...[...new Set(flags.against)].map((other) => ({ ...settings, ...usual, policy: other }))];
  const source = flags.trace === undefined ? `generated (${flags.pattern ?? "daily"})` : sourceNameOf(flags.trace);
  const results = runs.map((one, done) =>
    simulateConsolidation({ ...one, onProgress: (fraction) => onProgress?.((done + fraction) / runs.length) }),
  );
  if (flags.saveModel) writeOutput(flags.saveModel, models!.formatLearnedTable(results[0]!.table!));
  const outcome = { source, settings, results };
  return {
    json: consolidationJson(outcome),
    text: () => consolidationText(outcome),
    csv: () => consolidationCsv(outcome),
    report: () => consolidationReport(outcome),
  };
}
