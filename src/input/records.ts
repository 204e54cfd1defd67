import { CsvError, type Options, parse } from "csv-parse/sync";
import { InputError } from "../model/errors.js";
import { plainName } from "./spelling.js";

export interface CsvRecord {
  line: number;
  cells: string[];
}

export interface Records {
  separator: string;
  header: CsvRecord;
  body: CsvRecord[];
}

const SEPARATORS = [",", ";", "\t", "|"];
const SEPARATOR_LINE = /^"?sep=(.)"?.*/i;
const SAMPLE_RECORDS = 40;
const MAX_COLUMNS = 100_000;

function lineBreaksIn(cells: readonly string[]): number {
  let breaks = 0;
  for (const cell of cells) if (cell.includes("\n")) breaks += cell.split("\n").length - 1;
  return breaks;
}

function parseCsv(text: string, separator: string, options: Options): string[][] {
  const common = { delimiter: separator, record_delimiter: "\n", relax_column_count: true, relax_quotes: true };
  // Trimming on the left lets a quoted cell follow a space, but would swallow the empty cells between tabs.
  return parse(text, { ...common, ltrim: separator !== "\t" && text.includes(`${separator} "`), ...options });
}

/** Leaves out empty rows. Lines are counted here, which spares the library an object for each row. */
function split(text: string, separator: string, options: Options = {}): CsvRecord[] {
  const records: CsvRecord[] = [];
  let line = 1;
  for (const written of parseCsv(text, separator, options)) {
    const cells = written.map((cell) => cell.trim());
    if (cells.some((cell) => cell !== "")) records.push({ line, cells });
    line += 1 + lineBreaksIn(written);
  }
  return records;
}

function filledCells({ cells }: CsvRecord): number {
  return cells.filter((cell) => cell !== "").length;
}

/** The first row with the most of the expected names or, failing that, the first that is about as full as any. */
function findHeader(sample: readonly CsvRecord[], expected: ReadonlySet<string>): { at: number; score: number } {
  const matches = sample.map(({ cells }) => cells.filter((cell) => expected.has(plainName(cell))).length);
  const most = Math.max(0, ...matches);
  const fullest = Math.max(...sample.map(filledCells));
  const isFull = (record: CsvRecord): boolean => filledCells(record) >= Math.max(Math.min(2, fullest), fullest * 0.6);
  const at = most > 0 ? matches.indexOf(most) : sample.findIndex(isFull);
  const width = sample[at]?.cells.length ?? 0;
  const evenRows = sample.slice(at).filter(({ cells }) => width > 1 && cells.length === width).length;
  // A separator is judged by the names that it uncovers, then by how many rows it splits alike, then by their width.
  return { at, score: (most * (SAMPLE_RECORDS + 1) + evenRows) * MAX_COLUMNS + Math.min(width, MAX_COLUMNS - 1) };
}

function findLayout(text: string, separators: string[], expected: Set<string>): { separator: string; at: number } {
  const layouts = separators.map((separator) => {
    const sample = split(text, separator, { to: SAMPLE_RECORDS, skip_records_with_error: true });
    return { separator, ...findHeader(sample, expected) };
  });
  return layouts.reduce((best, layout) => (layout.score > best.score ? layout : best));
}

/** A note on a line of its own, or the header again where two files were joined. */
function isAside({ cells }: CsvRecord, header: CsvRecord): boolean {
  const isNote = /^#( |$)/.test(cells[0]!) && cells.length < header.cells.length;
  return isNote || header.cells.every((name, at) => name === cells[at]);
}

function unreadable(error: CsvError, sourceName: string): InputError {
  if (error.code !== "CSV_QUOTE_NOT_CLOSED") return new InputError(`${sourceName}: ${error.message}`);
  return new InputError(
    `${sourceName}, line ${Number(error.records) + 1} or later: a quote is never closed. Close it.`,
  );
}

/** Splits delimited text, finding its separator and the header below any title. */
export function splitRecords(written: string, sourceName: string, expectedColumns: readonly string[]): Records {
  const stated = SEPARATOR_LINE.exec(written)?.[1];
  const text = written.replace(SEPARATOR_LINE, "").replace(/\r+\n?/g, "\n");
  const present = SEPARATORS.filter((separator) => separator === "," || text.includes(separator));
  try {
    const { separator, at } = findLayout(text, stated ? [stated] : present, new Set(expectedColumns.map(plainName)));
    const records = split(text, separator);
    const header = records[Math.max(0, at)];
    if (!header) throw new InputError(`${sourceName} is empty.`);
    return { separator, header, body: records.slice(Math.max(0, at) + 1).filter((record) => !isAside(record, header)) };
  } catch (error) {
    throw error instanceof CsvError ? unreadable(error, sourceName) : error;
  }
}
