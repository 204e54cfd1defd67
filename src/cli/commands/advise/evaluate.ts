import type { Command } from "commander";
import { DECISION_CSV_COLUMNS, replayReport, replayText } from "../../../advise/present/replay-report.js";
import { replay } from "../../../advise/replay.js";
import { sourceNameOf } from "../../../input/text.js";
import { formatCsv } from "../../../report/csv.js";
import { checkWritable, writeOutput } from "../../../report/files.js";
import { Progress } from "../../../report/progress.js";
import { integerFlag, numberFlag } from "../../flags.js";
import { printResult, printWarning } from "../../output.js";
import { addFileFlags, type FileFlags, readFiles } from "./files.js";

interface Flags extends FileFlags {
  warmUp: number;
  decisions: number;
  report?: string;
  csv?: string;
}

export function defineEvaluate(command: Command): void {
  addFileFlags(command)
    .description("replay a history in order, and say what following the advice would have cost")
    .option("--warm-up <fraction>", "how much of the history is known at the start", numberFlag(0, 0.99), 0.25)
    .option("--decisions <n>", "replay at most this many choices, evenly spaced", integerFlag(1, 10_000), 100)
    .option("--report <file>", "write the results and a plot as HTML")
    .option("--csv <file>", "write each decision's costs as CSV")
    .action(() => run(command.optsWithGlobals<Flags>()));
}

function run(flags: Flags): void {
  for (const path of [flags.report, flags.csv]) checkWritable(path);
  const { history } = readFiles(flags);
  for (const warning of history.warnings) printWarning(warning);
  const progress = new Progress("Replaying", 1);
  const result = replay(history.runs, {
    warmUp: flags.warmUp,
    maxDecisions: flags.decisions,
    onProgress: (fraction) => progress.update(fraction),
  });
  progress.finish();
  if (flags.report) writeOutput(flags.report, replayReport(result, sourceNameOf(flags.history!)));
  if (flags.csv) writeOutput(flags.csv, formatCsv(DECISION_CSV_COLUMNS, result.decisions));
  printResult(flags, result, replayText);
}
