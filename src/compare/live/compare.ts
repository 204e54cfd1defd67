import type { CpuControlChoice } from "../../host/processes.js";
import { quoted } from "../../model/text.js";
import { formatPercent } from "../../model/units.js";
import { Progress } from "../../report/progress.js";
import { type Experiment, runComparison, simulateComparison } from "../comparison.js";
import type { CompareOutcome } from "../output/outcome.js";
import type { Scenario } from "../scenario.js";
import { CALIBRATION_SECONDS, calibrate } from "./calibrate.js";
import { fitToMachine } from "./fit.js";
import { LiveWorkloads } from "./lab.js";
import { runLive } from "./run.js";

const BY_THREAD = "Under none and vGASA it went by threads.";
const BY_SESSION = "Under none and vGASA it went by threads, or by workloads where the kernel's autogroups are on.";
const NOTABLE_OUTSIDE_FRACTION = 0.05;

/** Runs the experiment with real processes, and then simulates the same. Aborting the signal ends every process. */
export async function compareLive(
  asked: Experiment,
  cpuControl: CpuControlChoice,
  signal?: AbortSignal,
): Promise<CompareOutcome> {
  const unmeasured = asked.scenario.workloads.filter(({ phases }) => phases.length === 0).length;
  const runSeconds = asked.scenario.durationSeconds * asked.repeats * asked.policies.length;
  const progress = new Progress("Running live", unmeasured * CALIBRATION_SECONDS + runSeconds);
  const lab = new LiveWorkloads(cpuControl, signal);
  try {
    const { processes, hooks } = lab.host;
    const machine = { cores: processes.cores, gpus: hooks.gpus.length, gpuProblem: hooks.gpuProblem };
    const fitted = fitToMachine(asked.scenario, machine);
    const scenario = await withCommandsMeasured(lab, fitted.scenario, progress);
    const experiment = { ...asked, scenario };
    let outsideFraction = 0;
    const comparison = await runComparison(experiment, async (policy) => {
      const run = await runLive(lab, scenario, policy, (seconds) => progress.advance(seconds));
      outsideFraction = Math.max(outsideFraction, run.outsideFraction);
      return run.trace;
    });
    const simulated = await simulateComparison(experiment);
    const notes = [
      `The CPU was shared through ${processes.mechanism}. ${processes.mechanism === "signals" ? BY_SESSION : BY_THREAD}`,
      ...fitted.notes,
      ...notesOn(scenario, outsideFraction),
    ];
    return { experiment, comparison, prediction: simulated.policies, frontier: null, notes };
  } finally {
    progress.finish();
    await lab.close();
  }
}

async function withCommandsMeasured(lab: LiveWorkloads, scenario: Scenario, progress: Progress): Promise<Scenario> {
  const workloads = [...scenario.workloads];
  for (const [at, workload] of workloads.entries()) {
    if (workload.phases.length > 0) continue;
    workloads[at] = {
      ...workload,
      phases: [{ atSeconds: workload.startSeconds, model: await calibrate(lab, workload) }],
    };
    progress.advance(CALIBRATION_SECONDS);
  }
  return { ...scenario, workloads };
}

function notesOn({ workloads }: Scenario, outsideFraction: number): string[] {
  const notes: string[] = [];
  const uncounted = workloads
    .filter(({ phases }) => phases[0]!.model.unitKind === null)
    .map(({ name }) => quoted(name));
  if (uncounted.length > 0) {
    notes.push(
      `No frames, progress or launches came from ${uncounted.join(", ")}. vGASA lets such a workload run free, ` +
        "and its rate is given as a fraction of its speed alone.",
    );
  }
  if (outsideFraction > NOTABLE_OUTSIDE_FRACTION) {
    notes.push(
      `Other programs took up to ${formatPercent(outsideFraction)} of the cores, which the best score does not allow for.`,
    );
  }
  return notes;
}
