import type { HostSample } from "../../control/host.js";
import { RefusedError } from "../../model/errors.js";
import { CPU, gpuResource, type PerResource } from "../../model/resources.js";
import { sum } from "../../model/statistics.js";
import { quoted } from "../../model/text.js";
import type { SimulatedWorkload } from "../../sim/host/workload.js";
import type { ScenarioWorkload } from "../scenario.js";
import { commandOf } from "./commands.js";
import type { LiveWorkloads } from "./lab.js";

const WARM_UP_SECONDS = 1;
const READING_SECONDS = 0.25;
const READINGS = 8;
export const CALIBRATION_SECONDS: number = WARM_UP_SECONDS + READINGS * READING_SECONDS;
/** A program whose threads or GPU work are ready for less of the time than this has a pace of its own. */
const ALWAYS_READY = 0.85;
const LEAST_USE = 0.001;

/**
 * Runs a command alone to find what it wants, which the best allocation and the simulation both need.
 * For a program that counts no units, a unit is what it does in a second alone.
 */
export async function calibrate(lab: LiveWorkloads, workload: ScenarioWorkload): Promise<SimulatedWorkload> {
  const id = lab.start({ ...workload, command: commandOf(workload, CALIBRATION_SECONDS) });
  await lab.wait(WARM_UP_SECONDS);
  const samples: HostSample[] = [lab.host.measure()];
  // A thread's waiting time is lost when it exits, so the host is read as often as the control loop would read it.
  while (samples.length <= READINGS) {
    await lab.wait(READING_SECONDS);
    samples.push(lab.host.measure());
  }
  await lab.stopAll();

  const [first, last] = [samples[0]!, samples.at(-1)!];
  const [before, after] = [first.jobs.get(id)!, last.jobs.get(id)!];
  const perSecond = (from: number = 0, to: number = 0): number => (to - from) / (last.atSeconds - first.atSeconds);
  const gpuTotal = (seconds: PerResource): number => sum(Object.values({ ...seconds, [CPU]: 0 }));
  const spin = perSecond(before.spinSeconds, after.spinSeconds);
  const cores = Math.max(0, perSecond(before.usedSeconds[CPU], after.usedSeconds[CPU]) - spin);
  const runnable = cores + perSecond(before.waitedSeconds[CPU], after.waitedSeconds[CPU]);
  const gpu = workload.device === null ? 0 : perSecond(gpuTotal(before.usedSeconds), gpuTotal(after.usedSeconds));
  if (Math.max(cores, gpu) < LEAST_USE) {
    throw new RefusedError(
      `The workload ${quoted(workload.name)} does no work, so it has no share to compare. Remove it.`,
    );
  }
  const countedRate = after.unitKind === before.unitKind ? perSecond(before.units, after.units) : 0;
  const rate = countedRate || 1;
  const threads = Math.max(1, Math.round(runnable), Math.ceil(cores - 0.05));
  const isFlatOut = Math.max(runnable / Math.min(threads, lab.host.capacity[CPU]!), gpu) >= ALWAYS_READY;
  const maxRate = Math.min(isFlatOut ? Infinity : rate, (countedRate && workload.terms.maxRate) || Infinity);
  return {
    cpuSeconds: cores / rate,
    gpuSeconds: gpu / rate,
    gpu: gpuResource(workload.device ?? 0),
    threads,
    maxRate: maxRate === Infinity ? undefined : maxRate,
    spins: spin > cores,
    unitKind: countedRate ? "frames" : null,
  };
}
