import { clamp } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { formatDuration, formatPercent } from "../../model/units.js";
import { type Column, type Field, formatFields, formatTable } from "../../report/table.js";
import type { Advice } from "../advice.js";
import type { Basis } from "../candidates.js";
import type { Here } from "../here.js";
import type { TunedChoice } from "../learn/tuning.js";
import type { ModelStatus } from "../model-file.js";
import { aimsAtSpeed, type DeadlineAndBudget, type Option, type Timing } from "../options.js";

export const HERE: string = "here, after the queue";
const UNTRIED_SHOWN = 3;
const BASES: Record<Basis, string> = { history: "past runs", "new-count": "untried count", augmented: "augmented" };
const CSV_FIELDS: ReadonlyArray<keyof Option> = [
  "instanceType",
  "instanceCount",
  "provider",
  "seconds",
  "secondsLow",
  "secondsHigh",
  "costUsd",
  "costUsdLow",
  "costUsdHigh",
  "failureRisk",
  "basis",
  "withinLimits",
];

export const OPTION_CSV_COLUMNS: Column<Option>[] = CSV_FIELDS.map((field) => ({
  title: field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
  value: (option) => option[field],
}));

export interface OptionRow {
  name: string;
  provider: string | null;
  time: string;
  interval: string;
  costUsd: number;
  failureRisk: number;
  basis: string;
  withinLimits: boolean | null;
}

export function formatUsd(usd: number): string {
  const decimals = usd === 0 || usd >= 1 ? 2 : clamp(1 - Math.floor(Math.log10(usd)), 3, 6);
  return `$${usd.toFixed(decimals)}`;
}

export function nameOf({ instanceType, instanceCount }: Option): string {
  return `${instanceCount} × ${instanceType}`;
}

function intervalOf({ secondsLow, secondsHigh }: Timing, waitSeconds: number): string {
  return `${formatDuration(waitSeconds + secondsLow)} to ${formatDuration(waitSeconds + secondsHigh)}`;
}

function lineOf(option: Option): OptionRow {
  const [time, interval] = [formatDuration(option.seconds), intervalOf(option, 0)];
  return { ...option, name: nameOf(option), time, interval, basis: BASES[option.basis] };
}

function lineOfHere(here: Here): OptionRow {
  return {
    ...here,
    name: HERE,
    provider: null,
    time: here.finishSeconds === null ? `? + ${formatDuration(here.seconds)}` : formatDuration(here.finishSeconds),
    interval: here.waitSeconds === null ? `? + ${intervalOf(here, 0)}` : intervalOf(here, here.waitSeconds),
    costUsd: 0,
    basis: `${plural(here.runCount, "run")} here`,
  };
}

/** The first options, and then a few untried ones that look cheaper, since those rank last unless exploring. */
export function linesOf({ here, options }: Advice, top: number): OptionRow[] {
  const [first] = options;
  const promising = options
    .slice(top)
    .filter((option) => option.basis !== "history" && option.withinLimits && option.costUsd < first!.costUsd);
  const shown = [...options.slice(0, top), ...promising.slice(0, UNTRIED_SHOWN)];
  return [...(here ? [lineOfHere(here)] : []), ...shown.map(lineOf)];
}

export function columnsFor(
  lines: readonly OptionRow[],
  { deadlineSeconds, budgetUsd }: DeadlineAndBudget,
): Column<OptionRow>[] {
  const columns: Array<Column<OptionRow> | false> = [
    { title: "OPTION", value: (line) => line.name, maxWidth: 40, align: "left" },
    new Set(lines.flatMap((line) => line.provider ?? [])).size > 1 && {
      title: "PROVIDER",
      value: (line) => line.provider,
      maxWidth: 20,
    },
    { title: "TIME", value: (line) => line.time, align: "right" },
    { title: "80% INTERVAL", value: (line) => line.interval, align: "right" },
    { title: "COST", value: (line) => formatUsd(line.costUsd), align: "right" },
    { title: "RISK", value: (line) => (line.failureRisk < 0.005 ? "<1%" : formatPercent(line.failureRisk)) },
    (deadlineSeconds ?? budgetUsd) !== undefined && { title: "FITS", value: (line) => line.withinLimits ?? "?" },
    { title: "BASIS", value: (line) => line.basis, align: "left" },
  ];
  return columns.filter((column) => column !== false);
}

export function describeModel(status: ModelStatus): string {
  const { version, trainedRuns, newerRuns, outcome, cause, championError, challengerError } = status;
  const model = `Version ${version}, trained on ${plural(trainedRuns, "run")}`;
  if (outcome === "trained") return `${model} just now.`;
  if (outcome === "current") return `${model}, with ${newerRuns} recorded since. No retraining is due.`;
  const why = cause === "drift" ? "The errors drifted" : "New runs arrived";
  const [before, after] = [championError!, challengerError!].map((error) => formatPercent(Math.expm1(error), 1));
  return outcome === "promoted"
    ? `${model}. ${why}, and retraining cut the error on the newest from ${before} to ${after}.`
    : `${model}, stays. ${why}, but a retrained model did no better on the newest (error ${after} against ${before}).`;
}

function describeHere({ waitSeconds, reason, seconds }: Here): string {
  const run = `run for about ${formatDuration(seconds)}`;
  if (waitSeconds === 0) return `It would start now, and ${run}.`;
  const wait = waitSeconds === null ? "for a time that cannot be told" : `about ${formatDuration(waitSeconds)}`;
  return `It would wait ${wait}, and ${run}.${reason ? ` The wait: ${reason}` : ""}`;
}

function aimOf(limits: DeadlineAndBudget): string {
  const bounds = [
    limits.deadlineSeconds && formatDuration(limits.deadlineSeconds),
    limits.budgetUsd && formatUsd(limits.budgetUsd),
  ];
  const within = bounds.filter((bound) => bound).join(" and ");
  return `${aimsAtSpeed(limits) ? "fastest" : "cheapest"}${within && ` within ${within}`}`;
}

function describeOption(option: Option): string {
  const untried = option.basis === "history" ? "" : " (never run)";
  return `${nameOf(option)}${untried}, about ${formatDuration(option.seconds)} and ${formatUsd(option.costUsd)}`;
}

export function summaryOf(
  { here, options, best, nextTrial, models, storedModel }: Advice,
  limits: DeadlineAndBudget,
): Field[] {
  const chose = ({ algorithm, setting }: TunedChoice): string => `${algorithm} (${setting})`;
  const verdict = best
    ? `${describeOption(best)}: likely the ${aimOf(limits)}, allowing for uncertainty and failure.`
    : "None is within the limits.";
  return [
    ["Here", here ? describeHere(here) : undefined],
    [here ? "Best cloud" : "Best", options.length > 0 ? verdict : undefined],
    ["Next trial", nextTrial ? `${describeOption(nextTrial)}. ${nextTrial.reason}` : undefined],
    ["Stage one", models ? chose(models.stageOne) : undefined],
    ["Stage two", models ? chose(models.stageTwo) : undefined],
    ["Stored model", storedModel ? describeModel(storedModel) : undefined],
  ];
}

export function adviceText(advice: Advice, limits: DeadlineAndBudget, top: number): string {
  const lines = linesOf(advice, top);
  const hidden = advice.options.length - lines.length + Number(advice.here !== null);
  const more = hidden > 0 ? `\n… and ${hidden} more: see --top, --csv or --json.` : "";
  return `${formatTable(columnsFor(lines, limits), lines)}${more}\n\n${formatFields(summaryOf(advice, limits))}`;
}
