import { InputError } from "../model/errors.js";
import { printable, quoted } from "../model/text.js";
import {
  type DecimalMark,
  decimalMarkShownBy,
  isBlank,
  isNumber,
  parseBoolean,
  parseNumber,
  parsePercent,
} from "./cells.js";
import { type Aliases, ColumnNames } from "./columns.js";
import { type CsvRecord, type Records, splitRecords } from "./records.js";
import { closestName, listNames, plainName } from "./spelling.js";
import { readText, sourceNameOf } from "./text.js";

/** A column's name, in any letter case or spacing, or its index in `columns`. */
export type ColumnKey = string | number;

export interface TableOptions {
  required?: readonly string[];
  optional?: readonly string[];
  aliases?: Aliases;
  /** Given by a command that takes `--column`. */
  names?: ColumnNames;
  /** For a published layout that has no header: the columns' names, if the first row is data in that layout. */
  headerAbove?(firstRow: readonly string[]): string[] | undefined;
  maxBytes?: number;
}

export interface NumberRange {
  min?: number;
  max?: number;
  integer?: boolean;
}

/** Each reader throws an InputError with the line and column. The optional ones give undefined for a blank or NA. */
export class Row {
  constructor(
    private readonly table: Table,
    readonly line: number,
    readonly cells: readonly string[],
  ) {}

  error(message: string, column?: ColumnKey): InputError {
    const name = column === undefined ? undefined : this.table.labelOf(column);
    const place = `${this.table.sourceName}, line ${this.line}${name ? `, column ${printable(name)}` : ""}`;
    return new InputError(`${place}: ${message}`);
  }

  optionalText(column: ColumnKey): string | undefined {
    const text = this.cells[this.table.indexOf(column)];
    return text === undefined || isBlank(text) ? undefined : text;
  }

  /** Unlike the other readers it accepts NA, which can be a name. */
  text(column: ColumnKey): string {
    const text = this.cells[this.table.indexOf(column)];
    if (!text) throw this.error("there is no value. Fill it in or remove the row.", column);
    return text;
  }

  parsed<T>(column: ColumnKey, parse: (text: string) => T): T {
    const text = this.text(column);
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof InputError ? this.error(error.message, column) : error;
    }
  }

  number(column: ColumnKey, { min = -Infinity, max = Infinity, integer = false }: NumberRange = {}): number {
    const value = this.parsed(column, (text) => parseNumber(text, () => this.table.decimalMarkOf(column)));
    if (value < min) throw this.error(`${value} is too low. Give at least ${min}.`, column);
    if (value > max) throw this.error(`${value} is too high. Give at most ${max}.`, column);
    if (integer && !Number.isInteger(value)) throw this.error(`${value} must be a whole number.`, column);
    return value;
  }

  /** A number from 0 to `most`, with or without a percent sign. */
  percent(column: ColumnKey, most: number = 100): number {
    return this.parsed(column, (text) => parsePercent(text, most, () => this.table.decimalMarkOf(column)));
  }

  optionalNumber(column: ColumnKey, range?: NumberRange): number | undefined {
    return this.optionalText(column) === undefined ? undefined : this.number(column, range);
  }

  boolean(column: ColumnKey): boolean {
    return this.parsed(column, parseBoolean);
  }
}

function soleMark(marks: Iterable<DecimalMark | undefined>): DecimalMark | undefined {
  const shown = [...new Set(marks)].filter((mark) => mark !== undefined);
  return shown.length === 1 ? shown[0] : undefined;
}

function expectedBy({ required = [], optional = [] }: TableOptions): string[] {
  return [...required, ...optional];
}

/** Every name by which the header can be told from the lines above it. */
export function headerNamesOf(options: TableOptions): string[] {
  const { aliases, names } = options;
  return expectedBy(options).flatMap((ours) => [ours, ...(aliases?.[ours] ?? []), ...(names?.givenFor(ours) ?? [])]);
}

export class Table {
  /** As the header spells them, except that required and optional columns have the caller's spelling. */
  readonly columns: readonly string[];
  readonly rows: readonly Row[];
  readonly separator: string;
  /** The name of each cell of a written row, as in `columns`, or empty for a cell that is not read. */
  readonly header: readonly string[];
  private readonly labels: readonly string[];
  private readonly indexByName = new Map<string, number>();
  private readonly marksByColumn = new Map<number, DecimalMark | undefined>();

