import { CsvError, type Options, parse } from "csv-parse/sync";
import { InputError } from "../model/errors.js";
import { mostBy } from "../model/statistics.js";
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
const TOTAL = /^(grand )?totals?:?$/i;
const SAMPLE_LINES = 50;
const SAMPLE_CHARACTERS = 256 * 1024;
const MAX_COLUMNS = 100_000;

function lineBreaksIn(cells: readonly string[]): number {
  let breaks = 0;
  for (const cell of cells) if (cell.includes("\n")) breaks += cell.split("\n").length - 1;
  return breaks;
}

function split(text: string, separator: string, options: Options): CsvRecord[] {
  // Trimming on the left lets a quoted cell follow a space, but would swallow the empty cells between tabs.
  const ltrim = separator !== "\t" && text.includes(`${separator} "`);
  const relaxed = { relax_column_count: true, relax_quotes: true, skip_empty_lines: true, ltrim };
  // Asking the library for each record's line would double its time.
  const lines = text.split("\n");
  let line = Number(options.from_line ?? 1);
  const records: CsvRecord[] = [];
  for (const written of parse(text, { delimiter: separator, record_delimiter: "\n", ...relaxed, ...options })) {
    while ((ltrim ? lines[line - 1]?.trim() : lines[line - 1]) === "") line++;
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
  return { at, score: (most * (SAMPLE_LINES + 1) + evenRows) * MAX_COLUMNS + Math.min(width, MAX_COLUMNS - 1) };
}

function findLayout(text: string, separators: string[], expected: Set<string>): { separator: string; line: number } {
  const start = text.slice(0, SAMPLE_CHARACTERS);
  const layouts = separators.map((separator) => {
    const sample = split(start, separator, { to_line: SAMPLE_LINES, skip_records_with_error: true });
    const { at, score } = findHeader(sample, expected);
    return { separator, line: sample[at]?.line ?? 1, score };
  });
  return mostBy(layouts, ({ score }) => score);
}

/** A note on a line of its own, or the header again where two files were joined. */
export function isAside({ cells }: CsvRecord, header: CsvRecord): boolean {
  const isNote = /^(# |#$|```)/.test(cells[0]!) && cells.length < header.cells.length;
  return isNote || header.cells.every((name, at) => name === cells[at]);
}

function unreadable(error: CsvError, sourceName: string): InputError {
  if (error.code !== "CSV_QUOTE_NOT_CLOSED") return new InputError(`${sourceName}: ${error.message}`);
  return new InputError(
    `${sourceName}, line ${Number(error.records) + Number(error.empty_lines) + 1} or later: a quote is never closed. Close it.`,
  );
}

/** Splits delimited text, finding its separator and the header below any title. */
export function splitRecords(written: string, sourceName: string, expectedColumns: readonly string[]): Records {
  const stated = SEPARATOR_LINE.exec(written)?.[1];
  const text = written.replace(SEPARATOR_LINE, "").replace(/\r+\n?/g, "\n");
  const present = SEPARATORS.filter((separator) => separator === "," || text.includes(separator));
  try {
    const { separator, line } = findLayout(text, stated ? [stated] : present, new Set(expectedColumns.map(plainName)));
    const [header, ...rest] = split(text, separator, { from_line: line });
    if (!header) throw new InputError(`${sourceName} is empty.`);
    const body = rest.filter((record) => !isAside(record, header));
    // A spreadsheet's closing row of sums is not data.
    if (TOTAL.test(body.at(-1)?.cells[0] ?? "")) body.pop();
    return { separator, header, body };
  } catch (error) {
    throw error instanceof CsvError ? unreadable(error, sourceName) : error;
  }
}
