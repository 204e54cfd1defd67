// Which of a step's tasks run on which of its job's machines.
import { sum } from "../../model/statistics.js";
import { tasksByMachine } from "../../model/steps.js";
import { SlurmError } from "../failure.js";
import { expandHostlist, formatHostlist } from "../hostlist.js";
import type { Asked } from "../submission/options.js";
import { formatCounts } from "../variables.js";

export interface StepLayout {
  nodes: string[];
  /** How many tasks each has. */
  tasks: number[];
}

/** One machine's tasks among those of the whole step. */
export interface RankRange {
  first: number;
  count: number;
  total: number;
}

/** The ways in which the step could lie, best first. There are none where only this machine can be used. */
export function layoutsOf(asked: Asked, job: NodeJS.ProcessEnv): StepLayout[] {
  const all = expandHostlist(job.SLURM_JOB_NODELIST ?? "");
  if (all.length < 2 || job.SLURMD_NODENAME !== all[0]) return [];
  const named = asked.nodeList ?? [];
  const usable = all.filter((name) => !asked.excluded?.includes(name) && (named.length === 0 || named.includes(name)));
  if ((asked.nodes ?? 0) > all.length) {
    throw new SlurmError(`srun: error: Only allocated ${all.length} nodes asked for ${asked.nodes}`);
  }
  if (usable.length < Math.max(1, named.length, asked.nodes ?? 0)) {
    const slurmWords = `Unable to create step for job ${job.SLURM_JOB_ID}: Requested node configuration is not available`;
    throw new SlurmError(`srun: error: ${slurmWords}`, `The job runs on ${job.SLURM_JOB_NODELIST}.`);
  }

  const tasksPerNode = asked.tasksPerNode ?? (Number(job.SLURM_NTASKS_PER_NODE) || undefined);
  const filled = asked.ntasks && asked.tasksPerNode ? Math.ceil(asked.ntasks / asked.tasksPerNode) : Infinity;
  const count = Math.min(asked.nodes ?? filled, usable.length, asked.ntasks ?? Infinity);
  const jobTasks = Number(job.SLURM_NTASKS) || all.length;
  const total = asked.ntasks ?? (tasksPerNode ? count * tasksPerNode : Math.ceil((jobTasks * count) / all.length));
  const shifts =
    count === usable.length ? [0] : [...usable.keys()].map((at) => (at + (asked.relative ?? 0)) % usable.length);
  return shifts.slice(0, asked.relative === undefined ? undefined : 1).map((shift) => ({
    nodes: [...usable, ...usable].slice(shift, shift + count),
    tasks: tasksByMachine(total, count),
  }));
}

export function ranksOn(node: string, { nodes, tasks }: StepLayout): RankRange {
  const at = nodes.indexOf(node);
  return { first: sum(tasks.slice(0, Math.max(0, at))), count: tasks[at] ?? 0, total: sum(tasks) };
}

/** The options of a step on one machine that has this machine's tasks. */
export function askedOfOne(asked: Asked, node: string, layout: StepLayout): Asked {
  const { nodes, nodeList, excluded, tasksPerNode, gpus, ...rest } = asked;
  return {
    ...rest,
    ntasks: ranksOn(node, layout).count || layout.tasks[0],
    gpus: gpus && asked.gpusInAll ? Math.ceil(gpus / layout.nodes.length) : gpus,
    // Ranks on several machines would otherwise wait for ever for one that has failed.
    killOnBadExit: asked.killOnBadExit ?? layout.nodes.length > 1,
  };
}

/** What a task sees of the whole step, over what it would in a step on one machine. */
export function layoutVariables(
  layout: StepLayout,
  localRank: number,
  job: NodeJS.ProcessEnv,
  keepsTaskCount: boolean,
): NodeJS.ProcessEnv {
  const node = job.SLURMD_NODENAME!;
  const { first, count, total } = ranksOn(node, layout);
  const [nodeCount, nodeId] = [layout.nodes.length, layout.nodes.indexOf(node)];
  const counts = { SLURM_NTASKS: total, SLURM_NPROCS: total, SLURM_NNODES: nodeCount };
  // torchrun reads its options from these, and so needs none for the rendezvous.
  const ofTorchrun = {
    PET_NNODES: nodeCount,
    PET_NODE_RANK: nodeId,
    PET_MASTER_ADDR: job.MASTER_ADDR,
    PET_MASTER_PORT: job.MASTER_PORT,
  };
  const beginsAtMaster = layout.nodes[0] === expandHostlist(job.SLURM_JOB_NODELIST!)[0];
  const values = {
    SLURM_PROCID: first + localRank,
    SLURM_NODEID: nodeId,
    SLURM_GTIDS: Array.from({ length: count }, (_, at) => first + at).join(),
    SLURM_STEP_NODELIST: formatHostlist(layout.nodes),
    SLURM_STEP_NUM_NODES: nodeCount,
    SLURM_STEP_NUM_TASKS: total,
    SLURM_STEP_TASKS_PER_NODE: formatCounts(layout.tasks),
    SLURM_LAUNCH_NODE_IPADDR: job.SLURM_LAUNCH_NODE_IPADDR,
    SLURM_SRUN_COMM_HOST: job.SLURM_LAUNCH_NODE_IPADDR,
    ...(!keepsTaskCount && { ...counts, SLURM_TASKS_PER_NODE: formatCounts(layout.tasks) }),
    ...(nodeCount > 1 && total === nodeCount && beginsAtMaster && ofTorchrun),
  };
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, value?.toString()]));
}
