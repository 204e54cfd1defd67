// Jobs of fixed work that share GPUs.
import type { UnitKind } from "../../control/host.js";
import type { JobGpuDetail } from "../../model/gpu.js";
import { mean } from "../../model/statistics.js";
import { formatPercent } from "../../model/units.js";
import { DRIVER_JOB } from "../programs.js";
import type { Rig, RunOptions } from "../rig.js";
import { nowSeconds } from "../run.js";
import {
  ALWAYS_TRACED,
  type CheckTrial,
  commandOf,
  kernelsOf,
  meterProblem,
  ORPHAN_SECONDS,
  rateAlone,
  runSolo,
  type Solo,
  type TrialLoad,
  type TrialOutcome,
  verdictOf,
} from "../trial.js";

const [HEAVY, LIGHT] = [{ weight: 3 }, { weight: 1 }];
const WANTED_SHARE = HEAVY.weight / (HEAVY.weight + LIGHT.weight);
const MOST_ERROR = 0.03;
const MOST_RANKS_ERROR = 0.04;
const LEAST_RANKS_THROUGHPUT = 0.9;
/** The control loop needs a few periods to learn what the jobs want. */
const SETTLE_SECONDS = 1.5;
/** Ranks have their GPUs in long turns, over which the loop takes longer readings. */
const RANKS_SETTLE_SECONDS = 4;

export interface Sharer extends Solo {
  unitKind: UnitKind | null;
}

/** Measures the jobs' rates once they are all at work, and then ends them. */
export async function runTogether(
  rig: Rig,
  jobs: (RunOptions & { load: TrialLoad })[],
  seconds: number,
  settleSeconds: number = SETTLE_SECONDS,
): Promise<Sharer[]> {
  const runs = jobs.map(({ load, ...options }) => rig.start(commandOf(load, ORPHAN_SECONDS + seconds), options));
  for (const run of runs) await rig.working(run);
  await rig.wait(settleSeconds);
  const fromSeconds = nowSeconds();
  await rig.wait(seconds);
  const sharers = runs.map((run) => {
    run.throwIfFailed();
    const unitKind = rig.countersOf(run)?.unitKind ?? null;
    return { rate: run.rateBetween(fromSeconds, Infinity), gpu: rig.host.hooks.detail(run.id), unitKind };
  });
  await rig.stopAll();
  return sharers;
}

function spanOf({ kernelSeconds, kernelCount }: JobGpuDetail): number {
  return kernelSeconds / kernelCount;
}

/** How the driver shares by itself. The meter's rules for overlapping spans assume a stretch near 2 and turns near 2 ms. */
export function timeSlicing(seconds: number): CheckTrial {
  return {
    name: "with no control",
    async run(rig): Promise<TrialOutcome> {
      const long = kernelsOf(20);
      const tiny = { ...DRIVER_JOB, shape: [20e-6, 1] };
      rig.setPolicy("none");
      const environment = ALWAYS_TRACED;
      const besideLong = async (load: TrialLoad): Promise<Solo> =>
        (
          await runTogether(
            rig,
            [
              { load: long, environment },
              { load, environment },
            ],
            seconds / 2,
          )
        )[1]!;
      const longAlone = await runSolo(rig, long, seconds / 3, { environment });
      const tinyAlone = await runSolo(rig, tiny, seconds / 3, { environment });
      const [stretched, waiting] = [await besideLong(long), await besideLong(tiny)];
      const problem = meterProblem(stretched.gpu);
      if (problem) return { verdict: "failed", detail: problem.trim() };
      const stretch = spanOf(stretched.gpu) / spanOf(longAlone.gpu);
      const turnMs = 1000 * (1 / waiting.rate - 1 / tinyAlone.rate);
      const detail = `Beside its twin, a kernel's span is ${stretch.toFixed(2)} times as long. A turn lasts about ${turnMs.toFixed(1)} ms.`;
      return { verdict: "measured", detail, figures: { stretch, turnMs } };
    },
  };
}

/** A job's part of a GPU is its rate over its rate alone, which no error of the meter can flatter. */
function judgeParts(
  heavyPart: number,
  lightPart: number,
  mostError: number,
  leastThroughput: number,
  sharers: Sharer[],
): TrialOutcome {
  const throughput = heavyPart + lightPart;
  const share = heavyPart / throughput;
  const error = Math.abs(share - WANTED_SHARE);
  const problem = sharers.map(({ gpu }) => meterProblem(gpu)).find(Boolean) ?? "";
  return {
    verdict: verdictOf(error <= mostError && throughput >= leastThroughput && !problem),
    detail:
      `Share error ${(100 * error).toFixed(1)} points (target: ${100 * mostError}): ${formatPercent(share, 1)} ` +
      `for ${formatPercent(WANTED_SHARE)}. Together they did ${formatPercent(throughput)} of the work of one alone.${problem}`,
    figures: { share, error, throughput },
  };
}

export function shares(heavy: TrialLoad, light: TrialLoad, seconds: number): CheckTrial {
  return {
    name: `${heavy.name} : ${light.name}`,
    async run(rig): Promise<TrialOutcome> {
      const [heavyAlone, lightAlone] = [
        await rateAlone(rig, heavy, seconds / 2),
        await rateAlone(rig, light, seconds / 2),
      ];
      const pair = await runTogether(
        rig,
        [
          { load: heavy, terms: HEAVY },
          { load: light, terms: LIGHT },
        ],
        seconds * 1.5,
      );
      return judgeParts(pair[0]!.rate / heavyAlone, pair[1]!.rate / lightAlone, MOST_ERROR, 0, pair);
    },
  };
}

/** A job of two ranks that wait for each other, with a heavier rival on each of its GPUs. */
export function rankShares(ranks: TrialLoad, seconds: number): CheckTrial {
  const rival = kernelsOf(1);
  return {
    name: `${rival.name} : ${ranks.name}`,
    async run(rig): Promise<TrialOutcome> {
      const other = rig.host.hooks.gpus.find(({ uuid }) => uuid !== rig.gpu.uuid);
      if (!other) return { verdict: "skipped", detail: "It needs two GPUs." };
      const gpus = [rig.gpu, other];
      const ranksAlone = await rateAlone(rig, ranks, seconds / 2, gpus);
      const rivalsAlone: number[] = [];
      for (const gpu of gpus) rivalsAlone.push(await rateAlone(rig, rival, seconds / 2, [gpu]));
      const rivals = gpus.map((gpu) => ({ load: rival, gpus: [gpu], terms: HEAVY }));
      // FEA would count the ranks' second GPU against them, and give them less than their weight's part of each.
      rig.setPolicy("drf");
      const jobs = [...rivals, { load: ranks, gpus, terms: LIGHT }];
      const sharers = await runTogether(rig, jobs, seconds * 3, RANKS_SETTLE_SECONDS);
      const rivalsPart = mean(rivalsAlone.map((alone, at) => sharers[at]!.rate / alone));
      const ranksPart = sharers.at(-1)!.rate / ranksAlone;
      return judgeParts(rivalsPart, ranksPart, MOST_RANKS_ERROR, LEAST_RANKS_THROUGHPUT, sharers);
    },
  };
}
