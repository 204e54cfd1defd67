import type { PlacedRecord } from "../jobs/record.js";
import { MIB } from "../model/units.js";

/** A null removes what a submitting job's own environment would otherwise hand down. */
export function slurmVariables(job: PlacedRecord): Record<string, string | null> {
  const { settings, submission } = job;
  const { node, gpuUuids } = job.phase.run;
  const text = (value: number | null | undefined): string | null => value?.toString() ?? null;
  const gpus = settings.gpus ? gpuUuids.length : null;
  return {
    SLURM_JOB_ID: String(job.number),
    SLURM_JOBID: String(job.number),
    SLURM_JOB_NAME: settings.name,
    SLURM_JOB_USER: submission.user,
    SLURM_JOB_DEPENDENCY: submission.dependency,
    SLURM_JOB_NODELIST: node,
    SLURM_NODELIST: node,
    SLURM_JOB_NUM_NODES: "1",
    SLURM_NNODES: "1",
    SLURMD_NODENAME: node,
    SLURM_CPUS_PER_TASK: text(settings.maxCpus && Math.ceil(settings.maxCpus)),
    SLURM_MEM_PER_NODE: text(settings.memoryBytes && Math.ceil(settings.memoryBytes / MIB)),
    SLURM_GPUS: text(gpus),
    SLURM_GPUS_ON_NODE: text(gpus),
    SLURM_RESTART_COUNT: text(job.restarts || null),
    SLURM_ARRAY_JOB_ID: text(submission.array && submission.number),
    SLURM_ARRAY_TASK_ID: text(job.arrayIndex),
    SLURM_ARRAY_TASK_COUNT: text(submission.array?.count),
    SLURM_ARRAY_TASK_MIN: text(submission.array?.min),
    SLURM_ARRAY_TASK_MAX: text(submission.array?.max),
  };
}
