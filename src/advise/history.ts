import { listNames } from "../input/spelling.js";
import { type Row, readTable, type Table } from "../input/table.js";
import { parseTime } from "../input/time.js";
import { InputError } from "../model/errors.js";
import { groupBy } from "../model/statistics.js";
import { plural, printable } from "../model/text.js";
import { MIB } from "../model/units.js";
import type { PriceList } from "./prices.js";
import { type History, jobKeyOf, type Run } from "./runs.js";

export const RUN_COLUMNS: readonly string[] = ["instance_type", "instance_count", "elapsed_s", "completed"];
export const MIN_COMPLETED_RUNS: number = 6;
export const MAX_HISTORY_BYTES: number = 32 * MIB;
export const MAX_RUN_SECONDS: number = 1e9;
const MAX_JOB_COLUMNS = 64;
const MAX_SETUPS = 2000;
const MAX_TRIED_TYPES = 300;
/** What `record` puts before a value such as -O3, so that a spreadsheet does not run it. */
const FORMULA_GUARD = /^'(?=[=+@-])/;
const DATE =
  /^(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?[ -][a-z]{3,}[ -]\d{4}|[a-z]{3,} \d\d?,? \d{4})(?:$|[ T,])/i;

/** Large amounts keep three digits, so that inputs of almost equal size make one job. */
export function amountText(amount: number): string {
  return String(Math.abs(amount) >= 1e6 ? Number(amount.toPrecision(3)) : amount);
}

/** Names match whatever their letter case, and however their accents are stored. */
export function nameText(name: string): string {
  return name.normalize("NFKC").toLowerCase();
}

function valuesIn(table: Table, column: string): string[] {
  if (!table.holdsNumbers(column)) {
    return table.rows.map((row) => nameText(row.optionalText(column)?.replace(FORMULA_GUARD, "") ?? ""));
  }
  return table.rows.map((row) => (row.optionalText(column) === undefined ? "" : amountText(row.number(column))));
}

function looksLikeAmounts(values: readonly string[]): boolean {
  const amounts = values.filter((value) => /^\d+(?:[.,]\d+)?\s?[a-z]{0,3}$/.test(value));
  return new Set(amounts).size > 2 && amounts.length > values.length / 2;
}

export function holdsDates(table: Table, column: string): boolean {
  const texts = table.rows.flatMap((row) => row.optionalText(column) ?? []);
  return texts.length > 0 && texts.every((text) => DATE.test(text));
}

/** Why a column cannot describe a job before it runs, if there is a reason. */
function flawOf(table: Table, column: string, values: string[], completed: boolean[]): string | null {
  const isPlaceholder = (value: string): boolean => value === "" || Number(value) < 0;
  const ofFailed = values.filter((_, at) => !completed[at]);
  const chanceOfCoincidence = (values.filter(isPlaceholder).length / values.length) ** ofFailed.length;
  if (ofFailed.length >= 3 && ofFailed.every(isPlaceholder) && chanceOfCoincidence < 0.001) {
    return "it is blank or negative for every failed run, so it gives away the outcome";
  }
  const isLabel = !table.holdsNumbers(column) || /(?:^|[\s_-]|run|job)(?:id|no|number|index)$|^run$/i.test(column);
  const texts = table.rows.map((row) => row.optionalText(column));
  if (isLabel && texts.length >= 20 && new Set(texts).size >= 0.95 * texts.length) {
    return "it differs on every row, so it names runs and not jobs";
  }
  return null;
}

/** When each run took place, or null unless every row has a date that can be read in only one way. */
function timesIn(table: Table, column: string | undefined, warnings: string[]): number[] | null {
  if (column === undefined) return null;
  try {
    return table.rows.map((row) => row.parsed(column, (text) => parseTime(text, 0)));
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    warnings.push(`${error.message} Until then the runs are taken in the order of the file.`);
    return null;
  }
}

