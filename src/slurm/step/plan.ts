// Works out what each task of a step runs and sees, from srun's options and the job's variables.
import { readFileSync } from "node:fs";
import { messageOf } from "../../model/errors.js";
import { plural } from "../../model/text.js";
import { threadDefaults } from "../../model/thread-defaults.js";
import { SlurmError } from "../failure.js";
import { type GpuBinding, readGpuBinding } from "../gpu-binding.js";
import { expandHostlist } from "../hostlist.js";
import type { Asked } from "../submission/options.js";
import { splitWords } from "../submission/script.js";
import { taskCountOf } from "../submission/totals.js";
import { expandFilePattern, splitExports } from "../syntax.js";
import { taskVariables } from "../variables.js";

/** What `--export` cannot take away: without these a task could not find its programs, or would escape its share. */
const KEPT_VARIABLES = /^(SLURM|FAIRWARP_|CUDA_|VK_|(LD_PRELOAD|HOME|LOGNAME|PATH|SHELL|USER)$)/;

export class StepPlan {
  readonly tasks: number;
  readonly cpus: number;
  readonly node: string;
  /** How many of the job's GPUs it asked for. Without a number it sees them all. */
  readonly gpus: number | undefined;
  private readonly binding: GpuBinding;
  private readonly threadsPerTask: number;

  constructor(
    private readonly asked: Asked,
    private readonly job: NodeJS.ProcessEnv,
  ) {
    const count = (name: string): number | undefined => Number.parseInt(job[name] ?? "", 10) || undefined;
    const refuse = (slurmWords: string, explanation: string): SlurmError =>
      new SlurmError(`srun: error: Unable to create step for job ${job.SLURM_JOB_ID}: ${slurmWords}`, explanation);
    const [jobCpus, jobTasks, jobGpus] = [
      count("SLURM_JOB_CPUS_PER_NODE") ?? 1,
      count("SLURM_NTASKS"),
      count("SLURM_GPUS"),
    ];
    this.node = job.SLURMD_NODENAME ?? "localhost";
    this.tasks = taskCountOf(asked) ?? jobTasks ?? 1;
    // A count that is only handed down from the job gives way to the number of tasks.
    const inherited = Math.min(count("SLURM_CPUS_PER_TASK") ?? 1, Math.floor(jobCpus / this.tasks) || 1);
    const wanted = this.tasks * (asked.cpusPerTask ?? inherited);
    this.cpus = Math.min(wanted, jobCpus);
    this.threadsPerTask = asked.cpusPerTask ?? count("SLURM_CPUS_PER_TASK") ?? (Math.floor(jobCpus / this.tasks) || 1);
    const { gpusPerTask, tasksPerGpu } = asked;
    this.gpus = Math.max(asked.gpus ?? 0, (gpusPerTask ?? 0) * this.tasks) || undefined;
    const implied = gpusPerTask ? `per_task:${gpusPerTask}` : tasksPerGpu ? `single:${tasksPerGpu}` : "none";
    this.binding = readGpuBinding(asked.gpuBinding ?? implied);

    if (wanted > jobCpus && !asked.overcommit && (asked.cpusPerTask || this.tasks > (jobTasks ?? 1))) {
      throw refuse("More processors requested than permitted", `The job has ${plural(jobCpus, "core")}.`);
    }
    // Slurm shrinks a step with fewer tasks than nodes.
    if (Math.min(asked.nodes ?? 1, asked.ntasks ?? Infinity) > 1) {
      throw new SlurmError(`srun: error: Only allocated 1 nodes asked for ${asked.nodes}`);
    }
    if (asked.nodeList?.some((name) => name !== this.node) || asked.excluded?.includes(this.node)) {
      throw refuse("Requested node configuration is not available", `The job runs on ${this.node} alone.`);
    }
    if ((this.gpus ?? 0) > (jobGpus ?? 0) || asked.otherResources) {
      throw refuse("Invalid generic resource (gres) specification", `The job has ${plural(jobGpus ?? 0, "GPU")}.`);
    }
  }

  /** By rank. */
  commands(words: string[], tasks: number = this.tasks): string[][] {
    const ranks = Array.from({ length: tasks }, (_, rank) => rank);
    return this.asked.multiProgram ? readPrograms(words, ranks) : ranks.map(() => words);
  }

