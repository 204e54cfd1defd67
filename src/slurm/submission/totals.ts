// Turns what Slurm's options ask for into a job's settings, and checks that a machine could meet it.
import type { SlurmDetails } from "../../model/job.js";
import type { NodeStatus } from "../../model/lab.js";
import { plural, quoted } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import type { RequestOptions } from "../backend.js";
import { parseArray } from "../syntax.js";
import type { Asked } from "./options.js";

export type NodeSize = Pick<NodeStatus, "name" | "cores" | "memoryBytes"> & { gpus: readonly unknown[] };

/** Hears of what cannot be had, in Slurm's words and in ours. If it returns, the job goes ahead without that. */
export type Objection = (slurmWords: string, explanation: string) => void;

const UNAVAILABLE = "Requested node configuration is not available";
const BAD_RESOURCE = "Invalid generic resource (gres) specification";

/** Undefined where the options leave it open. */
export function taskCountOf({ ntasks, tasksPerNode, gpus, gpusPerTask, tasksPerGpu }: Asked): number | undefined {
  const byGpus = gpus && (tasksPerGpu ? gpus * tasksPerGpu : gpusPerTask && Math.floor(gpus / gpusPerTask));
  return ntasks ?? tasksPerNode ?? (byGpus || undefined);
}

function gpuCountOf({ gpus, gpusPerTask, tasksPerGpu }: Asked, tasks: number): number | null | undefined {
  if (gpusPerTask) return Math.max(gpus ?? 0, gpusPerTask * tasks);
  return tasksPerGpu && !gpus ? Math.ceil(tasks / tasksPerGpu) : gpus;
}

function candidatesFor(
  { nodes = 1, nodeList = [], excluded = [] }: Asked,
  all: NodeSize[],
  object: Objection,
): NodeSize[] {
  if (Math.max(nodes, nodeList.length) > 1)
    object("Node count specification invalid", "`submit` runs a script on one machine, unless it is given --nodes.");
  const unknown = nodeList.find((wanted) => !all.some(({ name }) => name === wanted));
  if (unknown !== undefined) object("Invalid node name specified", `There is no machine ${quoted(unknown)}.`);
  const named = nodeList.length === 1 && unknown === undefined ? all.filter(({ name }) => name === nodeList[0]) : all;
  const left = named.filter(({ name }) => !excluded.includes(name));
  if (left.length === 0) object(UNAVAILABLE, "--exclude leaves no machine.");
  return left.length > 0 ? left : all;
}

export function nodeCountOf({ nodes, nodeList = [], ntasks, tasksPerNode }: Asked): number {
  const wanted = nodes ?? Math.max(1, nodeList.length, ntasks && tasksPerNode ? Math.ceil(ntasks / tasksPerNode) : 1);
  // Slurm shrinks a job that has fewer tasks than nodes.
  return Math.min(wanted, ntasks ?? Infinity);
}

export function totalTasksOf(asked: Asked): number {
  return asked.ntasks ?? nodeCountOf(asked) * (taskCountOf(askedOfEach(asked)) ?? 1);
}

function askedOfEach(asked: Asked): Asked {
  const each = (total: number): number => Math.ceil(total / nodeCountOf(asked));
  const { ntasks, gpus, gpusInAll } = asked;
  return {
    ...asked,
    nodes: 1,
    nodeList: [],
    ntasks: ntasks && each(ntasks),
    gpus: gpus && gpusInAll ? each(gpus) : gpus,
  };
}

/** A script's own lines have never spread a job of `submit` over machines, so there only `maySpan` lets them. */
export function settle(
  asked: Asked,
  origin: SlurmDetails["origin"],
  all: NodeSize[],
  object: Objection,
  maySpan: boolean = origin !== "submit",
): RequestOptions {
  const nodes = nodeCountOf(asked);
  const { nodeList = [], excluded = [] } = asked;
  const isOnlyImplied = asked.nodes === undefined && nodeList.length < 2 && all.length === 1;
  if (!maySpan || isOnlyImplied) return settleOnOne(asked, origin, all, object);
  if (nodes === 1) return settleOnOne({ ...asked, nodes: 1 }, origin, all, object);

  const unknown = nodeList.find((wanted) => !all.some(({ name }) => name === wanted));
  if (unknown !== undefined) object("Invalid node name specified", `There is no machine ${quoted(unknown)}.`);
  const eligible = all.filter(
    ({ name }) => (nodeList.length === 0 || nodeList.includes(name)) && !excluded.includes(name),
  );
  if (eligible.length < nodes) {
    const advice = nodeList.length > 0 ? " With --nodelist, name all of them." : "";
    object("Node count specification invalid", `It needs ${nodes} machines, and can have ${eligible.length}.${advice}`);
  }
  const { requestedNode, ...each } = settleOnOne(
    askedOfEach(asked),
    origin,
    eligible.length > 0 ? eligible : all,
    object,
  );
  const eligibleNodes = eligible.length < all.length ? eligible.map(({ name }) => name) : undefined;
  const slurm = withoutUndefined({ ...each.slurm!, eligibleNodes });
  return withoutUndefined({ ...each, nodes, ntasks: each.ntasks && totalTasksOf(asked), slurm });
}

