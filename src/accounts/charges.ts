// What a stretch of a run costs its user.
import type { Effect } from "../jobs/events.js";
import { isSuspended, type PlacedRecord } from "../jobs/record.js";
import { NO_AMOUNTS, type UsageAmounts } from "../model/lab.js";
import { sumOf } from "../model/statistics.js";
import type { Machine } from "../schedule/snapshot.js";

export interface Capacity {
  cores: number;
  gpus: number;
  memoryBytes: number;
  /** Of all the GPUs together. */
  gpuMemoryBytes: number;
}

export function capacityOf(machines: readonly Machine[]): Capacity {
  const gpus = machines.flatMap((machine) => machine.gpus);
  return {
    cores: sumOf(machines, ({ cores }) => cores),
    gpus: gpus.length,
    memoryBytes: sumOf(machines, ({ memoryBytes }) => memoryBytes),
    gpuMemoryBytes: sumOf(gpus, ({ memoryBytes }) => memoryBytes),
  };
}

/** What `usage` reports, and beside it the time that nobody else could have had, whether it was used or not. */
export interface Charged extends UsageAmounts {
  keptCpuSeconds: number;
  keptGpuSeconds: number;
}

const NO_CHARGE: Charged = { ...NO_AMOUNTS, keptCpuSeconds: 0, keptGpuSeconds: 0 };
const CHARGE_KEYS = Object.keys(NO_CHARGE) as Array<keyof Charged>;

export function plus(total: Charged | undefined, more: Partial<Charged>): Charged {
  const sum = { ...(total ?? NO_CHARGE) };
  for (const key of CHARGE_KEYS) sum[key] += more[key] ?? 0;
  return sum;
}

/** `job` is as it was during the stretch. */
export function chargeFor(job: PlacedRecord, stretch: Extract<Effect, { kind: "charge" }>, cores: number): Charged {
  const { settings, phase } = job;
  const { cpuSeconds, gpuSeconds, runSeconds, heldSeconds, memoryBytes, gpuMemoryBytes } = stretch;
  // A reservation is charged as a whole, so the jobs inside it are not charged for it again.
  const outside = Number(settings.reservation === null);
  const isWholeMachine = settings.exclusive && !settings.gpus;
  const aloneSeconds = settings.exclusive && !isSuspended(job) ? heldSeconds : 0;
  const gpus = settings.gpus ?? 0;
  return {
    cpuSeconds,
    gpuSeconds,
    reservedCpuSeconds: outside * runSeconds * (isWholeMachine ? cores : Math.min(cores, settings.maxCpus ?? 0)),
    reservedGpuSeconds: outside * runSeconds * gpus,
    memoryByteSeconds: heldSeconds * memoryBytes,
    heldMemoryByteSeconds: outside * heldSeconds * Math.max(settings.memoryBytes ?? 0, memoryBytes),
    gpuMemoryByteSeconds: heldSeconds * gpuMemoryBytes,
    heldGpuMemoryByteSeconds: outside * heldSeconds * Math.max(gpus * (settings.gpuMemoryBytes ?? 0), gpuMemoryBytes),
    keptCpuSeconds: outside * Math.max(cpuSeconds, isWholeMachine ? cores * aloneSeconds : 0),
    keptGpuSeconds: outside * Math.max(gpuSeconds, phase.run.gpuUuids.length * aloneSeconds),
  };
}

/** As seconds of the whole machine: the largest share of anything that was used, or kept from others. */
export function dominantSecondsOf(charged: Charged, { cores, gpus, memoryBytes, gpuMemoryBytes }: Capacity): number {
  return Math.max(
    Math.max(charged.cpuSeconds, charged.keptCpuSeconds) / cores,
    Math.max(charged.gpuSeconds, charged.keptGpuSeconds) / Math.max(1, gpus),
    charged.heldMemoryByteSeconds / memoryBytes,
    charged.heldGpuMemoryByteSeconds / (gpuMemoryBytes || Infinity),
  );
}
