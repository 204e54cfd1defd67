import type { Services } from "../daemon/services.js";
import type { HostOpener } from "../executor/local.js";
import type { JobRequest } from "../model/job.js";
import { Random } from "../model/random.js";
import { GIB, MINUTE_SECONDS } from "../model/units.js";
import { pass, submitFor } from "./scratch-daemon.js";
import { SimulatedMachine, type SimulatedProgram } from "./simulated-machine.js";

// Everything here is made up, to give the monitor something of each kind to show.

export const SIMULATED_FLAGS: Record<string, unknown> = { node: "simulated", maxRunning: 9, memory: "64G" };
const MEAN_ARRIVAL_SECONDS = 12;
const MOST_WAITING = 4;

const PROGRAMS: Record<string, SimulatedProgram> = {
  train: {
    workload: { cpuSeconds: 0.05, gpuSeconds: 0.02, threads: 4, variation: 0.05, unitKind: "progress" },
    memoryBytes: 11 * GIB,
    gpuMemoryBytes: 9 * GIB,
    kernels: { conv_backward: 0.46, conv_forward: 0.27, batch_norm: 0.12, optimizer_step: 0.06 },
  },
  finetune: {
    workload: { cpuSeconds: 0.02, gpuSeconds: 0.1, variation: 0.05, unitKind: "progress" },
    memoryBytes: 7 * GIB,
    gpuMemoryBytes: 13 * GIB,
    kernels: { matmul: 0.61, attention: 0.24, layer_norm: 0.07 },
  },
  trial: {
    workload: { cpuSeconds: 0.004, gpuSeconds: 0.01, processes: 2, variation: 0.1, unitKind: "launches" },
    units: 1000,
    memoryBytes: 2 * GIB,
    gpuMemoryBytes: 2 * GIB,
    kernels: { matmul: 0.7, softmax: 0.2 },
  },
  viewer: {
    workload: { cpuSeconds: 0.01, gpuSeconds: 0.008, maxRate: 60, variation: 0.1 },
    memoryBytes: GIB,
    gpuMemoryBytes: GIB,
  },
  build: { workload: { cpuSeconds: 1, gpuSeconds: 0, threads: 32, unitKind: null }, units: 150, memoryBytes: 5 * GIB },
  notebook: {
    workload: { cpuSeconds: 0.3, gpuSeconds: 0, maxRate: 1, variation: 0.4, unitKind: null },
    memoryBytes: 3 * GIB,
  },
};

type Arrival = [team: string, program: string, settings: Partial<JobRequest>];

const RESIDENTS: Arrival[] = [
  ["vision", "train", { name: "segmenter", gpuMemoryBytes: 10 * GIB, memoryBytes: 16 * GIB }],
  ["language", "finetune", { name: "finetune", gpuMemoryBytes: 14 * GIB, memoryBytes: 12 * GIB }],
  ["graphics", "viewer", { name: "scene-viewer", gpus: 1, targetRate: 45 }],
  ["language", "notebook", { name: "notebook", gpus: 0 }],
];
const VISITORS: Arrival[] = [
  ["robotics", "trial", { name: "sweep", array: "1-5", gpuMemoryBytes: 3 * GIB, timeLimitSeconds: 180 }],
  ["systems", "build", { name: "build", gpus: 0, timeLimitSeconds: 120 }],
  ["vision", "trial", { name: "evaluate", gpus: 1, priority: 1, timeLimitSeconds: 120 }],
];

export const openSimulatedMachine: HostOpener = (events) =>
  new SimulatedMachine({ cores: 16, gpus: 2, programs: PROGRAMS }, events);

/** Keeps jobs arriving and a reservation ahead, until the daemon stops. */
export async function runSimulatedLab(services: Services): Promise<void> {
  const random = new Random(1);
  const arrive = ([team, program, settings]: Arrival): void =>
    void submitFor(services, team, { command: [program], ...settings });
  [...RESIDENTS, ...VISITORS.slice(0, 2)].forEach(arrive);
  do {
    if (services.reservations.all.length === 0) reserveAhead(services);
    const waiting = services.jobs.active.size - services.jobs.placed.size;
    if (waiting < MOST_WAITING) arrive(VISITORS[random.below(VISITORS.length)]!);
  } while (await pass(services, MEAN_ARRIVAL_SECONDS * random.between(0.5, 1.5)));
}

function reserveAhead({ reservations, dispatcher }: Services): void {
  const nowMs = Date.now();
  const inMinutes = (minutes: number): string => new Date(nowMs + minutes * MINUTE_SECONDS * 1000).toISOString();
  const request = { name: "class", user: "graphics", startAt: inMinutes(4), endAt: inMinutes(6), cores: 4 };
  reservations.book(request, dispatcher.snapshot(), nowMs);
  dispatcher.request();
}
