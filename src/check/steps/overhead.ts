import { mean, sumOf } from "../../model/statistics.js";
import { formatPercent } from "../../model/units.js";
import {
  ALWAYS_TRACED,
  type CheckTrial,
  meterProblem,
  rateAlone,
  runSolo,
  type TrialLoad,
  type TrialOutcome,
  verdictOf,
} from "../trial.js";
import { runTogether } from "./sharing.js";

/** Bare runs come first and last, so that a card which is warming up favours neither. */
export function overhead(load: TrialLoad, seconds: number, mostOverhead?: number): CheckTrial {
  return {
    name: load.name,
    async run(rig): Promise<TrialOutcome> {
      const first = await runSolo(rig, load, seconds, { bare: true });
      const hooked = [await runSolo(rig, load, seconds), await runSolo(rig, load, seconds)];
      const last = await runSolo(rig, load, seconds, { bare: true });
      const bareRate = mean([first.rate, last.rate]);
      const hookedRate = mean(hooked.map(({ rate }) => rate));
      const figures = { overhead: 1 - hookedRate / bareRate, noise: Math.abs(first.rate - last.rate) / bareRate };
      const problem = hooked.map(({ gpu }) => meterProblem(gpu)).find(Boolean) ?? "";
      const target = mostOverhead === undefined ? "" : ` (target: under ${formatPercent(mostOverhead)})`;
      const verdict = mostOverhead === undefined ? "measured" : verdictOf(figures.overhead < mostOverhead);
      return {
        verdict: problem ? "failed" : verdict,
        detail:
          `Overhead ${formatPercent(figures.overhead, 1)}${target}. ` +
          `Two runs with no hook differed by ${formatPercent(figures.noise, 1)}.${problem}`,
        figures: { ...figures, bareRate, hookedRate },
      };
    },
  };
}

/** What a job pays for being traced all the time, as it is while it has a rival, with no rival to blur the figure. */
export function tracingCost(load: TrialLoad, seconds: number): CheckTrial {
  return {
    name: `${load.name}, traced throughout`,
    async run(rig): Promise<TrialOutcome> {
      const bareRate = await rateAlone(rig, load, seconds);
      const { rate, gpu } = await runSolo(rig, load, seconds, { environment: ALWAYS_TRACED });
      return measuredOverhead(bareRate, rate, meterProblem(gpu));
    },
  };
}

/** Two jobs of equal weight, against the same two with no hook, between which the driver takes turns. */
export function contendedOverhead(load: TrialLoad, seconds: number): CheckTrial {
  return {
    name: `two of ${load.name}`,
    async run(rig): Promise<TrialOutcome> {
      const bare = await runTogether(
        rig,
        [
          { load, bare: true },
          { load, bare: true },
        ],
        seconds,
      );
      const hooked = await runTogether(rig, [{ load }, { load }], seconds);
      const [bareRate, hookedRate] = [bare, hooked].map((pair) => sumOf(pair, ({ rate }) => rate));
      return measuredOverhead(bareRate!, hookedRate!, meterProblem(hooked[0]!.gpu));
    },
  };
}

function measuredOverhead(bareRate: number, hookedRate: number, problem: string): TrialOutcome {
  const figures = { overhead: 1 - hookedRate / bareRate, bareRate, hookedRate };
  const detail = `Overhead ${formatPercent(figures.overhead, 1)}.${problem}`;
  return { verdict: problem ? "failed" : "measured", detail, figures };
}
