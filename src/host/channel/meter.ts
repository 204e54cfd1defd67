import type { JobGpuDetail } from "../../model/gpu.js";
import { printable } from "../../model/text.js";
import { type ChannelReading, MAX_PROCESSES } from "./native.js";

export type MeterState = Pick<JobGpuDetail, "meter" | "meterReason">;

export const UNUSED: MeterState = { meter: "unused", meterReason: null };

export function unmetered(meterReason: string): MeterState {
  return { meter: "unmetered", meterReason };
}

function degraded(meterReason: string): MeterState {
  return { meter: "degraded", meterReason };
}

/** In the order of `Meter` in native/channel/layout.h, where later is worse. */
const STATES: readonly ((detail: string) => MeterState)[] = [
  (fixedIn) => ({
    meter: "metered",
    meterReason: fixedIn
      ? `Its CUPTI is older than ${fixedIn}, which fixed a rare crash and a deadlock in tracing.`
      : null,
  }),
  () => degraded("CUPTI is losing kernel records, so their time is estimated."),
  () => degraded("CUPTI is returning kernel records with no valid times, so their time is estimated."),
  (call) => degraded(`The job launches work through ${call}, which this version of Fairwarp can hold but not predict.`),
  () => unmetered("Kernels are launched but no records arrive. A profiler in the job may have taken CUPTI's buffers."),
  () => unmetered("The job uses a GPU or MIG instance that the daemon does not know."),
  () => unmetered("libcupti was not found. Set FAIRWARP_CUPTI to its path. `fairwarp doctor` says how to get it."),
  (holder) => unmetered(`CUPTI is held by ${holder || "a profiler or debugger"}, and has room for only one tool.`),
  (error) => unmetered(`CUPTI would not start (${error}). It may be newer than the driver.`),
  (error) => unmetered(`CUPTI shut itself down after an error (${error}).`),
  (error) => unmetered(`The CUDA hook stopped after an internal error (${error}).`),
];

/** The state of the job's worst live process or, when all have ended, of those that ended last. */
export function meterOf(reading: ChannelReading): MeterState {
  if (reading.processesWithoutSlot > 0) {
    return degraded(`The job had more than ${MAX_PROCESSES} GPU processes at once, and the rest were not metered.`);
  }
  const alive = reading.processes.filter((process) => process.alive);
  const [worst] = (alive.length > 0 ? alive : reading.processes).toSorted((a, b) => b.meter - a.meter);
  if (!worst) return UNUSED;
  return STATES[worst.meter]?.(printable(worst.meterDetail)) ?? unmetered("The job has overwritten its channel.");
}
