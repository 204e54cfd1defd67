import { plural, printable } from "../model/text.js";
import { DAY_SECONDS } from "../model/units.js";
import { type AdviceRequest, Advisor, type SuggestedTrial } from "./advisor.js";
import type { Here } from "./here.js";
import type { TunedChoice } from "./learn/tuning.js";
import type { ModelStatus } from "./model-file.js";
import type { Option } from "./options.js";
import type { Forecast, Predictor } from "./predict/predictor.js";
import { distinctSetups, type InstanceType, type RunHistory } from "./runs.js";

const THIN_RUNS = 30;
const FEW_JOBS = 5;
const STALE_DAYS = 180;

export interface Advice {
  options: Option[];
  /** The first option, unless none is within the limits. */
  best: Option | null;
  /** Null only when there are no options. */
  nextTrial: SuggestedTrial | null;
  /** Stage one's own figures are for the amount of work, and `needs` has those for every need. */
  models: { stageOne: TunedChoice & { needs: Record<string, TunedChoice> }; stageTwo: TunedChoice } | null;
  storedModel: ModelStatus | null;
  here: Here | null;
  warnings: string[];
}

function historyWarnings({ runs, newestMs }: RunHistory, nowMs: number): string[] {
  const completed = runs.filter((run) => run.completed);
  const ageDays = newestMs === null ? 0 : Math.floor((nowMs - newestMs) / 1000 / DAY_SECONDS);
  return [
    completed.length < THIN_RUNS &&
      `The history is thin: only ${plural(completed.length, "completed run")}. Record more.`,
    distinctSetups(completed).length === 1 &&
      "The history is thin: all its runs used one setup, so the scaling is assumed.",
    ageDays > STALE_DAYS && `The history may be stale: its newest run is ${ageDays} days old. Record a fresh one.`,
  ].filter((warning) => warning !== false);
}

function jobWarnings({ newColumn, ownSetupCount, change }: Forecast, jobCount: number): string[] {
  const isUnknown = ownSetupCount === 0;
  return [
    isUnknown &&
      newColumn !== null &&
      `The data on this job is thin: no completed run has its ${printable(newColumn)}. Make the next trial and record it.`,
    isUnknown &&
      jobCount < FEW_JOBS &&
      `The history is thin: this job is new, and it has only ${plural(jobCount, "other job")}.`,
    change !== null &&
      `This job's run times have drifted by a factor of ${change.toFixed(2)}, so its older runs are stale and count for less.`,
  ].filter((warning) => warning !== false);
}

export function limitWarnings(options: readonly Option[]): string[] {
  return options[0]?.withinLimits !== false
    ? []
    : ["No instance is expected to meet the deadline or budget. The nearest come first."];
}

export function advise(
  predictor: Predictor,
  history: RunHistory,
  types: readonly InstanceType[],
  request: AdviceRequest,
  nowMs: number,
): Advice {
  const advisor = new Advisor(predictor, history.runs);
  const candidates = advisor
    .candidates(types)
    .filter(({ basis }) => request.augments !== false || basis !== "augmented");
  const { options, forecasts, nextTrial } = advisor.rank(request, candidates);
  const { stageOne, stageTwo } = forecasts[0]!.recipe;
  const jobCount = predictor.population.records.length;
  return {
    options,
    best: options[0]!.withinLimits ? options[0]! : null,
    nextTrial: nextTrial(),
    models: { stageOne: { ...stageOne.work!, needs: stageOne }, stageTwo },
    storedModel: null,
    here: null,
    warnings: [
      ...historyWarnings(history, nowMs),
      ...new Set(forecasts.flatMap((forecast) => jobWarnings(forecast, jobCount))),
      ...limitWarnings(options),
    ],
  };
}
