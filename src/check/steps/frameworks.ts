// Habits of particular frameworks that the hook could upset.
import { gpuResource } from "../../model/resources.js";
import { formatPercent } from "../../model/units.js";
import { type CheckProgram, DRIVER_JOB } from "../programs.js";
import { type CheckTrial, commandOf, meterProblem, type TrialOutcome, unlessAbsent, verdictOf } from "../trial.js";
import { injection } from "./records.js";

const TUNING_CEILING = 0.25;
const HELD_TUNINGS = 3;
/** How much slower than the best tile a chosen one may be. Closer ones swap places with no hook too. */
const MOST_LOSS = 0.1;

/** The hook has to find a CUPTI before PyTorch has loaded its own, and PyTorch then has to live with it. */
export function lateImport(program: CheckProgram): CheckTrial {
  return {
    name: program.name,
    async run(rig): Promise<TrialOutcome> {
      await unlessAbsent(rig, [...program.command, "hello"]);
      return injection(program).run(rig);
    },
  };
}

/** An autotuner that times a hold as part of a kernel may pick a slow one, and keep it for the life of the process. */
export function autotuning(triton: CheckProgram): CheckTrial {
  return {
    name: "Triton's autotuner under holds",
    async run(rig): Promise<TrialOutcome> {
      const milliseconds = (await unlessAbsent(rig, [...triton.command, "tune", 1])).last("milliseconds")!;
      const held = rig.start([...triton.command, "tune", HELD_TUNINGS], { ceiling: TUNING_CEILING });
      const { gpu } = await rig.finished(held);
      const tiles = held.messages().flatMap(({ chosen }) => chosen ?? []);
      const loss = Math.max(...tiles.map((tile) => milliseconds[tile]!)) / Math.min(...Object.values(milliseconds)) - 1;
      return {
        verdict: verdictOf(tiles.length === HELD_TUNINGS && loss <= MOST_LOSS && gpu.meter === "metered"),
        detail:
          `Under a ceiling of ${formatPercent(TUNING_CEILING)} it chose tiles of ${tiles.join(", ")}. Timed with no ` +
          `hook, the worst is ${formatPercent(loss)} slower than the best of all.${meterProblem(gpu)}`,
        figures: { loss },
      };
    },
  };
}

/** The hook finds a device by its UUID, so the charge shows where the job really ran. */
export const indexNames: CheckTrial = {
  name: "GPUs named by index",
  async run(rig): Promise<TrialOutcome> {
    const run = rig.start(commandOf(DRIVER_JOB, 1), { gpuNames: "index" });
    const charged = await rig.until(run, () => rig.chargedGpus(run)[0]);
    const given = gpuResource(rig.gpu.index);
    return { verdict: verdictOf(charged === given), detail: `Given ${given}, the job ran on ${charged ?? "none"}.` };
  },
};
