import { RefusedError } from "../../model/errors.js";
import { plural, quoted } from "../../model/text.js";
import { type SimulatedWorkload, soloRate } from "../../sim/host/workload.js";
import type { Scenario } from "../scenario.js";

export interface LiveCapacity {
  cores: number;
  gpus: number;
  gpuProblem: string | null;
}

/**
 * The scenario as this machine can run it. Built-in workloads have their CPU time and threads scaled with the cores,
 * which keeps every share and rate of the best allocation. A command is what it is.
 */
export function fitToMachine(scenario: Scenario, machine: LiveCapacity): { scenario: Scenario; notes: string[] } {
  const gpus = Math.max(0, ...scenario.workloads.map(({ device }) => (device ?? -1) + 1));
  if (gpus > 0) checkGpus(scenario, gpus, machine);
  const { cores } = machine;
  if (cores === scenario.cores) return { scenario: { ...scenario, gpus }, notes: [] };

  const workloads = scenario.workloads.map((workload) => {
    if (workload.command) return workload;
    const phases = workload.phases.map((phase) => ({ ...phase, model: rescaled(phase.model, scenario.cores, cores) }));
    return { ...workload, phases };
  });
  const consequences = [
    workloads.some(({ command }) => !command) &&
      `The built-in workloads' CPU time and threads were scaled by ${cores}/${scenario.cores}, to a whole number of threads.`,
    workloads.some(({ command }) => command) &&
      "Commands cannot be scaled, and were judged on the cores that there are.",
  ];
  const mismatch = `The scenario has ${plural(scenario.cores, "core")} and this machine has ${cores}.`;
  return {
    scenario: { ...scenario, cores, gpus, workloads },
    notes: [[mismatch, ...consequences].filter(Boolean).join(" ")],
  };
}

function checkGpus(scenario: Scenario, needed: number, { gpus, gpuProblem }: LiveCapacity): void {
  if (gpus >= needed && gpuProblem === null) return;
  const cause = gpuProblem ?? `This machine has ${plural(gpus, "GPU")}.`;
  throw new RefusedError(
    `${quoted(scenario.name)} needs ${plural(needed, "GPU")} to run live. ${cause}\n` +
      "Leave out --live to simulate it, or run a scenario with no GPU work, such as cpu-only.",
  );
}

/** Threads are rounded up, and a limit on the rate then takes back the extra speed. */
function rescaled(model: SimulatedWorkload, fromCores: number, toCores: number): SimulatedWorkload {
  const factor = toCores / fromCores;
  const scaled = { ...model, cpuSeconds: model.cpuSeconds * factor, threads: Math.ceil((model.threads ?? 1) * factor) };
  const rateAlone = soloRate(model, fromCores);
  return soloRate(scaled, toCores) > rateAlone * 1.001 ? { ...scaled, maxRate: rateAlone } : scaled;
}
