import { median } from "../../model/statistics.js";
import { HOUR_SECONDS, MINUTE_SECONDS } from "../../model/units.js";
import { figure, formatReport, type Section, table } from "../../report/html.js";
import { type Reference, type ScatterPoint, scatterPlot } from "../../report/plot.js";
import type { Column } from "../../report/table.js";
import type { Advice } from "../advice.js";
import type { Score } from "../learn/tuning.js";
import type { DeadlineAndBudget, Option } from "../options.js";
import { columnsFor, HERE, linesOf, nameOf, summaryOf } from "./advice-text.js";

const MAX_UNTRIED_POINTS = 40;
const LIKELY_TO_FAIL = 0.5;
/** Keeps a deadline or the lab clear of the axis. */
const MARGIN = 0.9;
const TIME_UNITS = [
  { name: "hours", seconds: HOUR_SECONDS },
  { name: "minutes", seconds: MINUTE_SECONDS },
];

/** The options that no other beats on both time and cost, fastest first. */
function frontierOf(options: readonly Option[]): Option[] {
  const frontier: Option[] = [];
  for (const option of options.toSorted((a, b) => a.seconds - b.seconds || a.costUsd - b.costUsd)) {
    if (option.costUsd < (frontier.at(-1)?.costUsd ?? Infinity)) frontier.push(option);
  }
  return frontier;
}

export function costAgainstTime(
  { options, best, here }: Advice,
  { deadlineSeconds, budgetUsd }: DeadlineAndBudget,
): string {
  const usualSeconds = options.length > 0 ? median(options.map(({ seconds }) => seconds)) : 0;
  const unit = TIME_UNITS.find(({ seconds }) => usualSeconds >= 2 * seconds) ?? { name: "seconds", seconds: 1 };
  const pointOf = (option: Option): ScatterPoint => ({ x: option.seconds / unit.seconds, y: option.costUsd });
  const labelled = (option: Option): ScatterPoint => ({ ...pointOf(option), label: nameOf(option) });
  const withIntervals = (option: Option): ScatterPoint => ({
    ...labelled(option),
    xLow: option.secondsLow / unit.seconds,
    xHigh: option.secondsHigh / unit.seconds,
    low: option.costUsdLow,
    high: option.costUsdHigh,
  });

  const tried = options.filter(({ basis }) => basis === "history");
  const sound = tried.filter(({ failureRisk }) => failureRisk < LIKELY_TO_FAIL);
  const frontier = frontierOf(sound);
  const untried = options.filter((option) => option.basis !== "history" && option !== best);
  const untriedNote =
    untried.length > MAX_UNTRIED_POINTS ? ` (the best ${MAX_UNTRIED_POINTS} of ${untried.length})` : "";
  const series = [
    {
      name: "Frontier",
      points: frontier.map((option) => (option === best ? pointOf(option) : labelled(option))),
      joined: true,
    },
    {
      name: "Other tried",
      points: sound.filter((option) => !frontier.includes(option) && option !== best).map(pointOf),
    },
    {
      name: `Never run${untriedNote}`,
      points: untried.slice(0, MAX_UNTRIED_POINTS).map(tried.length > 0 ? pointOf : labelled),
    },
    { name: "Likely to fail", points: tried.filter((option) => !sound.includes(option)).map(pointOf) },
    // A label beside a point gives way to others where they crowd, so the legend names the best too.
    { name: `Best: ${best && nameOf(best)}, with 80% intervals`, points: best ? [withIntervals(best)] : [] },
  ];
  const references: Reference[] = [];
  if (here?.finishSeconds) references.push({ x: here.finishSeconds / unit.seconds, label: HERE });
  if (deadlineSeconds) references.push({ x: deadlineSeconds / unit.seconds, label: "deadline" });
  if (budgetUsd) references.push({ y: budgetUsd, label: "budget" });
  const times = [
    ...series.flatMap(({ points }) => points.map(({ x, xLow }) => xLow ?? x)),
    ...references.flatMap(({ x }) => x ?? []),
  ];
  return scatterPlot({
    title: "Predicted cost against time",
    x: { title: `Time (${unit.name})`, log: true, min: times.length > 0 ? MARGIN * Math.min(...times) : undefined },
    y: { title: "Cost (USD)", log: options.every(({ costUsd }) => costUsd > 0) },
    series: series.filter(({ points }) => points.length > 0),
    references,
  });
}

function modelSection({ stageOne, stageTwo }: NonNullable<Advice["models"]>): Section {
  const columnsOf = (title: string): Column<Score>[] => [
    { title: "Algorithm", value: (score) => score.algorithm },
    { title: "Setting", value: (score) => score.setting },
    { title, value: (score) => score.error.toFixed(3) },
  ];
  const bestFirst = (scores: Score[]): Score[] => scores.toSorted((a, b) => a.error - b.error);
  return {
    title: "What each stage compared",
    blocks: [
      table(
        columnsOf("Error in log time, on held-out jobs"),
        bestFirst(stageOne.candidates),
        "Stage one: a job's amount of work, from its description.",
      ),
      table(
        columnsOf("Excess log cost plus half the error, on held-out jobs"),
        bestFirst(stageTwo.candidates),
        "Stage two: its time on each setup, for a job with as many runs known as this one.",
      ),
    ],
  };
}

export function adviceReport(advice: Advice, limits: DeadlineAndBudget, subject: string, top: number): string {
  const lines = linesOf(advice, top);
  const caption = "Nothing that has been tried beats the frontier on both time and cost.";
  const shownCount = lines.length - Number(advice.here !== null);
  const leftOut =
    shownCount < advice.options.length
      ? `${shownCount} of ${advice.options.length} options. See --top or --csv for the rest.`
      : undefined;
  return formatReport({
    title: `Where to run ${subject || "the job"}`,
    notes: advice.warnings,
    settings: summaryOf(advice, limits),
    sections: [
      {
        title: "Options",
        blocks: [table(columnsFor(lines, limits), lines, leftOut), figure(costAgainstTime(advice, limits), caption)],
      },
      ...(advice.models ? [modelSection(advice.models)] : []),
    ],
  });
}
