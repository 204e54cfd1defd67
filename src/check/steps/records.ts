// Whether the hook gets in, and sees what the job does.
import { readFileSync } from "node:fs";
import { median } from "../../model/statistics.js";
import { plural } from "../../model/text.js";
import { type CheckProgram, DRIVER_JOB } from "../programs.js";
import { nowSeconds } from "../run.js";
import { ALWAYS_TRACED, type CheckTrial, commandOf, meterProblem, type TrialOutcome, verdictOf } from "../trial.js";

const DELAY_SAMPLES = 10;
const DELAY_POLL_SECONDS = 0.001;

/** Empty once the process has gone. */
function cuptiLibrariesOf(pid: number): string[] {
  try {
    return [...new Set(readFileSync(`/proc/${pid}/maps`, "utf8").match(/\/.*libcupti.*/g))];
  } catch {
    return [];
  }
}

export function injection(program: CheckProgram): CheckTrial {
  return {
    name: program.name,
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start(commandOf(program, 1), { environment: ALWAYS_TRACED });
      await rig.working(run);
      const libraries = cuptiLibrariesOf(run.pid!);
      const { gpu } = await rig.finished(run);
      const launches = run.last("launches");
      const complete = launches === undefined ? gpu.kernelCount > 0 : gpu.kernelCount === launches;
      const records = `${plural(gpu.kernelCount, "record")}${launches === undefined ? "" : ` of ${plural(launches, "kernel")}`}`;
      return {
        verdict: verdictOf(gpu.meter === "metered" && complete && libraries.length <= 1),
        detail: `${records}, through ${libraries.join(" and ") || "no known CUPTI"}.${meterProblem(gpu)}`,
        figures: { records: gpu.kernelCount, ...(launches === undefined ? {} : { launches }) },
      };
    },
  };
}

/** From the end of a lone kernel until the daemon could know of it. */
export const recordDelay: CheckTrial = {
  name: "delay of a record",
  async run(rig): Promise<TrialOutcome> {
    const run = rig.start(commandOf({ ...DRIVER_JOB, shape: [0.001, 1, 0.1] }, 2), { environment: ALWAYS_TRACED });
    const seenAt = new Map<number, number>();
    const recordsSeen = (): boolean => {
      const count = rig.host.hooks.detail(run.id).kernelCount;
      if (!seenAt.has(count)) seenAt.set(count, nowSeconds());
      return count > DELAY_SAMPLES;
    };
    await rig.until(run, recordsSeen, DELAY_POLL_SECONDS);
    const delays = run.ticks().flatMap(({ units, atSeconds }) => {
      const seen = seenAt.get(units);
      return seen === undefined ? [] : [1000 * Math.max(0, seen - atSeconds)];
    });
    if (delays.length === 0) return { verdict: "failed", detail: "No record arrived while the job ran." };
    const figures = { medianMs: median(delays), longestMs: Math.max(...delays) };
    const detail = `${figures.medianMs.toFixed(1)} ms at the median, ${figures.longestMs.toFixed(1)} ms at most.`;
    return { verdict: "measured", detail, figures };
  },
};
