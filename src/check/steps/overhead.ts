import { mean } from "../../model/statistics.js";
import { formatPercent } from "../../model/units.js";
import { type Load, meterProblem, type Outcome, runSolo, type Trial, verdictOf } from "../trial.js";

/** Bare runs come first and last, so that a card which is warming up favours neither. */
export function overhead(load: Load, seconds: number, mostOverhead?: number): Trial {
  return {
    name: load.name,
    async run(rig): Promise<Outcome> {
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
