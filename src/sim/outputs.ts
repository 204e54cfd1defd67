import { ColumnNames } from "../input/columns.js";
import type { Report } from "../report/html.js";

/** A finished simulation in each of its forms. Only those that were asked for are made. */
export interface Outputs<Json extends object = object> {
  json: Json;
  text(): string;
  csv(): string;
  report(): Report;
}

/** Where a simulation sends what it has to say while it runs. */
export interface Observer {
  onProgress?(fraction: number): void;
  onWarning?(message: string): void;
}

/** Reads the input under the names that `--column` gave, and refuses a name that no file has. */
export function withColumns<T>(
  pairs: readonly string[] | undefined,
  known: readonly string[],
  read: (names: ColumnNames) => T,
): T {
  const names = new ColumnNames(pairs, known);
  const input = read(names);
  names.checkAllFound();
  return input;
}
