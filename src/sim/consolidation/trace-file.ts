import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { parseNumber } from "../../input/cells.js";
import { type Row, readTable } from "../../input/table.js";
import { readText, sourceNameOf } from "../../input/text.js";
import { InputError, messageOf } from "../../model/errors.js";
import { plural, quoted } from "../../model/text.js";
import { MIB } from "../../model/units.js";
import type { Trace } from "./load.js";

const NAME_COLUMN = "trace";
const SAMPLE_COLUMN = /^t[ _]?(\d+)$/i;
const MIN_SAMPLES = 2;
const MAX_SERIES_FILE_BYTES = MIB;

function fractionOf(text: string): number {
  const percent = parseNumber(text.endsWith("%") ? text.slice(0, -1).trimEnd() : text, () => undefined);
  if (percent < 0 || percent > 100) throw new InputError(`${percent} is not a percentage from 0 to 100.`);
  return percent / 100;
}

/** The published form: one percentage a line. */
function readSeries(path: string): Float64Array {
  const fractions: number[] = [];
  for (const [at, line] of readText(path, { maxBytes: MAX_SERIES_FILE_BYTES })
    .split(/\r\n?|\n/)
    .entries()) {
    try {
      if (line.trim() !== "") fractions.push(fractionOf(line.trim()));
    } catch (error) {
      throw new InputError(`${sourceNameOf(path)}, line ${at + 1}: ${messageOf(error)}`);
    }
  }
  return Float64Array.from(fractions);
}

function listFiles(folder: string): string[] {
  try {
    const entries = readdirSync(folder, { withFileTypes: true });
    return entries.filter((entry) => !entry.isDirectory() && !entry.name.startsWith(".")).map(({ name }) => name);
  } catch (error) {
    throw new InputError(`Cannot list ${sourceNameOf(folder)}: ${messageOf(error)}`);
  }
}

function readFolder(folder: string): Trace {
  const paths = listFiles(folder)
    .sort()
    .map((name) => join(folder, name));
  if (paths.length === 0) {
    throw new InputError(
      `${sourceNameOf(folder)} holds no files. Name the folder of one day, with a file for each VM.`,
    );
  }
  const trace = paths.map(readSeries);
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

function readCsv(path: string): Trace {
  const table = readTable(path, { required: [NAME_COLUMN] });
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

/** Reads CPU use in percent, from a folder with a file for each VM or a table with a row for each. VMs go by name. */
export function readTrace(path: string): Trace {
  const trace = isFolder(path) ? readFolder(path) : readCsv(path);
  if (trace[0]!.length < MIN_SAMPLES) {
    throw new InputError(
      `${sourceNameOf(path)} has ${plural(trace[0]!.length, "sample")} for each VM. Give at least ${MIN_SAMPLES}: ` +
        "in a table, as columns t0, t1 and so on.",
    );
  }
  return trace;
}
