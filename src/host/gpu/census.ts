import { readFileSync } from "node:fs";
import { CONTEXT_HEADROOM_BYTES, type GpuDevice, type GpuStatus } from "../../model/gpu.js";
import { sumOf } from "../../model/statistics.js";
import type { GpuProcess } from "../hooks.js";
import type { DeviceSample } from "./nvml.js";

export interface CensusJob {
  id: string;
  /** Whether its GPU time is charged to it. If not, it counts as outside load. */
  metered: boolean;
  isLogin?: boolean;
  /** Live processes that have launched work through the hook, so the driver must know them. */
  cudaProcesses: number;
  allocatedBytes(gpu: number): number;
  /** What admission set aside for it there, or null if nothing. */
  promisedBytes(gpu: number): number | null;
}

export interface Holding {
  /** By index. */
  gpu: number;
  bytes: number;
  processes: number;
  /** The fraction of the GPU's time that they used lately, or 0 where the driver does not say. */
  load: number;
}

/** Under MPS the server is the card's one process, and any number of clients share the card through it. */
function isMpsServer(pid: number): boolean {
  try {
    return readFileSync(`/proc/${pid}/comm`, "utf8").startsWith("nvidia-cuda-mps");
  } catch {
    return false;
  }
}

/** Whose the processes on each GPU are, by the driver's latest sample. */
export class Census {
  status: GpuStatus[] = [];
  processes: GpuProcess[] = [];
  /** The fraction of each GPU's time that no job is charged for, in the order of `status`. */
  outsideLoads: number[] = [];
  /** False while the driver's process ids seem to be another namespace's, as in a container. */
  pidsMatch = true;
  private pidsHaveMatched = false;
  private shortGpus = new Set<number>();
  private holdings = new Map<string, Holding[]>();
  private owners = new Map<number, string>();

  constructor(private readonly gpus: readonly GpuDevice[]) {}

  /** One for each GPU on which the driver lists the job. */
  holdingsOf(id: string): readonly Holding[] {
    return this.holdings.get(id) ?? [];
  }

  /** Whether the GPU has less memory free than its jobs have been promised and not yet taken. */
  isShort(gpu: number): boolean {
    return this.shortGpus.has(gpu);
  }

  take(samples: readonly DeviceSample[], jobs: readonly CensusJob[], pidsOf: (id: string) => number[]): void {
    const pids = this.gpus.flatMap((gpu) => [...(samples[gpu.index]!.bytesByPid?.keys() ?? [])]);
    this.findOwners(pids, jobs, pidsOf);
    this.pidsHaveMatched ||= this.owners.size > 0;
    const listed = this.gpus.every((gpu) => samples[gpu.index]!.bytesByPid);
    this.pidsMatch = listed && (this.pidsHaveMatched || !jobs.some((job) => job.cudaProcesses > 0));
    this.holdings = new Map();
    this.shortGpus = new Set();
    this.status = this.gpus.map((gpu) => this.statusOf(gpu, samples[gpu.index]!, jobs));
    this.processes = this.gpus.flatMap(({ index }) => this.processesOn(index, samples[index]!));
    this.outsideLoads = this.gpus.map((gpu) => this.outsideLoadOf(samples[gpu.index]!, jobs));
  }

  /** An owner is kept for as long as the driver lists the process, which may have ended since the sample. */
  private findOwners(pids: number[], jobs: readonly CensusJob[], pidsOf: (id: string) => number[]): void {
    const listed = new Set(pids);
    this.owners = new Map([...this.owners].filter(([pid]) => listed.has(pid)));
    for (const job of jobs) {
      if (this.owners.size === listed.size) return;
      for (const pid of pidsOf(job.id)) if (listed.has(pid)) this.owners.set(pid, job.id);
    }
  }

  private statusOf(gpu: GpuDevice, sample: DeviceSample, jobs: readonly CensusJob[]): GpuStatus {
    const status: GpuStatus = { ...gpu, ...sample.sensors, outsideMemoryBytes: 0, outsidePids: [] };
    if (sample.exclusiveMode && !sample.computePids.some(isMpsServer)) {
      const isTaken = this.pidsMatch && sample.computePids.some((pid) => !this.owners.has(pid));
      status.exclusiveMode = isTaken ? "taken" : "open";
    }
    if (!this.pidsMatch) {
      const ours = sumOf(
        jobs.filter(({ isLogin }) => !isLogin),
        (job) => job.allocatedBytes(gpu.index) + job.cudaProcesses * CONTEXT_HEADROOM_BYTES,
      );
      return { ...status, outsideMemoryBytes: Math.max(0, (status.usedMemoryBytes ?? 0) - ours) };
    }
    const held = new Map<string, Holding>();
    const logins = new Set(jobs.filter(({ isLogin }) => isLogin).map(({ id }) => id));
    for (const [pid, bytes] of sample.bytesByPid ?? []) {
      const id = this.owners.get(pid);
      if (id === undefined || logins.has(id)) {
        status.outsidePids.push(pid);
        status.outsideMemoryBytes += bytes ?? 0;
      }
      if (id !== undefined) {
        const before = held.get(id) ?? { bytes: 0, processes: 0, load: 0 };
        const load = before.load + (sample.loadByPid?.get(pid) ?? 0);
        held.set(id, { gpu: gpu.index, bytes: before.bytes + (bytes ?? 0), processes: before.processes + 1, load });
      }
    }
    for (const [id, holding] of held) this.holdings.set(id, [...this.holdingsOf(id), holding]);

    const untaken = jobs.flatMap((job) => {
      const promisedBytes = job.promisedBytes(gpu.index);
      return promisedBytes === null ? [] : [promisedBytes - (held.get(job.id)?.bytes ?? 0)];
    });
    const overrunMemoryBytes = sumOf(untaken, (bytes) => Math.max(0, -bytes));
    const freeBytes = gpu.memoryBytes - (status.usedMemoryBytes ?? 0);
    if (sumOf(untaken, (bytes) => Math.max(0, bytes)) > Math.max(0, freeBytes)) this.shortGpus.add(gpu.index);
    return overrunMemoryBytes > 0 ? { ...status, overrunMemoryBytes } : status;
  }

  private processesOn(gpu: number, { bytesByPid, loadByPid, sensors }: DeviceSample): GpuProcess[] {
    // With no figures by process, the GPU's own can be given only to a process that has it to itself.
    const loadAlone = !loadByPid && bytesByPid?.size === 1 ? sensors.utilization : null;
    return [...(bytesByPid ?? [])].map(([pid, bytes]) => ({
      pid,
      isPidOurs: this.pidsMatch,
      gpu,
      memoryBytes: bytes ?? 0,
      load: loadByPid?.get(pid) ?? loadAlone ?? 0,
    }));
  }

  private outsideLoadOf(sample: DeviceSample, jobs: readonly CensusJob[]): number {
    if (!this.pidsMatch) return 0;
    const unmetered = new Set(jobs.filter((job) => !job.metered).map((job) => job.id));
    const isOutside = (pid: number): boolean => !this.owners.has(pid) || unmetered.has(this.owners.get(pid)!);
    const pids = [...(sample.bytesByPid?.keys() ?? [])];
    const outside = pids.filter(isOutside);
    if (outside.length === 0) return 0;
    const { loadByPid, sensors } = sample;
    // With no figures by process, the GPU's own is the outsiders' only when they have it to themselves.
    if (!loadByPid) return outside.length === pids.length ? (sensors.utilization ?? 0) : 0;
    const load = sumOf(outside, (pid) => loadByPid.get(pid) ?? 0);
    return Math.min(load, 1);
  }
}
