// The files that every advise command shares.
import type { Command } from "commander";
import { RUN_COLUMNS, readHistory } from "../../../advise/history.js";
import type { ModelInService } from "../../../advise/model-file.js";
import { PRICE_COLUMNS, type PriceList, readPrices } from "../../../advise/prices.js";
import type { RunHistory } from "../../../advise/runs.js";
import { packagePath } from "../../../host/install.js";
import { ColumnNames } from "../../../input/columns.js";
import { InputError } from "../../../model/errors.js";
import { columnOption } from "../../column-flag.js";

export interface FileFlags {
  history?: string;
  prices?: string;
  column?: string[];
  json?: boolean;
}

const SAMPLES = { history: "made-up-runs.csv", prices: "made-up-prices.csv" };

export function addFileFlags(command: Command): Command {
  return command
    .option("--history <file>", "past runs: instance_type, instance_count, elapsed_s, completed and the job's columns")
    .option("--prices <file>", "instance_type, vcpus, memory_gib and usd_per_hour")
    .addOption(columnOption("elapsed_s=runtime"))
    .option("--json", "print JSON");
}

export function requiredPath(flags: FileFlags, name: keyof typeof SAMPLES): string {
  const path = flags[name];
  if (path !== undefined) return path;
  throw new InputError(`Give --${name} FILE. There is a sample in ${packagePath(`examples/advise/${SAMPLES[name]}`)}.`);
}

export function columnNamesOf(flags: FileFlags): ColumnNames {
  return new ColumnNames(flags.column, [...new Set([...RUN_COLUMNS, ...PRICE_COLUMNS])]);
}

export function readFiles(flags: FileFlags): { history: RunHistory; prices: PriceList } {
  const historyPath = requiredPath(flags, "history");
  const names = columnNamesOf(flags);
  const prices = readPrices(requiredPath(flags, "prices"), names);
  const history = readHistory(historyPath, prices, names);
  names.checkAllFound();
  return { history, prices };
}

/** Loaded on demand, since its libraries take longer to load than a small history takes to learn. */
export async function storedModel(path: string, { runs }: RunHistory): Promise<ModelInService> {
  const { modelInService } = await import("../../../advise/model-file.js");
  return modelInService(path, runs, Date.now());
}
