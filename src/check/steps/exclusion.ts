import type { CheckProgram } from "../programs.js";
import { type CheckTrial, commandOf, kernelsOf, ORPHAN_SECONDS, type TrialOutcome, verdictOf } from "../trial.js";

/** A job must stop before it has a context, which only the driver can confirm. The runtime may make one unseen. */
export function exclusion(late: CheckProgram): CheckTrial {
  return {
    name: `${late.name} beside an exclusive job`,
    async run(rig): Promise<TrialOutcome> {
      const holder = rig.start(commandOf(kernelsOf(1), ORPHAN_SECONDS), { gpuClaim: "exclusive" });
      await rig.working(holder);
      const run = rig.start(commandOf(late, 0.1), { gpuClaim: "optional" });
      const waited = await rig.until(run, () => rig.host.hooks.detail(run.id).waitingFor);
      if (!waited) return { verdict: "failed", detail: "It ran on the card that the other job had to itself." };
      await rig.waitForFreshSample();
      const hadContext = rig.host.usageOf(run.id)!.gpuMemoryBytes > 0;
      rig.kill(holder);
      await rig.finished(run);
      const how = hadContext ? "but only after it had made a context, which takes memory" : "with no context";
      return { verdict: verdictOf(!hadContext), detail: `It waited, ${how}, and ran once the card was free.` };
    },
  };
}
