import { plural } from "../../model/text.js";
import type { CheckProgram } from "../programs.js";
import { ALWAYS_TRACED, type CheckTrial, meterProblem, type TrialOutcome, verdictOf } from "../trial.js";

/** Beside the hook it only has to survive. In a profiling run it has to work. */
export function profiler(torch: CheckProgram, profiling: boolean): CheckTrial {
  return {
    name: profiling ? "torch.profiler in a profiling run" : "torch.profiler beside the hook",
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start([...torch.command, "profile"], { bare: profiling, environment: ALWAYS_TRACED });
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
