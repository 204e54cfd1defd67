import type { Command } from "commander";
import { ColumnNames } from "../../../input/columns.js";
import { checkWritable, writeOutput } from "../../../report/files.js";
import { formatReport, type Report } from "../../../report/html.js";
import { Progress } from "../../../report/progress.js";
import { integerFlag } from "../../flags.js";
import { printResult } from "../../output.js";

export interface CommonFlags {
  seed: number;
  json?: boolean;
  csv?: string;
  report?: string;
}

/** A finished simulation in each of its forms. Only those that were asked for are made. */
export interface Outputs {
  json: object;
  text(): string;
  csv(): string;
  report(): Report;
}

export function addCommonFlags(command: Command, csvHolds: string): Command {
  return command
    .option("--seed <number>", "the same seed gives the same run", integerFlag(0), 1)
    .option("--json", "print JSON")
    .option("--csv <file>", `write ${csvHolds} as CSV`)
    .option("--report <file>", "write an HTML report with plots");
}

/** Reads the input under the names that `--column` gave, and refuses a name that no file has. */
export function withColumns<T>(
  pairs: string[] | undefined,
  known: readonly string[],
  read: (names: ColumnNames) => T,
): T {
  const names = new ColumnNames(pairs, known);
  const input = read(names);
  names.checkAllFound();
  return input;
}

/** Checks the output paths, runs the simulation while showing the fraction that is done, and gives out the results. */
export function runSimulation(flags: CommonFlags, simulate: (onProgress: (fraction: number) => void) => Outputs): void {
  checkWritable(flags.csv);
  checkWritable(flags.report);
  const progress = new Progress("Simulating", 1);
  let outputs: Outputs;
  try {
    outputs = simulate((fraction) => progress.update(fraction));
  } finally {
    progress.finish();
  }
  // Printed first, so that a full disk does not cost the figures.
  printResult(flags, outputs.json, () => outputs.text());
  if (flags.csv) writeOutput(flags.csv, outputs.csv());
  if (flags.report) writeOutput(flags.report, formatReport(outputs.report()));
}
