import type { Command } from "commander";
import type { ModelStatus } from "../../../advise/model-file.js";
import { describeModel } from "../../../advise/present/advice-text.js";
import { readPrices } from "../../../advise/prices.js";
import { recordRun } from "../../../advise/record.js";
import { listNames } from "../../../input/spelling.js";
import { InputError } from "../../../model/errors.js";
import { plural, quoted } from "../../../model/text.js";
import { durationFlag, integerFlag } from "../../flags.js";
import { printResult, printWarning } from "../../output.js";
import { addFileFlags, columnNamesOf, type FileFlags, readFiles, requiredPath, storedModel } from "./files.js";

interface Flags extends FileFlags {
  job?: string[];
  instanceType: string;
  instanceCount: number;
  elapsed: number;
  failed?: boolean;
  model?: string;
}

export function defineRecord(command: Command): void {
  addFileFlags(command)
    .description("add a finished run to a history, and retrain a stored model if that is due")
    .option("--job <key=value...>", "describe the job by the history's columns")
    .requiredOption("--instance-type <name>", "where it ran")
    .option("--instance-count <n>", "on how many instances", integerFlag(1, 1e6), 1)
    .requiredOption("--elapsed <duration>", "how long it ran (a bare number is seconds)", durationFlag(1))
    .option("--failed", "it did not complete")
    .option("--model <file>", "the stored model to review; needs --prices")
    .action(() => run(command.optsWithGlobals<Flags>()));
}

async function run(flags: Flags): Promise<void> {
  const path = requiredPath(flags, "history");
  const { job = [], instanceType, instanceCount, elapsed: seconds, failed = false } = flags;
  const names = columnNamesOf(flags);
  if (flags.model !== undefined || flags.prices !== undefined) {
    const prices = readPrices(requiredPath(flags, "prices"), names);
    if (!prices.types.has(instanceType.trim().toLowerCase())) {
      printWarning(`${prices.sourceName} has no price for ${quoted(instanceType)}, so advice will leave this run out.`);
    }
  }
  const finished = { job, instanceType: instanceType.trim(), instanceCount, seconds, completed: !failed };
  const { runCount, blankColumns } = recordRun(path, finished, Date.now(), names);
  if (blankColumns.length > 0) printWarning(`Left blank, for want of a value in --job: ${listNames(blankColumns)}.`);

  const storedModel = flags.model === undefined ? null : await reviewed(flags.model, flags);
  printResult(flags, { runCount, storedModel }, () =>
    [`Recorded. The history has ${plural(runCount, "run")}.`, storedModel ? describeModel(storedModel) : []]
      .flat()
      .join("\n"),
  );
}

/** The run is in the file by now, and an error would invite the user to record it twice. */
async function reviewed(modelPath: string, flags: Flags): Promise<ModelStatus | null> {
  try {
    const { status, warnings } = await storedModel(modelPath, readFiles(flags).history);
    for (const warning of warnings) printWarning(warning);
    return status;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    printWarning(`The model was not trained. ${error.message}`);
    return null;
  }
}
