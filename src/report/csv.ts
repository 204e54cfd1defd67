import { stringify } from "csv-stringify/sync";
import type { Cell, Column } from "./table.js";

const FORMULA_START = /^(?:[\t\r]|\s*[=+@-])/;
const NUMBER = /^[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?%?$/i;
/** Spreadsheets also split at semicolons and tabs, and trim what is not quoted. */
const NEEDS_QUOTES = /[;\t\r]|^\s|\s$/;

/** The apostrophe makes a spreadsheet show text instead of running it. The library's own would spoil "-2.5". */
function csvCell(cell: Cell): string {
  if (typeof cell !== "string") return Number.isNaN(cell) ? "" : String(cell ?? "");
  return FORMULA_START.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell;
}

/** A header line and a line for each row, with numbers at full precision. */
export function formatCsv<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const header = columns.map((column) => csvCell(column.title));
  const body = rows.map((row) => columns.map((column) => csvCell(column.value(row))));
  return stringify([header, ...body], { quoted_match: NEEDS_QUOTES });
}

/** A column for each key of the first record. */
export function formatRecords<Row extends { [Key in keyof Row]: Cell }>(records: readonly Row[]): string {
  const keys = Object.keys(records[0] ?? {}) as (keyof Row & string)[];
  return formatCsv(
    keys.map((key): Column<Row> => ({ title: key, value: (record) => record[key] })),
    records,
  );
}
