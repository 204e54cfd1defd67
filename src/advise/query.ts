import { isBlank } from "../input/cells.js";
import { closestName, plainName, suggestName } from "../input/spelling.js";
import { InputError } from "../model/errors.js";
import { printable, quoted } from "../model/text.js";
import { amountText, nameText } from "./history.js";
import { thinned } from "./learn/algebra.js";
import { isNumeric, numberIn } from "./predict/features.js";
import { type JobDescription, jobKeyOf, type RunHistory } from "./runs.js";

const MAX_READINGS = 6;

export interface AdviceQuery {
  /** The jobs that the user may mean: one, unless columns were left out. */
  jobs: JobDescription[];
  warnings: string[];
}

/** Splits each KEY=VALUE, and spells its key as the matching column is spelt. */
export function parsePairs(pairs: readonly string[], columns: readonly string[] | null): Map<string, string> {
  const given = new Map<string, string>();
  const startsPair = (part: string): boolean =>
    part.includes("=") && (columns ?? []).some((name) => plainName(name) === plainName(part.split("=")[0]!));
  // A comma separates pairs only before a column's name, since a value may hold one.
  const separate = pairs.flatMap((pair) =>
    pair.replace(/,(?=([^,]*))/g, (comma, next) => (startsPair(next) ? "\0" : comma)).split("\0"),
  );
  for (const pair of separate) {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
    if (key === undefined) throw new InputError(`--job ${quoted(pair)} is not KEY=VALUE. Write it as app=solver.`);
    const column = columns === null ? key.trim() : columns.find((name) => plainName(name) === plainName(key));
    if (column === undefined) {
      const remedy = columns?.length ? suggestName(key, columns) : "Leave --job out, or add the column.";
      throw new InputError(`--job: the history has no column ${quoted(key)} that describes a job. ${remedy}`);
    }
    if (given.has(column)) throw new InputError(`--job gives ${printable(column)} twice. Remove one.`);
    given.set(column, value!.trim());
  }
  return given;
}

function checkedValue(column: string, written: string, known: string[], warnings: string[]): string {
  if (isBlank(written)) return "";
  if (!isNumeric(known)) {
    const value = nameText(written);
    const near = known.includes(value) ? undefined : closestName(value, known);
    if (near) warnings.push(`No run has ${printable(column)} ${quoted(written)}. Did you mean ${quoted(near)}?`);
    return value;
  }
  const amount = numberIn(written);
  if (amount === null) {
    throw new InputError(
      `--job: ${printable(column)} holds numbers, and ${quoted(written)} is not one. Give a number.`,
    );
  }
  const amounts = known
    .filter((value) => value !== "")
    .map(Number)
    .sort((a, b) => a - b);
  const [low, high] = [amounts[0]!, amounts.at(-1)!];
  if (amount < low - Math.abs(low) / 2 || amount > high + Math.abs(high)) {
    warnings.push(
      `${printable(column)} ${amount} is far outside the history's ${low} to ${high}: the times are extrapolated.`,
    );
  }
  return amountText(amount);
}

/** Columns left out are filled in from the jobs of the history that agree most with what was given. */
export function queryOf(pairs: readonly string[], history: RunHistory): AdviceQuery {
  const known = [...new Set(history.runs.map(({ job }) => job))];
  const warnings: string[] = [];
  const given = new Map<string, string>();
  for (const [column, written] of parsePairs(pairs, [...history.columns, ...history.ignoredColumns])) {
    if (!history.columns.includes(column)) continue;
    given.set(column, checkedValue(column, written, [...new Set(known.map((job) => job.get(column)!))], warnings));
  }
  const agreements = known.map((job) => [...given].filter(([column, value]) => job.get(column) === value).length);
  const most = agreements.reduce((best, agreement) => Math.max(best, agreement));
  const readings = new Map<string, JobDescription>();
  for (const donor of known.filter((_, at) => agreements[at] === most)) {
    const job = new Map(history.columns.map((column) => [column, given.get(column) ?? donor.get(column)!]));
    readings.set(jobKeyOf(job), job);
  }
  if (readings.size > 1) {
    const open = history.columns.filter(
      (column) => new Set([...readings.values()].map((job) => job.get(column))).size > 1,
    );
    warnings.push(
      `The intervals span ${readings.size} possible jobs. Give ${printable(open.join(", "))} in --job to narrow them.`,
    );
  }
  return { jobs: [...thinned([...readings.values()], MAX_READINGS)], warnings };
}
