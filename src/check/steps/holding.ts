// What holding a job back does to it.
import { formatPercent } from "../../model/units.js";
import { type CheckProgram, DRIVER_JOB } from "../programs.js";
import { type CheckTrial, commandOf, meterProblem, type TrialOutcome, verdictOf } from "../trial.js";

const THREADS_CEILING = 0.2;
const GRAPH_CEILING = 0.3;
/** A thread that waited whenever the others were held would be stalled for about 80% of the time. */
const MOST_STALLED = 0.4;

export function threads(seconds: number): CheckTrial {
  return {
    name: "other threads run on",
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start([...DRIVER_JOB.command, "threads", seconds, 0.02, 1], { ceiling: THREADS_CEILING });
      const { gpu, usage } = await rig.finished(run);
      const figures = { stalled: run.last("stalledSeconds")! / seconds, share: usage.gpuSeconds / seconds };
      const wasHeld = figures.share < (1 + THREADS_CEILING) / 2;
      return {
        verdict: verdictOf(gpu.meter === "metered" && wasHeld && figures.stalled < MOST_STALLED),
        detail:
          `Two threads got ${formatPercent(figures.share)} of the GPU under a ceiling of ${formatPercent(THREADS_CEILING)}. ` +
          `A third was stalled for ${formatPercent(figures.stalled)} of the time.${meterProblem(gpu)}`,
        figures,
      };
    },
  };
}

/** The job fails by itself if a capture is spoilt or, where it can tell, a replay is lost. */
export function capture(program: CheckProgram, seconds: number): CheckTrial {
  return {
    name: program.name,
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start(commandOf({ ...program, mode: "graph" }, seconds), { ceiling: GRAPH_CEILING });
      const { gpu, usage } = await rig.finished(run);
      const graphSeconds = gpu.costliestKernels.find(({ name }) => name === "(CUDA graphs)")?.seconds ?? 0;
      return {
        verdict: verdictOf(gpu.meter === "metered" && graphSeconds > 0),
        detail:
          `Captured and replayed under a ceiling of ${formatPercent(GRAPH_CEILING)}. ` +
          `Its graphs were seen to run for ${graphSeconds.toFixed(2)} s of ${seconds}.${meterProblem(gpu)}`,
        figures: { graphSeconds, chargedSeconds: usage.gpuSeconds },
      };
    },
  };
}
