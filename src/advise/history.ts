import { parseBoolean } from "../input/cells.js";
import type { ColumnNames } from "../input/columns.js";
import { listNames } from "../input/spelling.js";
import { type Row, readTable, type Table, type TableOptions } from "../input/table.js";
import { parseTime } from "../input/time.js";
import { InputError } from "../model/errors.js";
import { groupBy } from "../model/statistics.js";
import { plural, printable } from "../model/text.js";
import { MIB } from "../model/units.js";
import { flawsOf, type RunFacts } from "./job-columns.js";
import type { PriceList } from "./prices.js";
import { jobKeyOf, type RecordedRun, type RunHistory } from "./runs.js";

export const RUN_COLUMNS: readonly string[] = ["instance_type", "instance_count", "elapsed_s", "completed"];
/** A time is known by another name only where that name gives its unit. */
export const HISTORY_LAYOUT: TableOptions = {
  required: ["instance_type", "elapsed_s"],
  optional: ["instance_count", "completed"],
  aliases: {
    instance_type: ["machine_type", "vm_type", "node_type"],
    instance_count: ["machine_count", "vm_count", "node_count", "num_nodes", "nodes", "instances", "cluster_size"],
    elapsed_s: ["elapsed_seconds", "runtime_s", "runtime_seconds", "duration_s", "duration_seconds", "seconds"],
    completed: ["success", "succeeded", "status"],
  },
};
export const MIN_COMPLETED_RUNS: number = 6;
export const MAX_HISTORY_BYTES: number = 32 * MIB;
export const MAX_RUN_SECONDS: number = 1e9;
const MAX_JOB_COLUMNS = 64;
const MAX_SETUPS = 2000;
const MAX_TRIED_TYPES = 300;
/** What `record` puts before a value such as -O3, so that a spreadsheet does not run it. */
const FORMULA_GUARD = /^'(?=[=+@-])/;
const SUCCESS = /^(?:completed?|succe(?:ss(?:ful)?|eded)|finished|done|ok|pass(?:ed)?)$/i;
const FAILURE = /^(?:fail(?:ed|ure)?|error|timeout|timed.out|oom|out.of.memory|killed|cancell?ed|aborted)$/i;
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

function checkSize(runs: RecordedRun[], table: Table, unpricedNote: string | null): void {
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

/** A history that does not say how its runs ended is taken to list those that completed. */
function factsIn(row: Row, table: Table, prices: PriceList): RunFacts {
  const parseOutcome = (text: string): boolean => SUCCESS.test(text) || (!FAILURE.test(text) && parseBoolean(text));
  const completed = !table.has("completed") || row.parsed("completed", parseOutcome);
  const count = table.has("instance_count") ? row.number("instance_count", { min: 1, max: 1e6, integer: true }) : 1;
  const type = prices.types.get(row.text("instance_type").toLowerCase());
  return { setup: type ? { type, count } : null, seconds: secondsIn(row, completed), completed };
}

function historyIn(table: Table, prices: PriceList): RunHistory {
  const warnings: string[] = [];
  if (!table.has("instance_count")) {
    warnings.push(
      "Each run is taken to have used one instance. If a column counts them, give --column instance_count=NAME.",
    );
  }
  const facts = table.rows.map((row) => factsIn(row, table, prices));
  const others = table.columns.filter((column) => !RUN_COLUMNS.includes(column));
  if (others.length > MAX_JOB_COLUMNS) {
    throw new InputError(`${table.sourceName} is past the limit of ${MAX_JOB_COLUMNS} job columns. Remove some.`);
  }
  const dateColumns = others.filter((column) => holdsDates(table, column));
  const undated = others.filter((other) => !dateColumns.includes(other));
  const described = new Map(undated.map((column) => [column, valuesIn(table, column)]));
  for (const [column, flaw] of flawsOf(table, described, facts)) {
    warnings.push(`The column ${printable(column)} is ignored: ${flaw}.`);
    described.delete(column);
  }
  for (const [column, values] of described) {
    if (!table.holdsNumbers(column) && looksLikeAmounts(values)) {
      warnings.push(
        `The column ${printable(column)} is read as names, since not every cell is a bare number. Remove any units.`,
      );
    }
  }

  const times = timesIn(table, dateColumns[0], warnings);
  const order = [...table.rows.keys()].sort((a, b) => (times ? times[a]! - times[b]! : 0));
  const jobs = new Map<string, RecordedRun["job"]>();
  const unpriced: string[] = [];
  const runs: RecordedRun[] = [];
  for (const at of order) {
    const { setup, seconds, completed } = facts[at]!;
    const job = new Map([...described].map(([column, values]) => [column, values[at]!]));
    const jobKey = jobKeyOf(job);
    if (!jobs.has(jobKey)) jobs.set(jobKey, job);
    if (setup) runs.push({ job: jobs.get(jobKey)!, jobKey, type: setup.type, count: setup.count, seconds, completed });
    else unpriced.push(table.rows[at]!.text("instance_type"));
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

export function readHistory(path: string, prices: PriceList, names?: ColumnNames): RunHistory {
  return historyIn(readTable(path, { ...HISTORY_LAYOUT, names, maxBytes: MAX_HISTORY_BYTES }), prices);
}
