import type { Command } from "commander";
import { tryNewJobs } from "../../../advise/new-jobs.js";
import { DECISION_CSV_COLUMNS, replayReport, replayText } from "../../../advise/present/replay-report.js";
import { replay } from "../../../advise/replay.js";
import { plainName, suggestName } from "../../../input/spelling.js";
import { sourceNameOf } from "../../../input/text.js";
import { InputError } from "../../../model/errors.js";
import { quoted } from "../../../model/text.js";
import { formatCsv } from "../../../report/csv.js";
import { checkWritable, writeOutput } from "../../../report/files.js";
import { Progress } from "../../../report/progress.js";
import { integerFlag, numberFlag } from "../../flags.js";
import { printResult, printWarning } from "../../output.js";
import { addFileFlags, type FileFlags, readFiles } from "./files.js";

interface Flags extends FileFlags {
  warmUp: number;
  decisions: number;
  trials: number;
  reruns: number;
  holdOut?: string;
  report?: string;
  csv?: string;
}

const HELD_OUT = { maxJobs: 24, maxFolds: 6 };

export function defineEvaluate(command: Command): void {
  addFileFlags(command)
    .description("replay a history in order, and say what following the advice would have cost")
    .option("--warm-up <fraction>", "how much of the history is known at the start", numberFlag(0, 0.99), 0.25)
    .option("--decisions <n>", "replay at most this many choices, evenly spaced", integerFlag(1, 10_000), 100)
    .option("--trials <n>", "trial runs that each strategy makes for a job that is held out", integerFlag(0, 20), 3)
    .option("--reruns <n>", "runs of that job after its trials, over which their cost is spread", integerFlag(1), 10)
    .option("--hold-out <column>", "hold out all jobs that share a value in this column together")
    .option("--report <file>", "write the results and a plot as HTML")
    .option("--csv <file>", "write each decision's costs as CSV")
    .action(() => run(command.optsWithGlobals<Flags>()));
}

function columnCalled(name: string, columns: readonly string[]): string {
  const column = columns.find((known) => plainName(known) === plainName(name));
  if (column !== undefined) return column;
  throw new InputError(`--hold-out: no column ${quoted(name)} describes a job. ${suggestName(name, columns)}`);
}

function run(flags: Flags): void {
  for (const path of [flags.report, flags.csv]) checkWritable(path);
  const { history } = readFiles(flags);
  for (const warning of history.warnings) printWarning(warning);
  const holdOutColumn = flags.holdOut === undefined ? undefined : columnCalled(flags.holdOut, history.columns);
  const progress = new Progress("Replaying", 2);
  const replayed = replay(history.runs, {
    warmUp: flags.warmUp,
    maxDecisions: flags.decisions,
    onProgress: (fraction) => progress.update(fraction),
  });
  const { trials, reruns } = flags;
  const onProgress = (fraction: number): void => progress.update(1 + fraction);
  const result = {
    ...replayed,
    newJobs: tryNewJobs(history.runs, { ...HELD_OUT, trials, reruns, holdOutColumn, onProgress }),
  };
  progress.finish();
  if (flags.report) writeOutput(flags.report, replayReport(result, sourceNameOf(flags.history!)));
  if (flags.csv) writeOutput(flags.csv, formatCsv(DECISION_CSV_COLUMNS, result.decisions));
  printResult(flags, result, replayText);
}
