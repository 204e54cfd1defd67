import { appendFileSync, existsSync, readFileSync } from "node:fs";
import type { ColumnNames } from "../input/columns.js";
import { parseTable, type Table } from "../input/table.js";
import { readText } from "../input/text.js";
import { InputError, messageOf, RefusedError } from "../model/errors.js";
import { printable, quoted } from "../model/text.js";
import { formatCsv } from "../report/csv.js";
import { checkWritable } from "../report/files.js";
import { HISTORY_LAYOUT, holdsDates, MAX_HISTORY_BYTES, MAX_RUN_SECONDS, RUN_COLUMNS } from "./history.js";
import { numberIn } from "./predict/features.js";
import { parsePairs } from "./query.js";

export interface FinishedRun {
  /** As KEY=VALUE. */
  job: readonly string[];
  instanceType: string;
  instanceCount: number;
  seconds: number;
  completed: boolean;
}

function lineOf(cells: readonly string[], separator: string): string {
  return cells.map((title) => formatCsv([{ title, value: () => null }], []).slice(0, -1)).join(separator);
}

function readPlainText(path: string): string {
  if (path !== "-" && !existsSync(path)) return "";
  const text = path === "-" ? "" : readText(path, { maxBytes: MAX_HISTORY_BYTES });
  if (path === "-" || !readFileSync(path, "utf8").endsWith(text)) {
    throw new InputError(`Cannot add a run to ${printable(path)}. Give a plain CSV file that is not compressed.`);
  }
  return text;
}

function cellsFor(table: Table, run: FinishedRun, nowMs: number): Map<string, string> {
  const jobColumns = table.columns.filter((column) => !RUN_COLUMNS.includes(column));
  const cells = parsePairs(run.job, jobColumns);
  cells.set("elapsed_s", String(Number(run.seconds.toFixed(run.seconds < 1 ? 6 : 2))));
  for (const [column, value] of cells) {
    if (value === "" || !table.holdsNumbers(column)) continue;
    if (numberIn(value) === null) {
      throw new InputError(
        `--job: ${printable(column)} holds numbers, and ${quoted(value)} is not one. Give a number.`,
      );
    }
    if (table.decimalMarkOf(column) === ",") cells.set(column, value.replace(".", ","));
  }
  for (const column of jobColumns) {
    const isDate = column === "finished_at" || holdsDates(table, column);
    if (isDate && !cells.has(column)) cells.set(column, new Date(nowMs).toISOString());
  }
  cells.set("instance_type", run.instanceType).set("instance_count", String(run.instanceCount));
  return cells.set("completed", String(run.completed));
}

/** Without its column, a failure would be read back as a success, and several instances as one. */
function checkRoomFor(run: FinishedRun, table: Table): void {
  const needed = [...(run.completed ? [] : ["completed"]), ...(run.instanceCount === 1 ? [] : ["instance_count"])];
  const missing = needed.find((column) => !table.has(column));
  if (missing) throw new InputError(`${table.sourceName} has no column ${missing}, which this run needs. Add one.`);
}

/** Appends a row in the file's own layout, or starts the file. Gives the columns that were left blank. */
export function recordRun(
  path: string,
  run: FinishedRun,
  nowMs: number,
  names?: ColumnNames,
): { runCount: number; blankColumns: string[] } {
  if (run.instanceType === "") throw new InputError("--instance-type is empty. Name the type that the job ran on.");
  if (run.seconds > MAX_RUN_SECONDS || (run.completed && run.seconds < 0.001)) {
    throw new InputError(
      "--elapsed must be from 1ms to 30 years. Correct it, or add --failed for a run that never began.",
    );
  }
  const text = readPlainText(path);
  checkWritable(path);
  const newColumns = [...new Set([...parsePairs(run.job, null).keys(), ...RUN_COLUMNS, "finished_at"])];
  const newHeader = text.trim() === "" ? `${lineOf(newColumns, ",")}\n` : "";
  const table = parseTable(text + newHeader, printable(path), { ...HISTORY_LAYOUT, names });
  checkRoomFor(run, table);
  const cells = cellsFor(table, run, nowMs);
  const line = lineOf(
    table.header.map((name) => cells.get(name) ?? ""),
    table.separator,
  );

  const ending = /\r\n?|\n/.exec(text)?.[0] ?? "\n";
  try {
    appendFileSync(path, `${text === "" || /[\r\n]$/.test(text) ? "" : ending}${newHeader}${line}${ending}`);
  } catch (error) {
    throw new RefusedError(`Cannot add the run to ${printable(path)}: ${messageOf(error)}`);
  }
  return { runCount: table.rows.length + 1, blankColumns: table.columns.filter((column) => !cells.has(column)) };
}
