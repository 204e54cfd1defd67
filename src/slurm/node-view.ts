// A machine in Slurm's terms.

import type { Job } from "../model/job.js";
import { nodeListOf } from "../model/job.js";
import type { DaemonStatus, NodeStatus, SiteRules } from "../model/lab.js";
import { sumOf } from "../model/statistics.js";
import { MIB } from "../model/units.js";
import type { Api } from "./backend.js";
import { cpusOf, partitionOf } from "./job-view.js";
import { DEFAULT_PARTITION } from "./site.js";

export interface NodeView extends NodeStatus {
  cpus: number;
  /** What its running jobs asked for, up to what it has. Jobs share cores, so more can always start. */
  allocatedCpus: number;
  allocatedGpus: number;
}

export const NODE_STATES = {
  idle: "idle",
  mixed: "mix",
  allocated: "alloc",
  draining: "drng",
  drained: "drain",
  down: "down",
} as const;

export function nodeStateOf({ state, running, cpus, allocatedCpus }: NodeView): keyof typeof NODE_STATES {
  if (state !== "up") return state;
  return running === 0 ? "idle" : allocatedCpus < cpus ? "mixed" : "allocated";
}

export function mebibytes(bytes: number): number {
  return Math.floor(bytes / MIB);
}

export function formatGres(count: number): string {
  return count > 0 ? `gpu:${count}` : "(null)";
}

export async function readRules(api: Api): Promise<SiteRules> {
  return (await api.get<DaemonStatus>("/status")).rules;
}

/** Any name is a partition of all the machines. Those that running jobs were sent to are listed beside the default. */
export async function readSite(api: Api): Promise<{ nodes: NodeView[]; partitions: string[] }> {
  const statuses = await api.get<NodeStatus[]>("/nodes");
  const jobs = await api.get<Job[]>("/jobs", { state: "running" });
  const nodes = statuses.map((status) => {
    const own = jobs.filter((job) => nodeListOf(job).includes(status.name) && job.kind !== "login");
    const cpus = Math.ceil(status.cores);
    const allocatedGpus = new Set(own.flatMap((job) => (job.gpus ? job.gpuUuids : []))).size;
    return {
      ...status,
      cpus,
      allocatedCpus: Math.min(
        cpus,
        sumOf(own, (job) => cpusOf(job) / job.nodes),
      ),
      allocatedGpus,
    };
  });
  return {
    nodes,
    partitions: [...new Set([DEFAULT_PARTITION, ...jobs.flatMap((job) => partitionOf(job).split(","))])],
  };
}
