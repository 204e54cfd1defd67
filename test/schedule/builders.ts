import { GIB } from "../../src/model/units.js";
import { DEFAULT_QUEUE_SETTINGS } from "../../src/schedule/settings.js";
import {
  type BookedRoom,
  type Gpu,
  type Machine,
  type Needs,
  NO_LIMITS,
  NO_NEEDS,
  type PlacedJob,
  type QueueJob,
  type QueueSnapshot,
  type QueueUser,
} from "../../src/schedule/snapshot.js";

export const NOW = 1_000_000;

export function gpu(uuid: string, changes: Partial<Gpu> = {}): Gpu {
  return { uuid, model: "A10", memoryBytes: 24 * GIB, outsideMemoryBytes: 0, load: 0, ...changes };
}

export function machine(changes: Partial<Machine> = {}): Machine {
  return { name: "m1", draining: false, slots: 8, cores: 8, memoryBytes: 16 * GIB, gpus: [], cpuLoad: 0, ...changes };
}

type Changes<Job> = Partial<Omit<Job, "needs">> & { needs?: Partial<Needs> };

export function job(id: string, changes: Changes<QueueJob> = {}): QueueJob {
  return {
    id,
    user: "user1",
    priority: 0,
    submittedAtSeconds: NOW - 10,
    timeLimitSeconds: null,
    preempt: "suspend",
    graceSeconds: 30,
    preemptions: 0,
    lastPreemptedAtSeconds: null,
    reservation: null,
    ...changes,
    needs: { ...NO_NEEDS, ...changes.needs },
  };
}

export function placed(id: string, changes: Changes<PlacedJob> = {}): PlacedJob {
  const placement = { state: "running", machine: "m1", gpuUuids: [], startedAtSeconds: NOW, ranSeconds: 0 } as const;
  return { ...placement, ...job(id, changes) };
}

export function user(name: string, changes: Partial<QueueUser> = {}): QueueUser {
  return { name, weight: 1, recentUse: 0, limits: NO_LIMITS, ...changes };
}

export function reservation(changes: Partial<BookedRoom> = {}): BookedRoom {
  const period = { startSeconds: NOW + 1000, endSeconds: NOW + 2000 };
  return { id: "r1", machine: "m1", ...period, cores: 0, memoryBytes: 0, gpuUuids: [], ...changes };
}

export function snapshot(changes: Partial<QueueSnapshot> = {}): QueueSnapshot {
  const empty = { waiting: [], placed: [], users: [], reservations: [] };
  return { machines: [machine()], ...empty, settings: DEFAULT_QUEUE_SETTINGS, ...changes };
}

export function memory(gib: number): Partial<Needs> {
  return { memoryBytes: gib * GIB };
}

export function gpus(count: number, gibEach = 0): Partial<Needs> {
  return { gpus: count, gpuMemoryBytes: gibEach * GIB };
}
