// Whether each layer of --gpu-memory holds.
import { CONTEXT_HEADROOM_BYTES } from "../../model/gpu.js";
import { formatSize, GIB, MIB } from "../../model/units.js";
import { type CheckProgram, DRIVER_JOB } from "../programs.js";
import { type CheckTrial, type TrialOutcome, verdictOf } from "../trial.js";

const CAP_BYTES = GIB;
const UNDER_BYTES = 128 * MIB;
const OVER_BYTES = CAP_BYTES + 512 * MIB;
/** More than the three quarters to which JAX keeps by itself. */
const MOST_OF_CAP_BYTES = 0.875 * CAP_BYTES;
const HOARD_SECONDS = 6;

export interface RefusalOptions {
  /** For PYTORCH_CUDA_ALLOC_CONF. */
  allocatorSettings?: string;
  /** What must be granted is most of the cap, and not a small part of it. */
  fillsCap?: boolean;
}

export function refusal(program: CheckProgram, { allocatorSettings, fillsCap }: RefusalOptions = {}): CheckTrial {
  const underBytes = fillsCap ? MOST_OF_CAP_BYTES : UNDER_BYTES;
  return {
    name: allocatorSettings ? `${program.name}, ${allocatorSettings}` : program.name,
    async run(rig): Promise<TrialOutcome> {
      const used = rig.gpuStatus().usedMemoryBytes ?? 0;
      if (rig.gpu.memoryBytes - used < OVER_BYTES + CONTEXT_HEADROOM_BYTES) {
        return { verdict: "skipped", detail: "The GPU is too full to tell our refusal from the driver's." };
      }
      const environment = allocatorSettings ? { PYTORCH_CUDA_ALLOC_CONF: allocatorSettings } : undefined;
      const run = rig.start([...program.command, "memory", underBytes, OVER_BYTES], {
        capBytes: CAP_BYTES,
        environment,
      });
      const { gpu } = await rig.finished(run);
      const tried = run.messages().filter(({ answers }) => answers);
      const wrong = tried.filter(({ answers }) => answers!.join() !== "granted,refused,granted");
      const [cap, under, over] = [CAP_BYTES, underBytes, OVER_BYTES].map(formatSize);
      const faults = wrong.map(({ allocator, answers }) => `${allocator}: ${answers!.join(", ")}`).join("; ");
      const detail =
        wrong.length === 0
          ? `Out of memory over the cap, and carried on: ${tried.map(({ allocator }) => allocator).join(", ")}.`
          : `Asked for ${under}, ${over} and ${under} under a cap of ${cap}. ${faults}. In force: ${gpu.memoryLayer}.`;
      return { verdict: verdictOf(tried.length > 0 && wrong.length === 0), detail };
    },
  };
}

/** The job has no hook, so only NVML can give it away, and only if NVML's process ids are ours. */
export const watchdog: CheckTrial = {
  name: "NVML watchdog",
  async run(rig): Promise<TrialOutcome> {
    const capBytes = UNDER_BYTES;
    const run = rig.start([...DRIVER_JOB.command, "hoard", HOARD_SECONDS, OVER_BYTES], { bare: true, capBytes });
    const seenBytes = await rig.until(run, () => run.bytesOverCap);
    const detail = seenBytes
      ? `Saw a job with no hook hold ${formatSize(seenBytes)} under a cap of ${formatSize(capBytes)}.`
      : "Missed a job that was over its cap. In a container, NVML's process ids may be the host's: use --pid=host.";
    return { verdict: verdictOf(Boolean(seenBytes)), detail };
  },
};
