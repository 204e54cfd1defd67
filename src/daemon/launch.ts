import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Home } from "../host/home.js";
import type { HookRequest } from "../host/hooks.js";
import { withVariables } from "../host/linux.js";
import type { ProcessLaunch } from "../host/processes.js";
import { expandFilePattern } from "../model/slurm-syntax.js";
import { MIB } from "../model/units.js";
import type { JobRecord, Launch } from "../store/records.js";
import type { Config } from "./config.js";

type LaunchConfig = Pick<Config, "node" | "multiUser" | "logLimitBytes">;

function bytes(byteString: string): Buffer {
  return Buffer.from(byteString, "latin1");
}

function ownerOf({ submission: { uid, gid } }: JobRecord, config: LaunchConfig): ProcessLaunch["owner"] {
  // A job that another user queued must never run as root, even if the daemon comes back without --multi-user.
  return config.multiUser || uid !== process.getuid!() ? { uid, gid } : null;
}

/** Where a stream goes, by the job's pattern for it. */
export function outputPath(job: JobRecord, pattern: string | null, node: string): string | null {
  if (pattern === null) return null;
  const { number, arrayIndex, submission, settings } = job;
  const values = {
    number,
    arrayNumber: submission.number,
    arrayIndex,
    name: settings.name,
    user: submission.user,
    node,
  };
  return resolve(submission.cwd, expandFilePattern(pattern, values));
}

export function hookRequest(job: JobRecord, home: Home, config: LaunchConfig): HookRequest {
  const { gpuMemoryBytes, frames, profiling } = job.settings;
  const runDirectory = home.runDirectory(job);
  return {
    id: job.id,
    runDirectory,
    owner: ownerOf(job, config),
    gpuUuids: job.gpuUuids,
    gpuMemoryBytes,
    frames,
    profiling,
  };
}

/** Makes the run's folders, and says how its process is to be started. */
export function prepareLaunch(job: JobRecord, launch: Launch, home: Home, config: LaunchConfig): ProcessLaunch {
  const { settings, submission } = job;
  const owner = ownerOf(job, config);
  const runDirectory = home.runDirectory(job);
  mkdirSync(runDirectory);
  chmodSync(runDirectory, 0o711);
  mkdirSync(home.logDirectory(job), { recursive: true, mode: 0o700 });

  const words = launch.command.map(bytes);
  const command =
    launch.script === null ? words : [...spoolScript(launch.script, runDirectory, owner), ...words.slice(1)];
  return {
    id: job.id,
    runDirectory,
    command,
    environment: withVariables(launch.environment.map(bytes), {
      FAIRWARP_JOB_ID: job.id,
      FAIRWARP_ARRAY_INDEX: job.arrayIndex?.toString() ?? null,
      FAIRWARP_RESTART_COUNT: String(job.restarts),
      ...(submission.batchScript ? slurmVariables(job, config.node) : {}),
    }),
    cwd: bytes(launch.cwd),
    umask: launch.umask,
    owner,
    logDirectory: home.logDirectory(job),
    logLimitBytes: config.logLimitBytes,
    stdoutPath: outputPath(job, settings.output, config.node),
    stderrPath: outputPath(job, settings.error ?? settings.output, config.node),
    appendOutput: launch.openMode ? launch.openMode === "append" : job.restarts > 0,
    attached: submission.attached,
    memoryLimitBytes: settings.memoryBytes,
  };
}

/** Runs the copy taken at submission, as Slurm does. Naming the interpreter lets the home be mounted noexec. */
function spoolScript(script: string, runDirectory: string, owner: ProcessLaunch["owner"]): Buffer[] {
  const path = join(runDirectory, "script");
  writeFileSync(path, bytes(script), { mode: 0o500 });
  if (owner) chownSync(path, owner.uid, owner.gid);
  const [, interpreter = "/bin/sh", argument] = /^#![ \t]*(\S+)[ \t]*(\S(?:.*\S)?)?/.exec(script) ?? [];
  return [bytes(interpreter), ...(argument ? [bytes(argument)] : []), Buffer.from(path)];
}

/** A null removes what a submitting job's own environment would otherwise hand down. */
function slurmVariables(job: JobRecord, node: string): Record<string, string | null> {
  const { settings, submission } = job;
  const text = (value: number | null | undefined): string | null => value?.toString() ?? null;
  const gpus = settings.gpus ? job.gpuUuids.length : null;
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
