import { existsSync } from "node:fs";
import { GPU_LOAD, packagePath } from "../../host/install.js";
import { RefusedError } from "../../model/errors.js";
import type { SimulatedWorkload } from "../../sim/host/workload.js";
import type { ScenarioWorkload } from "../scenario.js";

const CPU_LOAD = packagePath("build/Release/fairwarp-cpu-load");
/** Jobs outlive whoever started them, so each also ends by itself this long after the run should have. */
const ORPHAN_SECONDS = 10;
const REPEAT_UNTIL_FAILURE = 'while :; do "$@" || exit; done';
const TIMED_OUT = 124;

/** What to start for a workload that is to run for `seconds`. A command that finishes is started again. */
export function commandOf(workload: ScenarioWorkload, seconds: number): string[] {
  const script = workload.command ? [REPEAT_UNTIL_FAILURE, "sh", ...workload.command] : builtInScript(workload);
  return ["timeout", "-s", "KILL", String(Math.ceil(seconds + ORPHAN_SECONDS)), "sh", "-c", ...script];
}

/** One program for each phase in turn, all in one job, so that the control loop has to notice the change. */
function builtInScript({ phases }: ScenarioWorkload): string[] {
  const lines = phases.map(({ atSeconds, model }, at) => {
    const next = phases[at + 1];
    if (!next) return `exec ${loadOf(model)}`;
    return `timeout ${(next.atSeconds - atSeconds).toFixed(3)} ${loadOf(model)}; [ $? = ${TIMED_OUT} ] || exit 1`;
  });
  return [lines.join("\n"), "sh", CPU_LOAD, GPU_LOAD];
}

function loadOf({
  cpuSeconds,
  gpuSeconds,
  threads = 1,
  processes = 1,
  maxRate,
  alternates,
  spins,
}: SimulatedWorkload): string {
  const program = gpuSeconds > 0 ? GPU_LOAD : CPU_LOAD;
  if (!existsSync(program)) {
    throw new RefusedError(`The built-in workload ${program} has not been built. Run "fairwarp doctor" to see why.`);
  }
  if (gpuSeconds === 0) return `"$1" ${cpuSeconds} ${threads} ${maxRate ?? ""}`;
  const flags = [maxRate && `--max-rate ${maxRate}`, alternates && "--alternate", spins && "--spin"].filter(Boolean);
  return `"$2" --cpu ${cpuSeconds} --gpu ${gpuSeconds} --threads ${threads} --processes ${processes} ${flags.join(" ")}`;
}