  /** `gpuPositions` are the step's among the job's GPUs, if it was given some to itself. */
  environment(step: number, rank: number, gpuPositions?: readonly number[]): NodeJS.ProcessEnv {
    const { asked, job, tasks, cpus, node } = this;
    const exported = splitExports(asked.export ?? "ALL");
    const keepsAll = exported.some((item) => item.toUpperCase() === "ALL");
    const kept = Object.entries(job).filter(
      ([name]) => keepsAll || exported.includes(name) || KEPT_VARIABLES.test(name),
    );
    const assigned = exported.filter((item) => item.includes("=")).map((item) => item.split(/=(.*)/s));
    const own: NodeJS.ProcessEnv = Object.fromEntries([...kept, ...assigned]);
    const hasDefaults = job.FAIRWARP_THREAD_DEFAULTS !== undefined;
    const variables = {
      ...own,
      ...(hasDefaults && threadDefaults(this.threadsPerTask, (name) => own[name], null)),
      ...taskVariables({ step, rank, tasks, cpus, node }, asked.preserveEnvironment ?? false),
      ...(asked.cpusPerTask ? { SLURM_CPUS_PER_TASK: String(asked.cpusPerTask) } : {}),
      ...this.gpuVariables(rank, gpuPositions),
    };
    return Object.fromEntries(Object.entries(variables).filter(([, value]) => value !== null)) as NodeJS.ProcessEnv;
  }

  private gpuVariables(rank: number, positions: readonly number[] | undefined): NodeJS.ProcessEnv {
    const { CUDA_VISIBLE_DEVICES, SLURM_STEP_GPUS, SLURM_JOB_GPUS } = this.job;
    const at = (items: string[], chosen: readonly number[] | null | undefined): string[] =>
      chosen ? [...new Set(chosen.flatMap((position) => items[position] ?? []))] : items;
    const devices = CUDA_VISIBLE_DEVICES ? at(CUDA_VISIBLE_DEVICES.split(","), positions) : [];
    if (devices.length === 0) return {};
    const indexes = SLURM_STEP_GPUS ?? SLURM_JOB_GPUS;
    return {
      CUDA_VISIBLE_DEVICES: at(devices, this.binding(rank, devices.length)).join(),
      ...(indexes && {
        SLURM_STEP_GPUS: at(indexes.split(","), positions).join(),
        SLURM_GPUS_ON_NODE: String(devices.length),
      }),
    };
  }

  fileName(pattern: string, step: number, rank: number, nodeId?: number): string {
    const { job, node } = this;
    return expandFilePattern(pattern, {
      number: Number(job.SLURM_JOB_ID),
      arrayNumber: Number(job.SLURM_ARRAY_JOB_ID ?? job.SLURM_JOB_ID),
      arrayIndex: job.SLURM_ARRAY_TASK_ID === undefined ? null : Number(job.SLURM_ARRAY_TASK_ID),
      name: job.SLURM_JOB_NAME ?? "",
      user: job.SLURM_JOB_USER ?? "",
      node,
      task: { step, rank, nodeId },
    });
  }
}

/** Each line of a `--multi-prog` file has ranks, or * for the rest, and a command. %t is the rank, and %o its place. */
function readPrograms([file, ...commonWords]: string[], ranks: number[]): string[][] {
  const commands = new Map<number, string[]>();
  try {
    for (const [index, line] of readFileSync(file!, "utf8").split(/\r?\n/).entries()) {
      const [which, ...command] = splitWords(line, `${file}, line ${index + 1}`);
      if (which === undefined) continue;
      const chosen =
        which === "*" ? ranks.filter((rank) => !commands.has(rank)) : expandHostlist(`[${which}]`).map(Number);
      for (const [offset, rank] of chosen.entries()) {
        const filled = command.map((word) => word.replaceAll("%t", String(rank)).replaceAll("%o", String(offset)));
        if (filled.length > 0) commands.set(rank, [...filled, ...commonWords]);
      }
    }
  } catch (error) {
    throw new SlurmError(`srun: error: Unable to read configuration file ${file}`, messageOf(error));
  }
  const missing = ranks.find((rank) => !commands.has(rank));
  if (missing === undefined) return ranks.map((rank) => commands.get(rank)!);
  throw new SlurmError(`srun: error: Configuration file ${file} invalid, no record for task id ${missing}`);
}
