// The variables by which a job and its tasks learn what they were given.
import type { JobSettings } from "../model/job.js";
import { tasksByMachine } from "../model/steps.js";
import { MIB } from "../model/units.js";
import { formatHostlist } from "./hostlist.js";
import { CLUSTER_NAME, DEFAULT_PARTITION, DEFAULT_QOS } from "./site.js";

/** These carry what a job's first process needs from its submitter, and go no further. */
export const INPUT_VARIABLE: string = "FAIRWARP_BATCH_INPUT";
export const OPEN_FILES_VARIABLE: string = "FAIRWARP_STEP_OPEN_FILES";
/** The file in which `srun` reports a step while the daemon is away. */
export const MISSED_STEPS_VARIABLE: string = "FAIRWARP_MISSED_STEPS";

/** By these, the processes of a job on several machines find each other. */
export const SPAN_VARIABLES = {
  /** In JSON: each agent's address and port, by its machine's name. */
  agents: "FAIRWARP_AGENTS",
  key: "FAIRWARP_AGENT_KEY",
  role: "FAIRWARP_STEP_ROLE",
  order: "FAIRWARP_STEP_ORDER",
} as const;

/** A null removes what a submitting job's own environment would otherwise hand down. */
type Variables = Record<string, string | null>;

export interface StartingJob {
  number: number;
  arrayIndex: number | null;
  restarts: number;
  settings: JobSettings;
  submission: {
    number: number;
    user: string;
    uid: number;
    gid: number;
    dependency: string | null;
    array: { count: number; min: number; max: number } | null;
  };
}

export interface StartingGang {
  key: string;
  machines: ReadonlyArray<{ name: string; address?: string; port?: number }>;
}

export interface Allocation {
  node: string;
  /** The machine's, all of which a job that asked for none may use. */
  cores: number;
  /** As the machine numbers them. */
  gpuIndexes: number[];
  scratchFolder: string | null;
}

export interface Task {
  step: number;
  rank: number;
  tasks: number;
  cpus: number;
  node: string;
}

function asText(values: Record<string, string | number | null | undefined>): Variables {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value?.toString() ?? null]));
}

function inMebibytes(bytes: number | null | undefined): number | null {
  return bytes ? Math.ceil(bytes / MIB) : null;
}

function stepVariables(task: Task | null): Variables {
  return asText({
    SLURM_STEP_ID: task?.step,
    SLURM_STEPID: task?.step,
    SLURM_STEP_NODELIST: task?.node,
    SLURM_STEP_NUM_NODES: task && 1,
    SLURM_STEP_NUM_TASKS: task?.tasks,
    SLURM_STEP_TASKS_PER_NODE: task?.tasks,
    SLURM_LAUNCH_NODE_IPADDR: task && "127.0.0.1",
    SLURM_SRUN_COMM_HOST: task && "127.0.0.1",
    SLURM_PROCID: task?.rank ?? 0,
    SLURM_LOCALID: task?.rank ?? 0,
    SLURM_GTIDS: Array.from({ length: task?.tasks ?? 1 }, (_, rank) => rank).join(),
  });
}

export function taskVariables(task: Task, keepsTaskCount: boolean): Variables {
  const counts = { SLURM_NTASKS: task.tasks, SLURM_NPROCS: task.tasks, SLURM_TASKS_PER_NODE: task.tasks };
  return { ...stepVariables(task), ...(keepsTaskCount ? {} : asText(counts)) };
}

