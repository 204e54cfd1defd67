// What tracing costs as it goes on. CUPTI has leaked GPU memory, host memory and CPU time in one release or another.
import { plural } from "../../model/text.js";
import { formatPercent, formatSize, MIB } from "../../model/units.js";
import type { Rig } from "../rig.js";
import { type CheckRun, nowSeconds } from "../run.js";
import {
  ALWAYS_TRACED,
  type CheckTrial,
  commandOf,
  meterProblem,
  ORPHAN_SECONDS,
  type TrialLoad,
  type TrialOutcome,
  verdictOf,
} from "../trial.js";

const MOST_GPU_GROWTH_BYTES = 256 * MIB;
const MOST_RESIDENT_GROWTH_BYTES = 32 * MIB;
/** In CPU time for each unit of work, between the first third of the run and the last. */
const MOST_CPU_GROWTH = 0.5;

interface GrowthReading {
  atSeconds: number;
  cpuSeconds: number;
  residentBytes: number;
  gpuBytes: number;
}

function read(rig: Rig, run: CheckRun): GrowthReading {
  run.throwIfFailed();
  const { cpuSeconds, memoryBytes } = rig.usageNow(run);
  const gpuBytes = rig.gpuStatus().usedMemoryBytes ?? 0;
  return { atSeconds: nowSeconds(), cpuSeconds, residentBytes: memoryBytes, gpuBytes };
}

function cpuSecondsPerUnit(run: CheckRun, from: GrowthReading, to: GrowthReading): number {
  const cores = (to.cpuSeconds - from.cpuSeconds) / (to.atSeconds - from.atSeconds);
  return cores / run.rateBetween(from.atSeconds, to.atSeconds);
}

export function growth(load: TrialLoad, seconds: number): CheckTrial {
  return {
    name: load.name,
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start(commandOf(load, ORPHAN_SECONDS + seconds), { environment: ALWAYS_TRACED });
      await rig.working(run);
      await rig.waitForFreshSample();
      const readings = [read(rig, run)];
      while (readings.length <= 3) {
        await rig.wait(seconds / 3);
        readings.push(read(rig, run));
      }
      const [start, early, late, end] = readings as [GrowthReading, GrowthReading, GrowthReading, GrowthReading];
      const gpu = rig.host.hooks.detail(run.id);
      const figures = {
        launches: gpu.kernelCount,
        grownBytes: Math.max(0, end.gpuBytes - start.gpuBytes),
        residentGrownBytes: Math.max(0, end.residentBytes - start.residentBytes),
        cpuGrowth: cpuSecondsPerUnit(run, late, end) / cpuSecondsPerUnit(run, start, early) - 1,
      };
      const steady =
        figures.grownBytes < MOST_GPU_GROWTH_BYTES &&
        figures.residentGrownBytes < MOST_RESIDENT_GROWTH_BYTES &&
        figures.cpuGrowth < MOST_CPU_GROWTH;
      return {
        verdict: verdictOf(steady && gpu.meter === "metered"),
        detail:
          `Over ${plural(figures.launches, "record")}, GPU memory grew by ${formatSize(figures.grownBytes)}, resident ` +
          `memory by ${formatSize(figures.residentGrownBytes)} and the CPU time of a launch by ` +
          `${formatPercent(figures.cpuGrowth)}.${meterProblem(gpu)}`,
        figures,
      };
    },
  };
}
