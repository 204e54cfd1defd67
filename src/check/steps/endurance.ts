// What has broken other tools: a profiler in the job, and a great many graph launches.
import { plural } from "../../model/text.js";
import { formatSize, MIB } from "../../model/units.js";
import { DRIVER_JOB, type Program } from "../programs.js";
import { meterProblem, type Outcome, type Trial, verdictOf } from "../trial.js";

const MOST_GROWTH_BYTES = 256 * MIB;
/** The driver's figure for memory is up to a second old. */
const SAMPLE_AGE_SECONDS = 1.5;

/** Beside the hook it only has to survive. In a profiling run it has to work. */
export function profiler(torch: Program, profiling: boolean): Trial {
  return {
    name: profiling ? "torch.profiler in a profiling run" : "torch.profiler beside the hook",
    async run(rig): Promise<Outcome> {
      const run = rig.start([...torch.command, "profile"], { bare: profiling });
      const { gpu } = await rig.finished(run);
      const profiledKernels = run.last("profiledKernels") ?? 0;
      const meter = profiling ? "" : meterProblem(gpu) || " The job stayed metered.";
      return {
        verdict: verdictOf(!profiling || profiledKernels > 0),
        detail: `The job ran on, and the profiler saw ${plural(profiledKernels, "kernel")}.${meter}`,
        figures: { profiledKernels },
      };
    },
  };
}

export function soak(seconds: number): Trial {
  return {
    name: "graph soak",
    async run(rig): Promise<Outcome> {
      const run = rig.start([...DRIVER_JOB.command, "soak", SAMPLE_AGE_SECONDS + seconds, 1e-6, 4]);
      await rig.working(run);
      await rig.wait(SAMPLE_AGE_SECONDS);
      const usedBytes = (): number => rig.gpuStatus().usedMemoryBytes ?? 0;
      const startBytes = usedBytes();
      let grownBytes = 0;
      await rig.until(run, () => {
        grownBytes = Math.max(grownBytes, usedBytes() - startBytes);
      });
      const { gpu } = await rig.finished(run);
      const launches = run.last("launches")!;
      return {
        verdict: verdictOf(gpu.meter === "metered" && grownBytes < MOST_GROWTH_BYTES),
        detail: `Over ${plural(launches, "graph")}, GPU memory grew by ${formatSize(grownBytes)}.${meterProblem(gpu)}`,
        figures: { launches, grownBytes },
      };
    },
  };
}
