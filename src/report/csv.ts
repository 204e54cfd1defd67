import type { Cell, Column } from "./table.js";

const FORMULA_START = /^(?:[\t\r]|\s*[=+@-])/;
const NUMBER = /^[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?%?$/i;

function csvCell(cell: Cell): string {
  if (cell === null || cell === undefined || Number.isNaN(cell)) return "";
  if (typeof cell !== "string") return String(cell);
  // The apostrophe makes a spreadsheet show the text instead of running it.
  const text = FORMULA_START.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell;
  return /[",;\t\r\n]|^\s|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** A header line and a line for each row, with numbers at full precision. */
export function formatCsv<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const header = columns.map((column) => csvCell(column.title));
  const body = rows.map((row) => columns.map((column) => csvCell(column.value(row))));
  return [header, ...body].map((cells) => `${cells.join(",")}\n`).join("");
}

/** A column for each key of the first record. */
export function formatRecords<Row extends { [Key in keyof Row]: Cell }>(records: readonly Row[]): string {
  const keys = Object.keys(records[0] ?? {}) as (keyof Row & string)[];
  return formatCsv(
    keys.map((key): Column<Row> => ({ title: key, value: (record) => record[key] })),
    records,
  );
}