function secondsIn(row: Row, completed: boolean): number {
  if (!completed) return row.optionalNumber("elapsed_s") ?? 0;
  const seconds = row.number("elapsed_s", { max: MAX_RUN_SECONDS });
  if (seconds > 0) return seconds;
  throw row.error("a completed run must take some time. Correct it, or mark the run as not completed.", "elapsed_s");
}

function checkSize(runs: Run[], table: Table, unpricedNote: string | null): void {
  const completedCount = runs.filter(({ completed }) => completed).length;
  if (completedCount < MIN_COMPLETED_RUNS) {
    throw new InputError(
      `${table.sourceName} is too small a history to learn from: it has ${plural(completedCount, "completed run")} on ` +
        `priced instances, and at least ${MIN_COMPLETED_RUNS} are needed. ${unpricedNote ?? "Record more runs."}`,
    );
  }
  const byType = groupBy(runs, ({ type }) => type);
  const setupCount = [...byType.values()].flatMap((own) => [...new Set(own.map(({ count }) => count))]).length;
  if (byType.size > MAX_TRIED_TYPES || setupCount > MAX_SETUPS) {
    throw new InputError(
      `${table.sourceName} is past the limit of ${MAX_TRIED_TYPES} instance types, or of ${MAX_SETUPS} pairs of ` +
        "type and count. Remove the runs on those that you no longer use.",
    );
  }
}

function historyIn(table: Table, prices: PriceList): History {
  const warnings: string[] = [];
  const completed = table.rows.map((row) => row.boolean("completed"));
  const others = table.columns.filter((column) => !RUN_COLUMNS.includes(column));
  if (others.length > MAX_JOB_COLUMNS) {
    throw new InputError(`${table.sourceName} is past the limit of ${MAX_JOB_COLUMNS} job columns. Remove some.`);
  }
  const dateColumns = others.filter((column) => holdsDates(table, column));
  const described = new Map<string, string[]>();
  for (const column of others.filter((other) => !dateColumns.includes(other))) {
    const values = valuesIn(table, column);
    const flaw = flawOf(table, column, values, completed);
    if (flaw) warnings.push(`The column ${printable(column)} is ignored: ${flaw}.`);
    else described.set(column, values);
    if (!flaw && !table.holdsNumbers(column) && looksLikeAmounts(values)) {
      warnings.push(
        `The column ${printable(column)} is read as names, since not every cell is a bare number. Remove any units.`,
      );
    }
  }

  const times = timesIn(table, dateColumns[0], warnings);
  const order = [...table.rows.keys()].sort((a, b) => (times ? times[a]! - times[b]! : 0));
  const jobs = new Map<string, Run["job"]>();
  const unpriced: string[] = [];
  const runs: Run[] = [];
  for (const at of order) {
    const row = table.rows[at]!;
    const count = row.number("instance_count", { min: 1, max: 1e6, integer: true });
    const seconds = secondsIn(row, completed[at]!);
    const type = prices.types.get(row.text("instance_type").toLowerCase());
    const job = new Map([...described].map(([column, values]) => [column, values[at]!]));
    const jobKey = jobKeyOf(job);
    if (!jobs.has(jobKey)) jobs.set(jobKey, job);
    if (type) runs.push({ job: jobs.get(jobKey)!, jobKey, type, count, seconds, completed: completed[at]! });
    else unpriced.push(row.text("instance_type"));
  }

  const unpricedNote =
    unpriced.length === 0
      ? null
      : `${prices.sourceName} has no price for ${listNames([...new Set(unpriced)])}, which leaves out ` +
        `${plural(unpriced.length, "run")}. Add a row with a price for each.`;
  checkSize(runs, table, unpricedNote);
  return {
    columns: [...described.keys()],
    ignoredColumns: others.filter((column) => !described.has(column)),
    runs,
    newestMs: times ? times[order.at(-1)!]! : null,
    warnings: unpricedNote ? [...warnings, unpricedNote] : warnings,
  };
}

export function readHistory(path: string, prices: PriceList): History {
  return historyIn(readTable(path, { required: RUN_COLUMNS, maxBytes: MAX_HISTORY_BYTES }), prices);
}
