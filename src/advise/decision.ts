// Chooses an option when run times are uncertain. In each sample from the forecast, an option's regret is its cost over
// the least that any option costs. Options rank by their mean regret, and a trial run is worth the amount by which it
// is expected to lower that.

import { mostBy, sumOf } from "../model/statistics.js";
import { addScaled, vectorOf } from "./learn/algebra.js";

const OUTCOME_BINS = 6;
const MAX_CONTENDERS = 80;
/** A trial's own cost is set against what it would save over this many later runs. */
const LATER_RUNS = 20;
const TINY = 1e-12;

export interface Prospects {
  /** Samples from the forecast, each with a log time for every option. */
  curves: Float64Array[];
  /** For each option, what one second costs in the quantity being minimised: dollars, or time itself. */
  rates: number[];
  risks: number[];
  /** The options that could be chosen. */
  eligible: number[];
}

/**
 * The regret of each option in each sample. A failed run is paid for, and then repeated at the mean cost of the
 * eligible options.
 */
export function regretsOf({ curves, rates, risks, eligible }: Prospects): Float64Array[] {
  return curves.map((curve) => {
    const regrets = new Float64Array(curve.length);
    for (let option = 0; option < curve.length; option++)
      regrets[option] = Math.exp(curve[option]!) * rates[option]! + TINY;
    let [least, rerun] = [Infinity, 0];
    for (const option of eligible) {
      least = Math.min(least, regrets[option]!);
      rerun += regrets[option]! / eligible.length;
    }
    for (let option = 0; option < curve.length; option++)
      regrets[option] = (regrets[option]! + risks[option]! * rerun) / least;
    return regrets;
  });
}

export function meanRegrets(regrets: readonly Float64Array[]): Float64Array {
  const means = new Float64Array(regrets[0]!.length);
  for (const regret of regrets) addScaled(means, regret, 1 / regrets.length);
  return means;
}

/**
 * Picks a trial by the knowledge gradient. For each trial, the samples are put into bins by the time that it would
 * show, and the best option is chosen anew in each bin. The gain is the relative fall in mean regret. The best trial is
 * the one whose gain most outweighs its own extra cost.
 */
export function bestTrial(
  { curves, risks, eligible }: Prospects,
  regrets: readonly Float64Array[],
  trials: readonly number[],
): { option: number; gain: number } {
  const means = meanRegrets(regrets);
  const contenders = eligible.toSorted((a, b) => means[a]! - means[b]!).slice(0, MAX_CONTENDERS);
  const now = means[contenders[0]!]!;
  const contested = regrets.map((regret) => vectorOf(contenders.length, (at) => regret[contenders[at]!]!));
  const gains = trials.map((option) => {
    const shown = vectorOf(curves.length, (sample) => curves[sample]![option]!);
    const sorted = shown.toSorted();
    const cuts = Array.from(
      { length: OUTCOME_BINS - 1 },
      (_, at) => sorted[Math.floor(((at + 1) * sorted.length) / OUTCOME_BINS)]!,
    );
    const totals = Array.from({ length: OUTCOME_BINS }, () => new Float64Array(contenders.length));
    for (let sample = 0; sample < curves.length; sample++) {
      let bin = 0;
      while (bin < cuts.length && shown[sample]! >= cuts[bin]!) bin++;
      addScaled(totals[bin]!, contested[sample]!, 1 / curves.length);
    }
    const after = sumOf(totals, (bin) => Math.min(...bin));
    // A trial that fails shows no time.
    return { option, gain: (1 - risks[option]!) * Math.max(0, 1 - after / now) };
  });
  return mostBy(gains, ({ option, gain }) => LATER_RUNS * gain - means[option]! / now);
}
