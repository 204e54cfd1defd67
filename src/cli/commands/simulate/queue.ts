import { type Command, Option } from "commander";
import { InputError } from "../../../model/errors.js";
import { PREEMPT_MODES } from "../../../model/job.js";
import { DEFAULT_QUEUE_SETTINGS, OBJECTIVES } from "../../../schedule/settings.js";
import { parseRanking } from "../../../schedule/victims/objectives.js";
import { GENERATED_QUEUE, type QueueOptions, runQueue } from "../../../sim/queue/run.js";
import { QUEUE_METHODS } from "../../../sim/queue/study.js";
import { MOST_CORES, MOST_GPUS } from "../../../sim/queue/workload.js";
import { columnOption } from "../../column-flag.js";
import { durationFlag, flag, integerFlag, listFlag, numberFlag, sizeFlag } from "../../flags.js";
import { addCommonFlags, type CommonFlags, runSimulation } from "./common.js";
import { policiesFlag } from "./policies-flag.js";

const DEFAULTS = DEFAULT_QUEUE_SETTINGS.preemption;

function checkedObjectives(text: string): string {
  parseRanking(text);
  return text;
}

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
      new Option("--preemption <names>", `one or more of ${QUEUE_METHODS.join(", ")}, all, or a policy module's path`)
        .argParser(policiesFlag(QUEUE_METHODS))
        .default([DEFAULTS.method], DEFAULTS.method),
    )
    .option("--k <numbers>", `Best-KFF's k, or a list such as 1,8,unlimited (default: ${DEFAULTS.k})`, flag(parseKs))
    .option(
      "--objectives <list>",
      `an order of ${OBJECTIVES.join(", ")}, or NAME=WEIGHT pairs`,
      flag(checkedObjectives),
    )
    .option(
      "--reservations <fraction>",
      `add reservations worth this much of the core-hours (default: 0 for a log, or else ${GENERATED_QUEUE.reservations})`,
      numberFlag(0, 1),
    )
    .option("--notice <duration>", "how far ahead they are announced (default: 24h)", durationFlag())
    .option("--urgent <fraction>", "raise the priority of this many of the jobs", numberFlag(0, 1))
    .addOption(choice("--victims <mode>", "what preemption does to every job", PREEMPT_MODES))
    .addOption(choice("--suspension <kind>", "write memory out, or only stop the job", ["swap", "freeze"]))
    .addOption(choice("--order <rule>", "the order within a priority", ["fair-share", "fifo"]).default("fair-share"))
    .option("--half-life <duration>", "of users' recent use (default: 7d)", flag(halfLifeFlag))
    .option("--no-estimates", "do not estimate time limits for a log that has none")
    .option("--repeat <count>", "how many seeds to run, for means and intervals", integerFlag(1, 1000), 1)
    .option("--machines <count>", "how many machines, all alike", integerFlag(1, 1000))
    .option("--cores <count>", "of each machine", integerFlag(1, MOST_CORES))
    .option("--memory <size>", "of each machine", sizeFlag())
    .option("--gpus <count>", "of each machine", integerFlag(0, MOST_GPUS))
    .option("--gpu-memory <size>", "of each GPU (default: 24G)", sizeFlag())
    .option("--memory-per-core <size>", "for jobs whose memory is not in the log (default: 1G)", sizeFlag());
  addCommonFlags(command, "a row for each method, k and seed").action((flags: CommonFlags & QueueOptions) =>
    runSimulation(flags, runQueue),
  );
}
