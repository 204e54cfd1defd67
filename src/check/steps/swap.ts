// Whether --gpu-swap is safe with this driver. Nobody has reported using its checkpoints with CUPTI attached.
import type { GpuSwap } from "../../model/gpu.js";
import { formatDuration, formatSize, GIB } from "../../model/units.js";
import type { CheckProgram } from "../programs.js";
import type { Rig } from "../rig.js";
import { type CheckRun, nowSeconds } from "../run.js";
import { type CheckTrial, meterProblem, ORPHAN_SECONDS, type TrialOutcome, verdictOf } from "../trial.js";

const KEPT_BYTES = GIB;
/** A woken job makes its first call within milliseconds. */
const LONGEST_WAKING_SECONDS = 5;

function swapOnce(rig: Rig, run: CheckRun, isAwaited: (swap: GpuSwap) => boolean): Promise<GpuSwap | undefined> {
  return rig.until(run, () => {
    const { swap } = rig.host.hooks.detail(run.id);
    return swap && isAwaited(swap) ? swap : undefined;
  });
}

export function swapping(program: CheckProgram): CheckTrial {
  return {
    name: program.name,
    async run(rig): Promise<TrialOutcome> {
      const run = rig.start([...program.command, "keep", ORPHAN_SECONDS, KEPT_BYTES]);
      await rig.working(run);
      await rig.waitForFreshSample();
      const { swap: before } = rig.host.hooks.detail(run.id);
      if (!before) return { verdict: "skipped", detail: "NVML does not list the job, so nothing would be swapped." };
      if (before.obstacle) return { verdict: "skipped", detail: `It would not be swapped. ${before.obstacle}` };

      const orderedAtSeconds = nowSeconds();
      rig.host.hooks.setGpuSwapped(run.id, true);
      const after = await swapOnce(rig, run, ({ state }) => state !== "leaving");
      const outSeconds = nowSeconds() - orderedAtSeconds;
      if (after?.state !== "away" && after?.state !== "wanted")
        return { verdict: "failed", detail: `Its memory stayed on the GPU. ${after?.obstacle ?? ""}`.trim() };

      rig.host.processes.signal(run.id, "SIGUSR1", "leader");
      const untilSeconds = nowSeconds() + LONGEST_WAKING_SECONDS;
      const woken = await swapOnce(rig, run, ({ state }) => state === "wanted" || nowSeconds() > untilSeconds);
      const allowedAtSeconds = nowSeconds();
      // Killing a process while it is checkpointed or being restored has hung a host, so it is let back either way.
      rig.host.hooks.setGpuSwapped(run.id, false);
      const { gpu } = await rig.finished(run);
      const backSeconds = nowSeconds() - allowedAtSeconds;
      if (woken?.state !== "wanted")
        return { verdict: "failed", detail: "The hook did not see the job's next call, so it would wait for ever." };

      const intact = run.last("intact") === true;
      return {
        verdict: verdictOf(intact && gpu.meter === "metered"),
        detail:
          `${formatSize(before.bytes)} left the GPU within ${formatDuration(outSeconds)}, and came back ` +
          `${intact ? "intact" : "changed"} within ${formatDuration(backSeconds)}.${meterProblem(gpu)}`,
        figures: { bytes: before.bytes, outSeconds, backSeconds },
      };
    },
  };
}
