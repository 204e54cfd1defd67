import { eastAsianWidth } from "get-east-asian-width";
import { printable } from "../model/text.js";

/** Null, undefined and NaN mean that there is no value. */
export type Cell = string | number | boolean | null | undefined;

/** One column of a table, whether it is shown in a terminal, written as CSV or put in a report. */
export interface Column<Row> {
  title: string;
  value(row: Row): Cell;
  /** By default a column of figures, with or without units, goes right and any other goes left. */
  align?: "left" | "right";
  /** In a terminal, longer text is cut short with an ellipsis. */
  maxWidth?: number;
}

const NO_VALUE = "-";
const GAP = "  ";
const FIGURE = /^[<>~+-]?\$?\d[\d,.]*(e[+-]?\d+)?(\s?[a-z%×]{1,3}(\d+[a-z])?)?(\s?±.*)?$/i;
const ASCII = /^[ -~]*$/;
const ZERO_WIDTH = /[\p{Mn}\p{Me}\p{Cf}]/u;

/** Whole numbers in full, and others to four significant digits. */
export function formatNumber(value: number): string {
  if (Math.abs(value) >= 1000 && Math.abs(value) < 1e15) return String(Math.round(value));
  const rounded = Number(value.toPrecision(4));
  return rounded !== 0 && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

export function cellText(cell: Cell): string {
  if (cell === null || cell === undefined || Number.isNaN(cell)) return NO_VALUE;
  if (typeof cell === "boolean") return cell ? "yes" : "no";
  return typeof cell === "number" ? formatNumber(cell) : printable(cell);
}

export function alignsRight<Row>(column: Column<Row>, texts: readonly string[]): boolean {
  if (column.align) return column.align === "right";
  const values = texts.filter((text) => text !== NO_VALUE && text !== "");
  return values.length > 0 && values.every((text) => FIGURE.test(text));
}

/** How many terminal cells a text fills. */
export function displayWidth(text: string): number {
  if (ASCII.test(text)) return text.length;
  let width = 0;
  for (const character of text) width += ZERO_WIDTH.test(character) ? 0 : eastAsianWidth(character.codePointAt(0)!);
  return width;
}

export function truncate(text: string, maxWidth: number): string {
  if (displayWidth(text) <= maxWidth) return text;
  let kept = "";
  let width = 0;
  for (const character of text) {
    width += displayWidth(character);
    if (width >= maxWidth) break;
    kept += character;
  }
  return `${kept}…`;
}

function padToWidest(texts: readonly string[], right: boolean): string[] {
  const widest = texts.reduce((width, text) => Math.max(width, displayWidth(text)), 0);
  return texts.map((text) => {
    const padding = " ".repeat(widest - displayWidth(text));
    return right ? padding + text : text + padding;
  });
}

/** A header line and a line for each row, with no final newline. */
export function formatTable<Row>(columns: readonly Column<Row>[], rows: readonly Row[]): string {
  const padded = columns.map((column) => {
    const texts = rows.map((row) => truncate(cellText(column.value(row)), column.maxWidth ?? Infinity));
    return padToWidest([printable(column.title), ...texts], alignsRight(column, texts));
  });
  const line = (at: number): string => padded.map((texts) => texts[at]).join(GAP);
  return Array.from({ length: rows.length + 1 }, (_, at) => line(at).trimEnd()).join("\n");
}

export type Field = readonly [label: string, value: Cell];

/** A line for each label and value. A field whose value is undefined is left out. */
export function formatFields(fields: readonly Field[]): string {
  const shown = fields.filter(([, value]) => value !== undefined);
  const labels = padToWidest(
    shown.map(([label]) => printable(label)),
    false,
  );
  return shown.map(([, value], at) => `${labels[at]}${GAP}${cellText(value)}`.trimEnd()).join("\n");
}

/** A report's columns under the titles that a terminal gives them. */
export function inCapitals<Row>(columns: readonly Column<Row>[]): Column<Row>[] {
  return columns.map((column) => ({ ...column, title: column.title.toUpperCase() }));
}