function settleOnOne(asked: Asked, origin: SlurmDetails["origin"], all: NodeSize[], object: Objection): RequestOptions {
  const machines = candidatesFor(asked, all, object);
  const most = (amount: (machine: NodeSize) => number): number => Math.max(...machines.map(amount));
  const cores = most((machine) => Math.ceil(machine.cores));
  const ntasks = taskCountOf(asked);

  if (asked.otherResources) object(BAD_RESOURCE, `${quoted(asked.otherResources)} is not a GPU request.`);
  let gpus = gpuCountOf(asked, ntasks ?? 1);
  const mostGpus = most((machine) => machine.gpus.length);
  // `submit` leaves a plain --gpus or --mem for the daemon to refuse, since running without them would be wrong.
  if (gpus && gpus > mostGpus && (origin !== "submit" || gpus !== asked.gpus)) {
    object(mostGpus === 0 ? BAD_RESOURCE : UNAVAILABLE, `No machine has ${plural(gpus, "GPU")}.`);
    gpus = asked.gpus;
  }

  const { cpusPerTask, cpusPerGpu, minCpus = 1 } = asked;
  const cpusOfTasks = (asked.overcommit ? 1 : (ntasks ?? 1)) * (cpusPerTask ?? 1);
  const cpusOfGpus = cpusPerTask ? 0 : (cpusPerGpu ?? 0) * (gpus ?? 0);
  const cpus = Math.max(cpusOfTasks, cpusOfGpus, minCpus);
  if (cpus > cores) object("More processors requested than permitted", `No machine has ${plural(cpus, "core")}.`);
  const wholeMachine = asked.exclusive && !gpus;
  // With `submit`, a number of tasks alone has never set a ceiling.
  const capped = Boolean(cpusPerTask || cpusOfGpus || (origin !== "submit" && ntasks && !wholeMachine));

  const mostMemoryBytes = most((machine) => machine.memoryBytes);
  const byUnit = (asked.memoryPerCpuBytes ?? 0) * cpus || (asked.memoryPerGpuBytes ?? 0) * (gpus ?? 0) || undefined;
  let memoryBytes = asked.memoryBytes === 0 ? mostMemoryBytes : (asked.memoryBytes ?? byUnit);
  if (memoryBytes && memoryBytes > mostMemoryBytes && (origin !== "submit" || memoryBytes === byUnit)) {
    object(UNAVAILABLE, `No machine has ${formatSize(memoryBytes)} of memory.`);
    memoryBytes = mostMemoryBytes;
  }

  const { partition, account, qos, comment, wckey, constraint, nice, requeue, tasksPerNode, gpusPerTask } = asked;
  const { name, priority, exclusive, timeLimitSeconds, signal, beginAt, dependency, hold, reservation, array } = asked;
  const { chdir, output, error, openMode, notify, notifyAddress } = asked;
  const slurm: SlurmDetails = {
    origin,
    cpus: wholeMachine ? cores : capped || origin !== "submit" ? cpus : undefined,
    arrayLimit: (array && parseArray(array).limit) || undefined,
    memoryPerCpuBytes: (!asked.memoryBytes && asked.memoryPerCpuBytes) || undefined,
    ...{ partition, account, qos, comment, wckey, constraint, nice, requeue, tasksPerNode, cpusPerTask, gpusPerTask },
  };
  return withoutUndefined({
    ...{ name, priority, exclusive, timeLimitSeconds, signal, beginAt, dependency, hold, reservation, array },
    ...{ chdir, export: asked.export, output, error, openMode, notify, notifyAddress, ntasks, gpus, memoryBytes },
    maxCpus: capped ? cpus : undefined,
    preempt: requeue === undefined ? undefined : requeue ? "requeue" : "suspend",
    requestedNode:
      machines.length < all.length || asked.nodeList?.[0] === machines[0]!.name ? machines[0]!.name : undefined,
    slurm: withoutUndefined(slurm),
  });
}

function withoutUndefined<Fields extends object>(fields: Fields): Fields {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined)) as Fields;
}