export function jobVariables(job: StartingJob, { node, cores, gpuIndexes, scratchFolder }: Allocation): Variables {
  const { settings, submission } = job;
  const { ntasks, slurm, maxCpus } = settings;
  const { array } = submission;
  // Fairwarp's own --max-cpus stands for --cpus-per-task where Slurm's options set no count.
  const ownCeiling = slurm?.cpus === undefined && maxCpus ? Math.ceil(maxCpus) : null;
  const cpus = slurm?.cpus ?? ownCeiling ?? Math.max(ntasks ?? 1, Math.ceil(cores));
  const cpusPerTask = slurm?.cpusPerTask ?? (ownCeiling && Math.ceil(ownCeiling / (ntasks ?? 1)));
  const ownGpus = settings.gpus ? gpuIndexes.length : null;
  return {
    ...stepVariables(null),
    ...asText({
      SLURM_CLUSTER_NAME: CLUSTER_NAME,
      SLURM_JOB_ID: job.number,
      SLURM_JOBID: job.number,
      SLURM_JOB_NAME: settings.name,
      SLURM_JOB_USER: submission.user,
      SLURM_JOB_UID: submission.uid,
      SLURM_JOB_GID: submission.gid,
      SLURM_JOB_ACCOUNT: slurm?.account ?? settings.project ?? submission.user,
      SLURM_JOB_PARTITION: slurm?.partition ?? DEFAULT_PARTITION,
      SLURM_JOB_QOS: slurm?.qos ?? DEFAULT_QOS,
      SLURM_JOB_DEPENDENCY: submission.dependency,
      SLURM_JOB_RESERVATION: settings.reservation,
      SLURM_RESTART_COUNT: job.restarts || null,
      SLURM_TMPDIR: scratchFolder,

      SLURM_JOB_NODELIST: node,
      SLURM_NODELIST: node,
      SLURMD_NODENAME: node,
      SLURM_JOB_NUM_NODES: 1,
      SLURM_NNODES: 1,
      SLURM_NODEID: 0,

      // Lightning takes SLURM_NTASKS to mean that srun starts its processes, so it is set only if it was asked for.
      SLURM_NTASKS: ntasks,
      SLURM_NPROCS: ntasks,
      SLURM_NTASKS_PER_NODE: slurm ? slurm.tasksPerNode : ntasks,
      // Open MPI reads its slots from this one, and aborts without it.
      SLURM_TASKS_PER_NODE: ntasks ?? Math.max(1, Math.floor(cpus / (slurm?.cpusPerTask ?? 1))),
      SLURM_CPUS_PER_TASK: cpusPerTask,
      SLURM_CPUS_ON_NODE: cpus,
      SLURM_JOB_CPUS_PER_NODE: cpus,
      SLURM_MEM_PER_NODE:
        slurm?.memoryPerCpuBytes && slurm.origin !== "submit" ? null : inMebibytes(settings.memoryBytes),
      SLURM_MEM_PER_CPU: inMebibytes(slurm?.memoryPerCpuBytes),
      SLURM_GPUS: ownGpus,
      SLURM_GPUS_ON_NODE: ownGpus,
      SLURM_JOB_GPUS: ownGpus && gpuIndexes.join(),
      SLURM_STEP_GPUS: null,
      SLURM_GPUS_PER_TASK: slurm?.gpusPerTask,

      SLURM_ARRAY_JOB_ID: array && submission.number,
      SLURM_ARRAY_TASK_ID: job.arrayIndex,
      SLURM_ARRAY_TASK_COUNT: array?.count,
      SLURM_ARRAY_TASK_MIN: array?.min,
      SLURM_ARRAY_TASK_MAX: array?.max,
      SLURM_ARRAY_TASK_STEP: array && stepOf(array),
    }),
  };
}

/** Indexes that are not evenly spaced have a step of 1. */
function stepOf({ count, min, max }: { count: number; min: number; max: number }): number {
  const step = (max - min) / (count - 1);
  return Number.isInteger(step) ? step : 1;
}

/** Writes a count for each machine as Slurm does: `4(x2),3`. */
export function formatCounts(counts: readonly number[]): string {
  const runs: Array<{ count: number; times: number }> = [];
  for (const count of counts) {
    if (runs.at(-1)?.count === count) runs.at(-1)!.times++;
    else runs.push({ count, times: 1 });
  }
  return runs.map(({ count, times }) => (times > 1 ? `${count}(x${times})` : count)).join();
}

/** What a job on several machines sees instead of, or beside, the variables `ofOne` machine. */
export function gangVariables(
  { ntasks, slurm }: JobSettings,
  { key, machines }: StartingGang,
  ofOne: Variables,
): Variables {
  const nodeList = formatHostlist(machines.map(({ name }) => name));
  const [{ address, port }, nodes] = [machines[0]!, machines.length];
  const agents = machines.slice(1).map((machine) => [machine.name, [machine.address, machine.port]]);
  const onEach = (name: string): string => formatCounts(machines.map(() => Number(ofOne[name])));
  return asText({
    SLURM_JOB_NODELIST: nodeList,
    SLURM_NODELIST: nodeList,
    SLURM_JOB_NUM_NODES: nodes,
    SLURM_NNODES: nodes,
    SLURM_NTASKS: ntasks,
    SLURM_NPROCS: ntasks,
    SLURM_NTASKS_PER_NODE: slurm?.tasksPerNode,
    SLURM_TASKS_PER_NODE: ntasks ? formatCounts(tasksByMachine(ntasks, nodes)) : onEach("SLURM_TASKS_PER_NODE"),
    SLURM_JOB_CPUS_PER_NODE: onEach("SLURM_JOB_CPUS_PER_NODE"),
    SLURM_GPUS: ofOne.SLURM_GPUS && nodes * Number(ofOne.SLURM_GPUS),
    SLURM_LAUNCH_NODE_IPADDR: address,
    // Where PyTorch's ranks meet. The port was free when the job was placed.
    MASTER_ADDR: address,
    MASTER_PORT: port,
    [SPAN_VARIABLES.agents]: JSON.stringify(Object.fromEntries(agents)),
    [SPAN_VARIABLES.key]: key,
  });
}
