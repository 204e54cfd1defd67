import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { isNumber, parsePercent } from "../../input/cells.js";
import { ColumnNames } from "../../input/columns.js";
import { parseTable, type Row, type Table } from "../../input/table.js";
import { readText, sourceNameOf } from "../../input/text.js";
import { InputError, messageOf } from "../../model/errors.js";
import { plural, quoted } from "../../model/text.js";
import type { CpuTrace } from "./load.js";
import { addReadings, READING_ALIASES, type Readings, traceOf } from "./readings.js";

const NAME_COLUMN = "trace";
const SAMPLE_COLUMN = /^t[ _]?(\d+)$/i;
const MIN_SAMPLES = 2;
export const TRACE_COLUMNS: readonly string[] = ["cpu", "time", "vm", NAME_COLUMN];
/** Azure's readings have no header. They hold a time, a VM, and its least, greatest and mean use. */
const AZURE_COLUMNS = ["time", "vm", "least", "greatest", "cpu"];

function fractionOf(text: string): number {
  return parsePercent(text, 100, () => undefined) / 100;
}

/** PlanetLab's form: one percentage a line. */
function parseSeries(text: string, path: string): Float64Array {
  const fractions: number[] = [];
  for (const [at, line] of text.split(/\r\n?|\n/).entries()) {
    try {
      if (line.trim() !== "") fractions.push(fractionOf(line.trim()));
    } catch (error) {
      throw new InputError(`${sourceNameOf(path)}, line ${at + 1}: ${messageOf(error)}`);
    }
  }
  return Float64Array.from(fractions);
}

function isSeries(text: string): boolean {
  const first = /\S.*/.exec(text)?.[0] ?? "0";
  return isNumber(first.replace(/\s*%?\s*$/, ""));
}

function headerAbove(cells: readonly string[]): string[] | undefined {
  const width = cells.findLastIndex((cell) => cell !== "") + 1;
  return width === AZURE_COLUMNS.length && isNumber(cells[0]!) && isNumber(cells[width - 1]!)
    ? AZURE_COLUMNS
    : undefined;
}

function tableOf(text: string, path: string, names: ColumnNames): Table {
  const options = { optional: TRACE_COLUMNS, aliases: READING_ALIASES, names, headerAbove };
  const table = parseTable(text, sourceNameOf(path), options);
  if (table.has("cpu") || table.has(NAME_COLUMN)) return table;
  throw new InputError(
    `${table.sourceName}: the header lacks the column trace, for a row for each VM, or cpu, for a row for each ` +
      "reading. Name the file's own columns with --column cpu=NAME, and likewise time and vm.",
  );
}

function listFiles(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.filter((entry) => !entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
  } catch (error) {
    throw new InputError(`Cannot list ${sourceNameOf(folder)}: ${messageOf(error)}`);
  }
}

function readFolder(folder: string, names: ColumnNames): CpuTrace {
  const paths = listFiles(folder)
    .sort()
    .map((name) => join(folder, name));
  if (paths.length === 0) {
    throw new InputError(
      `${sourceNameOf(folder)} holds no files. Name the folder of one day, with a file for each VM.`,
    );
  }
  if (!isSeries(readText(paths[0]!))) {
    const byVm = new Map<string, Readings>();
    for (const path of paths) addReadings(tableOf(readText(path), path, names), path, byVm);
    return traceOf(byVm, sourceNameOf(folder));
  }
  const trace = paths.map((path) => parseSeries(readText(path), path));
  const odd = trace.findIndex(({ length }) => length !== trace[0]!.length);
  if (odd >= 0) {
    throw new InputError(
      `${sourceNameOf(paths[odd]!)} has ${plural(trace[odd]!.length, "sample")}, but ${sourceNameOf(paths[0]!)} has ` +
        `${trace[0]!.length}. Give every VM the same number.`,
    );
  }
  return trace;
}

/** The indexes of the columns t0, t1 and so on, in order of time. */
function sampleColumns(columns: readonly string[], sourceName: string): number[] {
  const samples = columns
    .map((name, index) => ({ index, number: Number(SAMPLE_COLUMN.exec(name)?.[1]) }))
    .filter(({ number }) => !Number.isNaN(number))
    .sort((a, b) => a.number - b.number);
  const gap = samples.findIndex(({ number }, at) => number !== samples[0]!.number + at);
  if (gap >= 0) {
    throw new InputError(`${sourceName}: the header needs exactly one column t${samples[0]!.number + gap}. Check it.`);
  }
  return samples.map(({ index }) => index);
}

function readFile(path: string, names: ColumnNames): CpuTrace {
  const table = tableOf(readText(path), path, names);
  if (!table.has("cpu")) return rowsAsSeries(table);
  const byVm = new Map<string, Readings>();
  addReadings(table, path, byVm);
  return traceOf(byVm, table.sourceName);
}

function rowsAsSeries(table: Table): CpuTrace {
  const columns = sampleColumns(table.columns, table.sourceName);
  const rowsByName = new Map<string, Row>();
  for (const row of table.rows) {
    const name = row.text(NAME_COLUMN);
    const earlier = rowsByName.get(name);
    if (earlier) throw row.error(`${quoted(name)} is also on line ${earlier.line}. Give each VM a name of its own.`);
    rowsByName.set(name, row);
  }
  if (rowsByName.size === 0) throw new InputError(`${table.sourceName} has no rows. Add one for each VM.`);
  return [...rowsByName.keys()].sort().map((name) => {
    const row = rowsByName.get(name)!;
    const series = new Float64Array(columns.length);
    for (let at = 0; at < columns.length; at++) series[at] = row.parsed(columns[at]!, fractionOf);
    return series;
  });
}

function isFolder(path: string): boolean {
  try {
    return statSync(path).isDirectory();
  } catch {
    // Reading it as a file gives the message.
    return false;
  }
}

/** Reads CPU use in percent, from a folder with a file for each VM or a table of VMs or of readings. VMs go by name. */
export function readTrace(path: string, names: ColumnNames = new ColumnNames()): CpuTrace {
  const trace = isFolder(path) ? readFolder(path, names) : readFile(path, names);
  if (trace[0]!.length < MIN_SAMPLES) {
    throw new InputError(
      `${sourceNameOf(path)} has ${plural(trace[0]!.length, "sample")} for each VM. Give at least ${MIN_SAMPLES}: ` +
        "readings five minutes apart, or the columns t0, t1 and so on.",
    );
  }
  return trace;
}
