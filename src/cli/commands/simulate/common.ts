import type { Command } from "commander";
import { checkWritable, writeOutput } from "../../../report/files.js";
import { formatReport } from "../../../report/html.js";
import { Progress } from "../../../report/progress.js";
import type { Observer, Outputs } from "../../../sim/outputs.js";
import { integerFlag } from "../../flags.js";
import { printResult, printWarning } from "../../output.js";

export interface CommonFlags {
  seed: number;
  json?: boolean;
  csv?: string;
  report?: string;
}

export function addCommonFlags(command: Command, csvHolds: string): Command {
  return command
    .option("--seed <number>", "the same seed gives the same run", integerFlag(0), 1)
    .option("--json", "print JSON")
    .option("--csv <file>", `write ${csvHolds} as CSV`)
    .option("--report <file>", "write an HTML report with plots");
}

/** Checks the output paths, runs the simulation while showing the fraction that is done, and gives out the results. */
export async function runSimulation<Flags extends CommonFlags>(
  flags: Flags,
  simulate: (flags: Flags, observer: Observer) => Promise<Outputs>,
): Promise<void> {
  checkWritable(flags.csv);
  checkWritable(flags.report);
  const progress = new Progress("Simulating", 1);
  const observer = { onProgress: (fraction: number) => progress.update(fraction), onWarning: printWarning };
  const outputs = await simulate(flags, observer).finally(() => progress.finish());
  // Printed first, so that a full disk does not cost the figures.
  printResult(flags, outputs.json, () => outputs.text());
  if (flags.csv) writeOutput(flags.csv, outputs.csv());
  if (flags.report) writeOutput(flags.report, formatReport({ ...outputs.report(), plotLabel: "Simulated" }));
}
