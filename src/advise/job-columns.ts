// Which of a history's further columns describe a job before it runs. The rest would split one job into many.
import type { Table } from "../input/table.js";
import { groupBy } from "../model/statistics.js";
import { costUsd, type Setup, setupKey } from "./runs.js";

/** A row of the history, whose setup is null if its type has no price. */
export interface RunFacts {
  setup: Setup | null;
  seconds: number;
  completed: boolean;
}

type Values = readonly string[];

const SETUP_AMOUNTS: ReadonlyArray<(setup: Setup) => number> = [
  ({ count }) => count,
  ({ type }) => type.vcpus,
  ({ type }) => type.memoryGib,
  ({ type }) => type.gpuCount,
  ({ type }) => type.usdPerHour,
  ({ type, count }) => count * type.vcpus,
  ({ type, count }) => count * type.memoryGib,
  ({ type, count }) => count * type.gpuCount,
  ({ type, count }) => count * type.usdPerHour,
];
const RESOURCE_NAME = /mem|ram|cpu|core|slot|gpu|node|worker|executor|price|usd|family|provider|instance|machine|vm/i;
/**
 * A column is taken to describe the setup once different jobs have had the same value on the same setup this many
 * times.
 */
const ENOUGH_AGREEMENTS = 3;

function givesAwayFailure(values: Values, runs: readonly RunFacts[]): boolean {
  const isPlaceholder = (value: string): boolean => value === "" || Number(value) < 0;
  const ofFailed = values.filter((_, at) => !runs[at]!.completed);
  const chanceOfCoincidence = (values.filter(isPlaceholder).length / values.length) ** ofFailed.length;
  return ofFailed.length >= 3 && ofFailed.every(isPlaceholder) && chanceOfCoincidence < 0.001;
}

function namesRuns(table: Table, column: string): boolean {
  const isLabel = !table.holdsNumbers(column) || /(?:^|[\s_-]|run|job)(?:id|no|number|index)$|^run$/i.test(column);
  const texts = table.rows.map((row) => row.optionalText(column));
  return isLabel && texts.length >= 20 && new Set(texts).size >= 0.95 * texts.length;
}

/** Whether a column is an amount in some other unit, allowing for rounding, on at least nine rows in ten. */
function isMultipleOf(values: Values, amounts: ReadonlyArray<number | null>): boolean {
  const ratios = values.flatMap((value, at) => (amounts[at] ? [Number(value) / amounts[at]] : []));
  const usual = ratios.toSorted((a, b) => a - b)[ratios.length >> 1]!;
  return usual > 0 && ratios.filter((ratio) => Math.abs(ratio / usual - 1) < 0.01).length >= 0.9 * ratios.length;
}

function followsFromTime(column: string, values: Values, runs: readonly RunFacts[]): boolean {
  if (new Set(values).size < 4 || !/time|cost|price|usd|sec|min|hour|elapsed|duration|_m?s$/i.test(column))
    return false;
  const times = runs.map(({ seconds, completed }) => (completed ? seconds : null));
  const costs = runs.map(({ setup }, at) => setup && costUsd(setup, times[at] ?? 0));
  return isMultipleOf(values, times) || isMultipleOf(values, costs);
}

/** The rows of each setup, if the column varies and yet has one value on each setup. */
function rowsBySetupIfFixed(values: Values, runs: readonly RunFacts[]): number[][] | null {
  const priced = [...runs.keys()].filter((at) => runs[at]!.setup);
  const groups = [...groupBy(priced, (at) => setupKey(runs[at]!.setup!)).values()];
  const isFixed = groups.every((rows) => rows.every((at) => values[at] === values[rows[0]!]));
  return isFixed && new Set(priced.map((at) => values[at])).size > 1 ? groups : null;
}

/**
 * Finds the columns that describe the setup. One value on each setup is not proof enough, since a true job column looks
 * like that when no two jobs shared a setup.
 */
function setupColumnsOf(columns: ReadonlyMap<string, Values>, runs: readonly RunFacts[]): string[] {
  const fixed = new Map([...columns].map(([column, values]) => [column, rowsBySetupIfFixed(values, runs)]));
  const others = [...columns].filter(([column]) => !fixed.get(column)).map(([, values]) => values);
  const jobOf = (at: number): string => JSON.stringify(others.map((values) => values[at]));
  return [...columns.keys()].filter((column) => {
    const [groups, values] = [fixed.get(column), columns.get(column)!];
    if (!groups) return false;
    const agreements = groups.reduce((total, rows) => total + new Set(rows.map(jobOf)).size - 1, 0);
    const isAmount = SETUP_AMOUNTS.some((amountOf) =>
      isMultipleOf(
        values,
        runs.map(({ setup }) => setup && amountOf(setup)),
      ),
    );
    const isPartOfType = groups.every(([at]) => runs[at!]!.setup!.type.name.toLowerCase().includes(values[at!]!));
    return agreements >= ENOUGH_AGREEMENTS || (RESOURCE_NAME.test(column) && (isAmount || isPartOfType));
  });
}

/** For each column that cannot describe a job, the reason. */
export function flawsOf(
  table: Table,
  columns: ReadonlyMap<string, Values>,
  runs: readonly RunFacts[],
): Map<string, string> {
  const flaws = new Map<string, string>();
  for (const [column, values] of columns) {
    if (givesAwayFailure(values, runs)) {
      flaws.set(column, "it is blank or negative for every failed run, so it gives away the outcome");
    } else if (namesRuns(table, column)) {
      flaws.set(column, "it differs on every row, so it names runs and not jobs");
    } else if (followsFromTime(column, values, runs)) {
      flaws.set(column, "it follows from the run time, so it is not known beforehand");
    }
  }
  const rest = new Map([...columns].filter(([column]) => !flaws.has(column)));
  for (const column of setupColumnsOf(rest, runs)) {
    flaws.set(column, "it follows from the instance type and count, so it describes the setup and not the job");
  }
  return flaws;
}