  constructor(
    readonly sourceName: string,
    { separator, header, body }: Records,
    options: TableOptions,
  ) {
    this.header = (options.names ?? new ColumnNames()).rename(header.cells, expectedBy(options), options.aliases);
    // A column with no name is padding, or the row numbers that pandas and R add.
    const named = [...header.cells.keys()].filter((at) => this.header[at] !== "");
    this.separator = separator;
    this.columns = named.map((at) => this.header[at]!);
    this.labels = named.map((at) => header.cells[at]!);
    for (const [at, name] of this.columns.entries()) {
      if (this.indexByName.has(plainName(name))) {
        const first = quoted(this.columns[this.indexOf(name)]!);
        throw new InputError(`${sourceName}, line ${header.line}: two columns are called ${first}. Rename one.`);
      }
      this.indexByName.set(plainName(name), at).set(name, at);
    }
    const cellsOf = ({ cells }: CsvRecord): string[] =>
      named.length === header.cells.length ? cells : named.map((at) => cells[at] ?? "");
    this.rows = body.map((record) => new Row(this, record.line, cellsOf(record)));
  }

  /** Gives -1 for a column that the table lacks. */
  indexOf(column: ColumnKey): number {
    if (typeof column === "number") return column;
    return this.indexByName.get(column) ?? this.indexByName.get(plainName(column)) ?? -1;
  }

  /** What the file itself calls a column. */
  labelOf(column: ColumnKey): string {
    return this.labels[this.indexOf(column)] ?? String(column);
  }

  has(column: string): boolean {
    return this.indexOf(column) >= 0;
  }

  /** Whether the column has values, and all of them are numbers. */
  holdsNumbers(column: ColumnKey): boolean {
    const texts = this.rows.map((row) => row.optionalText(column)).filter((text) => text !== undefined);
    return texts.length > 0 && texts.every(isNumber);
  }

  /** Goes by the column's other cells, then by the other columns of numbers, then by the separator. */
  decimalMarkOf(column: ColumnKey): DecimalMark | undefined {
    if (this.marksByColumn.size === 0) {
      const own = this.columns.map((_, at) =>
        soleMark(this.rows.map((row) => decimalMarkShownBy(row.cells[at] ?? ""))),
      );
      const common = soleMark(own.filter((mark, at) => mark && this.holdsNumbers(at)));
      for (const [at, mark] of own.entries()) this.marksByColumn.set(at, mark ?? common ?? this.usualMark(at));
    }
    return this.marksByColumn.get(this.indexOf(column));
  }

  /** Semicolons hint at a decimal comma, which makes 1.500 doubtful. Elsewhere only 1,500 is. */
  private usualMark(at: number): DecimalMark | undefined {
    return this.separator === ";" || this.rows.some((row) => row.cells[at]?.includes(",")) ? undefined : ".";
  }
}

function checkRequired(table: Table, options: TableOptions, line: number): void {
  const expected = expectedBy(options);
  const missing = (options.required ?? []).filter((name) => !table.has(name));
  if (missing.length === 0) return;
  const others = table.columns.filter((name) => !expected.includes(name));
  const near = closestName(missing[0]!, others);
  const remedy = options.names
    ? `If it has another name, give --column ${missing[0]}=${near ? printable(near) : "NAME"}.`
    : near
      ? `Should ${quoted(near)} be ${missing[0]}?`
      : "Add or rename what is missing.";
  throw new InputError(
    `${table.sourceName}, line ${line}: the header lacks the column${missing.length > 1 ? "s" : ""} ` +
      `${listNames(missing)}. It has: ${listNames(table.columns.map((_, at) => table.labelOf(at)))}. ${remedy}`,
  );
}

/** A row that is too long has had a cell split in two, so its values would be read under the wrong names. */
function checkWidths({ separator, header, body }: Records, sourceName: string): void {
  const width = header.cells.length;
  const long = body.find(({ cells }) => cells.length > width && cells.slice(width).some((cell) => cell !== ""));
  if (!long) return;
  throw new InputError(
    `${sourceName}, line ${long.line}: there are ${long.cells.length} cells, but the header on line ${header.line} ` +
      `has ${width}. Put quotes round any value that holds ${quoted(separator)}.`,
  );
}

/** Reads delimited text as people and spreadsheets save it. */
export function parseTable(text: string, sourceName: string, options: TableOptions = {}): Table {
  const found = splitRecords(text, sourceName, headerNamesOf(options));
  const cells = options.headerAbove?.(found.header.cells);
  const records = cells ? { ...found, header: { ...found.header, cells }, body: [found.header, ...found.body] } : found;
  const table = new Table(sourceName, records, options);
  checkRequired(table, options, records.header.line);
  checkWidths(records, sourceName);
  return table;
}

export function readTable(path: string, options: TableOptions = {}): Table {
  return parseTable(readText(path, options), sourceNameOf(path), options);
}
