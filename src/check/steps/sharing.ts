// Two jobs of fixed work on one GPU.
import type { JobGpuDetail } from "../../model/gpu.js";
import { formatPercent } from "../../model/units.js";
import { DRIVER_JOB } from "../programs.js";
import type { Rig } from "../rig.js";
import { nowSeconds } from "../run.js";
import {
  commandOf,
  kernelsOf,
  type Load,
  meterProblem,
  type Outcome,
  runSolo,
  type Solo,
  type Trial,
  verdictOf,
} from "../trial.js";

const WEIGHTS = [3, 1] as const;
const WANTED_SHARE = WEIGHTS[0] / (WEIGHTS[0] + WEIGHTS[1]);
const MOST_ERROR = 0.03;
/** The control loop needs a few periods to learn what the jobs want. */
const SETTLE_SECONDS = 1.5;
/** The rig kills the jobs long before. This ends them if the check itself is killed. */
const ORPHAN_SECONDS = 120;

async function runPair(rig: Rig, loads: [Load, Load], seconds: number): Promise<[Solo, Solo]> {
  const runs = loads.map((load, at) => rig.start(commandOf(load, ORPHAN_SECONDS + seconds), { weight: WEIGHTS[at] }));
  for (const run of runs) await rig.working(run);
  await rig.wait(SETTLE_SECONDS);
  const fromSeconds = nowSeconds();
  await rig.wait(seconds);
  const [first, second] = runs.map((run) => {
    run.throwIfFailed();
    return { rate: run.rateBetween(fromSeconds, Infinity), gpu: rig.host.hooks.detail(run.id) };
  });
  return [first!, second!];
}

function spanOf({ kernelSeconds, kernelCount }: JobGpuDetail): number {
  return kernelSeconds / kernelCount;
}

/** How the driver shares by itself. The meter's rules for overlapping spans assume a stretch near 2 and turns near 2 ms. */
export function timeSlicing(seconds: number): Trial {
  return {
    name: "with no control",
    async run(rig): Promise<Outcome> {
      const long = kernelsOf(20);
      const tiny = { ...DRIVER_JOB, shape: [20e-6, 1] };
      rig.setPolicy("none");
      const [longAlone, tinyAlone] = [await runSolo(rig, long, seconds / 3), await runSolo(rig, tiny, seconds / 3)];
      const [, stretched] = await runPair(rig, [long, long], seconds / 2);
      await rig.stopAll();
      const [, waiting] = await runPair(rig, [long, tiny], seconds / 2);
      const problem = meterProblem(stretched.gpu);
      if (problem) return { verdict: "failed", detail: problem.trim() };
      const stretch = spanOf(stretched.gpu) / spanOf(longAlone.gpu);
      const turnMs = 1000 * (1 / waiting.rate - 1 / tinyAlone.rate);
      const detail = `Beside its twin, a kernel's span is ${stretch.toFixed(2)} times as long. A turn lasts about ${turnMs.toFixed(1)} ms.`;
      return { verdict: "measured", detail, figures: { stretch, turnMs } };
    },
  };
}

/** A job's part of the GPU is its rate over its rate alone, which no error of the meter can flatter. */
export function shares(heavy: Load, light: Load, seconds: number): Trial {
  return {
    name: `${heavy.name} : ${light.name}`,
    async run(rig): Promise<Outcome> {
      const heavyAlone = await runSolo(rig, heavy, seconds / 2, { bare: true });
      const lightAlone = light === heavy ? heavyAlone : await runSolo(rig, light, seconds / 2, { bare: true });
      const pair = await runPair(rig, [heavy, light], seconds * 1.5);
      const [heavyPart, lightPart] = [pair[0].rate / heavyAlone.rate, pair[1].rate / lightAlone.rate];
      const throughput = heavyPart + lightPart;
      const share = heavyPart / throughput;
      const error = Math.abs(share - WANTED_SHARE);
      const problem = meterProblem(pair[0].gpu) || meterProblem(pair[1].gpu);
      return {
        verdict: verdictOf(error <= MOST_ERROR && !problem),
        detail:
          `Share error ${(100 * error).toFixed(1)} points (target: ${100 * MOST_ERROR}): ${formatPercent(share, 1)} ` +
          `for ${formatPercent(WANTED_SHARE)}. Together they did ${formatPercent(throughput)} of the work of one alone.${problem}`,
        figures: { share, error, throughput },
      };
    },
  };
}
