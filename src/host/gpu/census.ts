import { CONTEXT_HEADROOM_BYTES, type GpuDevice, type GpuStatus } from "../../model/gpu.js";
import { sumOf } from "../../model/statistics.js";
import type { DeviceSample } from "./nvml.js";

export interface CensusJob {
  id: string;
  /** Whether its GPU time is charged to it. If not, it counts as outside load. */
  metered: boolean;
  /** Live processes that have launched work through the hook, so the driver must know them. */
  cudaProcesses: number;
  allocatedBytes(gpu: number): number;
}

export interface Holding {
  bytes: number;
  processes: number;
}

/** Whose the processes on each GPU are, by the driver's latest sample. */
export class Census {
  status: GpuStatus[] = [];
  /** The fraction of each GPU's time that no job is charged for, in the order of `status`. */
  outsideLoads: number[] = [];
  /** False while the driver's process ids seem to be another namespace's, as in a container. */
  pidsMatch = true;
  private pidsHaveMatched = false;
  private holdings = new Map<string, Holding[]>();
  private owners = new Map<number, string>();

  constructor(private readonly gpus: readonly GpuDevice[]) {}

  /** One for each GPU on which the driver lists the job. */
  holdingsOf(id: string): readonly Holding[] {
    return this.holdings.get(id) ?? [];
  }

  take(samples: readonly DeviceSample[], jobs: readonly CensusJob[], pidsOf: (id: string) => number[]): void {
    const pids = this.gpus.flatMap((gpu) => [...(samples[gpu.index]!.bytesByPid?.keys() ?? [])]);
    this.findOwners(pids, jobs, pidsOf);
    this.pidsHaveMatched ||= this.owners.size > 0;
    const listed = this.gpus.every((gpu) => samples[gpu.index]!.bytesByPid);
    this.pidsMatch = listed && (this.pidsHaveMatched || !jobs.some((job) => job.cudaProcesses > 0));
    this.holdings = new Map();
    this.status = this.gpus.map((gpu) => this.statusOf(gpu, samples[gpu.index]!, jobs));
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
    if (!this.pidsMatch) {
      const ours = sumOf(jobs, (job) => job.allocatedBytes(gpu.index) + job.cudaProcesses * CONTEXT_HEADROOM_BYTES);
      return { ...status, outsideMemoryBytes: Math.max(0, (status.usedMemoryBytes ?? 0) - ours) };
    }
    const held = new Map<string, Holding>();
    for (const [pid, bytes] of sample.bytesByPid ?? []) {
      const id = this.owners.get(pid);
      if (id === undefined) {
        status.outsidePids.push(pid);
        status.outsideMemoryBytes += bytes ?? 0;
      } else {
        const before = held.get(id) ?? { bytes: 0, processes: 0 };
        held.set(id, { bytes: before.bytes + (bytes ?? 0), processes: before.processes + 1 });
      }
    }
    for (const [id, holding] of held) this.holdings.set(id, [...this.holdingsOf(id), holding]);
    return status;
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
