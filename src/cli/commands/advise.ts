import type { Command } from "commander";
import { type Advice, advise } from "../../advise/advice.js";
import { adviceFromLab } from "../../advise/from-lab.js";
import type { LabRecord } from "../../advise/lab-record.js";
import type { DeadlineAndBudget } from "../../advise/options.js";
import { Predictor } from "../../advise/predict/predictor.js";
import { adviceReport, costAgainstTime } from "../../advise/present/advice-report.js";
import { adviceText, OPTION_CSV_COLUMNS } from "../../advise/present/advice-text.js";
import { readPrices } from "../../advise/prices.js";
import { queryOf } from "../../advise/query.js";
import { InputError } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import { formatCsv } from "../../report/csv.js";
import { checkWritable, writeOutput } from "../../report/files.js";
import { durationFlag, integerFlag, numberFlag } from "../flags.js";
import { printResult, printWarning } from "../output.js";
import { defineEvaluate } from "./advise/evaluate.js";
import { addFileFlags, columnNamesOf, type FileFlags, readFiles, storedModel } from "./advise/files.js";
import { defineRecord } from "./advise/record.js";

interface Flags extends FileFlags {
  job?: string[];
  deadline?: number;
  budget?: number;
  explore?: boolean;
  augment: boolean;
  model?: string;
  top: number;
  plot?: string;
  report?: string;
  csv?: string;
}

export function define(command: Command): void {
  const dollars = numberFlag(0);
  addFileFlags(command)
    .description("Predict a job's time and cost on each option, and rank them. It never starts anything.")
    .usage("--history FILE --prices FILE --job KEY=VALUE… [options] [-- CMD…]")
    .argument("[command...]", "a command that has run here before, to set the lab beside the cloud")
    .option("--job <key=value...>", "describe the job by the history's columns; some may be left out")
    .option("--deadline <duration>", "prefer the cheapest option that finishes within this", durationFlag())
    .option("--budget <usd>", "prefer the fastest option that costs no more", (text) =>
      dollars(text.replace(/^\$/, "")),
    )
    .option("--explore", "let setups that nobody has run rank first, and be tried")
    .option("--no-augment", "leave out instance types that nobody has run")
    .option("--model <file>", "keep the trained model here, and retrain it only when that is due")
    .option("--top <n>", "how many options to print", integerFlag(1), 10)
    .option("--plot <file>", "write a plot of cost against time, as SVG")
    .option("--report <file>", "write the advice and the plot as HTML")
    .option("--csv <file>", "write every option as CSV")
    .action(run);
  // After --, even "record" is the user's own command.
  const words = process.argv.slice(process.argv.indexOf("advise") + 1);
  const firstOfCommand = words.includes("--") ? words[words.indexOf("--") + 1] : undefined;
  if (firstOfCommand !== "record") defineRecord(command.command("record"));
  if (firstOfCommand !== "evaluate") defineEvaluate(command.command("evaluate"));
}

async function run(command: string[], flags: Flags): Promise<void> {
  if (command.length > 0 && process.argv.at(-command.length - 1) !== "--") {
    throw new InputError(`${quoted(command[0]!)} is not record or evaluate. Put -- before a command of your own.`);
  }
  if (flags.deadline === 0) throw new InputError("--deadline must be more than 0. Give a duration such as 2h.");
  if (flags.budget === 0) throw new InputError("--budget must be more than 0. Give an amount in dollars.");
  for (const path of [flags.plot, flags.report, flags.csv]) checkWritable(path);

  const limits: DeadlineAndBudget = { deadlineSeconds: flags.deadline, budgetUsd: flags.budget };
  const lab = command.length > 0 ? await (await import("./advise/lab.js")).askLab(command, limits) : null;
  const cloud =
    lab && flags.history === undefined ? fromLab(lab.record, flags, limits) : await fromHistory(flags, limits);
  const advice: Advice = { ...cloud, here: lab?.here ?? null };

  for (const warning of advice.warnings) printWarning(warning);
  if (flags.plot) writeOutput(flags.plot, costAgainstTime(advice, limits));
  if (flags.csv) writeOutput(flags.csv, formatCsv(OPTION_CSV_COLUMNS, advice.options));
  if (flags.report) {
    const subject = [...(flags.job ?? []), ...command].join(" ");
    writeOutput(flags.report, adviceReport(advice, limits, subject, flags.top));
  }
  printResult(flags, advice, () => adviceText(advice, limits, flags.top));
}

async function fromHistory(flags: Flags, limits: DeadlineAndBudget): Promise<Advice> {
  const { history, prices } = readFiles(flags);
  const query = queryOf(flags.job ?? [], history);
  const stored = flags.model === undefined ? null : await storedModel(flags.model, history);
  const request = { ...limits, jobs: query.jobs, explores: flags.explore, augments: flags.augment };
  const predictor = stored?.predictor() ?? new Predictor(history.runs);
  const advice = advise(predictor, history, [...prices.types.values()], request, Date.now());
  return {
    ...advice,
    storedModel: stored?.status ?? null,
    warnings: [...history.warnings, ...query.warnings, ...(stored?.warnings ?? []), ...advice.warnings],
  };
}

function fromLab(record: LabRecord, flags: Flags, limits: DeadlineAndBudget): Advice {
  if (flags.job || flags.model) throw new InputError("--job and --model need --history. Add it, or leave them out.");
  const prices = flags.prices === undefined || !flags.augment ? null : readPrices(flags.prices, columnNamesOf(flags));
  return adviceFromLab(record, prices, limits);
}
