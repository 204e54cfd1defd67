import { type Command, Option } from "commander";
import type { ColumnNames } from "../../../input/columns.js";
import { InputError } from "../../../model/errors.js";
import { PREEMPT_MODES } from "../../../model/job.js";
import { Random } from "../../../model/random.js";
import { plural } from "../../../model/text.js";
import {
  DEFAULT_QUEUE_SETTINGS,
  OBJECTIVES,
  PREEMPTION_METHODS,
  type PreemptionMethod,
  type Ranking,
} from "../../../schedule/settings.js";
import { parseRanking } from "../../../schedule/victims/objectives.js";
import { generateWorkload } from "../../../sim/queue/generate.js";
import { queueCsv, queueJson, queueReport, queueText } from "../../../sim/queue/presentation.js";
import { type ScenarioOptions, scenarioOf } from "../../../sim/queue/scenario.js";
import { studyQueue } from "../../../sim/queue/study.js";
import { JOB_COLUMNS } from "../../../sim/queue/traces/job-table.js";
import { readTrace } from "../../../sim/queue/traces/read.js";
import { MOST_CORES, MOST_GPUS, type Workload } from "../../../sim/queue/workload.js";
import { columnOption } from "../../column-flag.js";
import { choicesFlag, durationFlag, flag, integerFlag, listFlag, numberFlag, sizeFlag } from "../../flags.js";
import { printWarning } from "../../output.js";
import { addCommonFlags, type CommonFlags, runSimulation, withColumns } from "./common.js";

interface Flags extends CommonFlags, ScenarioOptions {
  trace?: string;
  column?: string[];
  jobs?: number;
  preemption: PreemptionMethod[];
  k?: number[];
  objectives?: Ranking;
}

const DEFAULTS = DEFAULT_QUEUE_SETTINGS.preemption;
const GENERATED = { jobs: 1000, machines: 2, cores: 64, reservations: 0.2 };

function parseKs(text: string): number[] {
  const ks = listFlag(text).map((item) => (/^(unlimited|inf(inity)?)$/i.test(item) ? Infinity : Number(item)));
  if (ks.length > 0 && ks.every((k) => k >= 1 && k === Math.floor(k))) return [...new Set(ks)];
  throw new InputError("Give whole numbers of at least 1, or unlimited, such as 1,8,unlimited.");
}

function halfLifeFlag(text: string): number {
  const seconds = durationFlag()(text);
  if (seconds > 0) return seconds;
  throw new InputError("Give a duration above 0.");
}

function choice(flags: string, description: string, choices: readonly string[]): Option {
  return new Option(flags, description).choices(choices);
}

export function define(command: Command): void {
  command
    .option("--trace <file>", "SWF, sacct -P, a table of jobs or fairwarp ps --all --json (default: generated)")
    .addOption(columnOption("gpus=num_cards"))
    .option("--jobs <count>", "how many jobs to generate, or to take from the start of the log", integerFlag(1, 1e6))
    .addOption(
      new Option("--preemption <names>", `one or more of ${PREEMPTION_METHODS.join(", ")}, or all`)
        .argParser(choicesFlag(PREEMPTION_METHODS))
        .default([DEFAULTS.method], DEFAULTS.method),
    )
    .option("--k <numbers>", `Best-KFF's k, or a list such as 1,8,unlimited (default: ${DEFAULTS.k})`, flag(parseKs))
    .option("--objectives <list>", `an order of ${OBJECTIVES.join(", ")}, or NAME=WEIGHT pairs`, flag(parseRanking))
    .option(
      "--reservations <fraction>",
      `add reservations worth this much of the core-hours (default: 0 for a log, or else ${GENERATED.reservations})`,
      numberFlag(0, 1),
    )
    .option("--notice <duration>", "how far ahead they are announced (default: 24h)", durationFlag())
    .option("--urgent <fraction>", "raise the priority of this many of the jobs", numberFlag(0, 1))
    .addOption(choice("--victims <mode>", "what preemption does to every job", PREEMPT_MODES))
    .addOption(choice("--suspension <kind>", "write memory out, or only stop the job", ["swap", "freeze"]))
    .addOption(choice("--order <rule>", "the order within a priority", ["fair-share", "fifo"]).default("fair-share"))
    .option("--half-life <duration>", "of users' recent use (default: 7d)", flag(halfLifeFlag))
    .option("--machines <count>", "how many machines, all alike", integerFlag(1, 1000))
    .option("--cores <count>", "of each machine", integerFlag(1, MOST_CORES))
    .option("--memory <size>", "of each machine", sizeFlag())
    .option("--gpus <count>", "of each machine", integerFlag(0, MOST_GPUS))
    .option("--gpu-memory <size>", "of each GPU (default: 24G)", sizeFlag())
    .option("--memory-per-core <size>", "for jobs whose memory is not in the log (default: 1G)", sizeFlag());
  addCommonFlags(command, "a row for each method and k").action(run);
}

function workloadOf(flags: Flags, names: ColumnNames): Workload {
  if (flags.trace !== undefined) return readTrace(flags.trace, names);
  const { jobs, machines, cores } = { ...GENERATED, ...flags };
  return generateWorkload(jobs, machines, cores, new Random(flags.seed));
}

function run(flags: Flags): void {
  if (flags.k && !flags.preemption.includes("best-kff")) printWarning("--k has no effect except on best-kff.");
  runSimulation(flags, (onProgress) => {
    const workload = withColumns(flags.column, JOB_COLUMNS, (names) => workloadOf(flags, names));
    for (const warning of workload.warnings ?? []) printWarning(warning);
    const reservations = flags.reservations ?? (workload.format === "generated" ? GENERATED.reservations : 0);
    const scenario = scenarioOf(workload, { ...flags, reservations });
    const { unfit } = scenario;
    if (unfit.length > 0) printWarning(`Left out ${plural(unfit.length, "job")}. For the first, ${unfit[0]}.`);
    const plan = {
      methods: flags.preemption,
      ks: flags.k ?? [DEFAULTS.k],
      ranking: flags.objectives ?? DEFAULTS.ranking,
    };
    const study = { seed: flags.seed, workload, scenario, runs: studyQueue(scenario, plan, onProgress) };
    return {
      json: queueJson(study),
      text: () => queueText(study),
      csv: () => queueCsv(study),
      report: () => queueReport(study),
    };
  });
}
