import { mean } from "../model/statistics.js";
import { type CandidateSetup, candidatesFor } from "./candidates.js";
import { bestTrial, meanRegrets, type Prospects, regretsOf } from "./decision.js";
import { sigmoid } from "./learn/algebra.js";
import { aimsAtSpeed, type DeadlineAndBudget, type Option, optionOf, ranked, type Timing } from "./options.js";
import { FailureModel } from "./predict/failure.js";
import type { Forecast, Predictor } from "./predict/predictor.js";
import { costUsd, type InstanceType, type JobDescription, jobKeyOf, type RecordedRun, setupKey } from "./runs.js";

const CURVE_PAIRS = 500;
const MAX_TRIALS = 120;

export interface AdviceRequest extends DeadlineAndBudget {
  /** The jobs that the user may mean. */
  jobs: readonly JobDescription[];
  /** Lets setups that nobody has run rank among the rest, and be suggested as trials. */
  explores?: boolean;
  /** False leaves out the types that nobody has run. */
  augments?: boolean;
}

export interface SuggestedTrial extends Option {
  reason: string;
}

export interface RankedOptions {
  /** Best first. */
  options: Option[];
  forecasts: Forecast[];
  nextTrial(): SuggestedTrial;
}

/** A quantile of the forecasts' mixture. Each is taken as the logistic distribution with its median and interval. */
function mixedSeconds(forecasts: readonly Forecast[], at: number, fraction: number): number {
  const logOdds = Math.log(fraction / (1 - fraction)) / Math.log(9);
  const own = forecasts.map(({ logSeconds, halfWidths }) => logSeconds[at]! + logOdds * halfWidths[at]!);
  let [low, high] = [Math.min(...own), Math.max(...own)];
  while (high - low > 1e-4) {
    const middle = (low + high) / 2;
    const below = forecasts.map(({ logSeconds, halfWidths }) =>
      sigmoid((Math.log(9) * (middle - logSeconds[at]!)) / halfWidths[at]!),
    );
    if (mean(below) < fraction) low = middle;
    else high = middle;
  }
  return Math.exp(low);
}

function timingOf(forecasts: readonly Forecast[], at: number): Timing {
  return {
    seconds: mixedSeconds(forecasts, at, 0.5),
    secondsLow: mixedSeconds(forecasts, at, 0.1),
    secondsHigh: mixedSeconds(forecasts, at, 0.9),
  };
}

/** Ranks options for a job. `runs` may go beyond what the predictor was trained on: a job's own runs count at once. */
export class Advisor {
  private readonly failures: FailureModel;

  constructor(
    private readonly predictor: Predictor,
    private readonly runs: readonly RecordedRun[],
  ) {
    this.failures = new FailureModel(runs);
  }

  candidates(types: readonly InstanceType[]): CandidateSetup[] {
    return candidatesFor(this.runs, types, this.predictor.population.space);
  }

  rank(request: AdviceRequest, candidates: readonly CandidateSetup[]): RankedOptions {
    const { jobs, explores = false } = request;
    const ownRuns = jobs.map(jobKeyOf).map((key) => this.runs.filter(({ jobKey }) => jobKey === key));
    const forecasts = jobs.map((job, at) => this.predictor.forecast(job, ownRuns[at]!, candidates));
    const risks = candidates.map((candidate) => mean(jobs.map((job) => this.failures.riskOf(job, candidate))));
    const options = candidates.map((candidate, at) =>
      optionOf(candidate, timingOf(forecasts, at), risks[at]!, request),
    );

    const allowed = [...options.keys()].filter((at) => explores || options[at]!.basis === "history");
    const fitting = allowed.filter((at) => options[at]!.withinLimits);
    const prospects: Prospects = {
      curves: forecasts.flatMap((forecast) => forecast.drawCurves(Math.ceil(CURVE_PAIRS / forecasts.length))),
      rates: candidates.map((candidate) => (aimsAtSpeed(request) ? 1 : costUsd(candidate, 1))),
      risks,
      eligible: fitting.length > 0 ? fitting : allowed,
    };
    const regrets = regretsOf(prospects);
    const order = ranked(options, meanRegrets(regrets), request, explores);

    const nextTrial = (): SuggestedTrial => {
      const done = new Set(ownRuns.flat().map(setupKey));
      const open = order.filter((at) => allowed.includes(at) && !done.has(setupKey(candidates[at]!)));
      if (open.length === 0) {
        return {
          ...options[order[0]!]!,
          reason: "The job has run on every tried setup, so a repeat of the best tells most.",
        };
      }
      if (forecasts.every(({ ownSetupCount }) => ownSetupCount === 0)) {
        return {
          ...options[open[0]!]!,
          reason: "A first run shows how long the job is, and this is the likeliest good choice.",
        };
      }
      const { option, gain } = bestTrial(prospects, regrets, open.slice(0, MAX_TRIALS));
      const saving = gain < 0.005 ? "under 1%, so it is hardly needed" : `about ${Math.round(gain * 100)}%`;
      return { ...options[option]!, reason: `Knowing its time should improve the choice by ${saving}.` };
    };
    return { options: order.map((at) => options[at]!), forecasts, nextTrial };
  }
}
