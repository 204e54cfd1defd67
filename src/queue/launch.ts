import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import type { MachineFacts } from "../executor/executor.js";
import type { Home } from "../host/home.js";
import type { HookRequest } from "../host/hooks.js";
import { variableIn, withVariables } from "../host/linux.js";
import type { ProcessLaunch, StreamLaunch } from "../host/processes.js";
import { makeScratchFolder } from "../host/scratch-folder.js";
import type { JobRecord, Launch, PlacedRecord } from "../jobs/record.js";
import type { GpuNames } from "../model/gpu.js";
import { threadDefaults } from "../model/thread-defaults.js";
import { USUAL_WINDOW } from "../model/window.js";
import { expandFilePattern } from "../slurm/syntax.js";
import { slurmLaunchOf } from "./slurm-launch.js";
import { makeMissedStepsFile } from "./step-reports.js";

export interface LaunchSettings {
  multiUser: boolean;
  logLimitBytes: number;
  gpuNames: GpuNames;
}

function bytes(byteString: string): Buffer {
  return Buffer.from(byteString, "latin1");
}

function ownerOf({ submission: { uid, gid } }: JobRecord, config: LaunchSettings): ProcessLaunch["owner"] {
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

export function hookRequest(job: PlacedRecord, home: Home, config: LaunchSettings): HookRequest {
  const { gpus, exclusive, gpuNames, gpuMemoryBytes, frames, profiling } = job.settings;
  const runDirectory = home.runDirectory(job.id, job.phase.run.attempt);
  return {
    id: job.id,
    runDirectory,
    owner: ownerOf(job, config),
    gpuUuids: job.phase.run.gpuUuids,
    gpuClaim: exclusive ? "exclusive" : gpus === null ? "optional" : "shared",
    gpuNames: gpuNames ?? config.gpuNames,
    gpuMemoryBytes,
    frames,
    profiling,
    ...(job.submission.kind === "adopted" && { adopted: { earlierGpuSeconds: job.phase.run.usage.gpuSeconds } }),
  };
}

/** Makes the run's folders, and says how its process is to be started. */
export function prepareLaunch(
  job: PlacedRecord,
  submitted: Launch,
  home: Home,
  config: LaunchSettings,
  { cores, gpus }: Pick<MachineFacts, "cores" | "gpus">,
): ProcessLaunch {
  // A part runs only the agent that takes the job's tasks. Their output goes to the job's first machine.
  const settings = job.part ? { ...job.settings, output: null, error: null } : job.settings;
  const launch = job.part ? { ...submitted, command: [], script: null } : submitted;
  const { node } = job.phase.run;
  const owner = ownerOf(job, config);
  const runDirectory = home.runDirectory(job.id, job.phase.run.attempt);
  home.makeFolders(config.multiUser);
  mkdirSync(runDirectory);
  chmodSync(runDirectory, 0o711);
  mkdirSync(home.logDirectory(job), { recursive: true, mode: 0o700 });

  const scratchFolder = makeScratchFolder(runDirectory, owner);
  const pathOf = (pattern: string): string => outputPath(job, pattern, node)!;
  const slurm = slurmLaunchOf(job, launch, home, {
    cores,
    gpus,
    scratchFolder,
    pathOf,
    makeMissedStepsFile: () => makeMissedStepsFile(runDirectory, owner),
  });
  const words = launch.command.map(bytes);
  const command =
    launch.script === null ? words : [...spoolScript(launch.script, runDirectory, owner), ...words.slice(1)];
  const environment = slurm.environment.map(bytes);
  // Each of several tasks has thread pools of its own, whoever starts it.
  const threads =
    settings.maxCpus === null ? null : Math.min(settings.maxCpus, settings.slurm?.cpusPerTask ?? cores, cores);
  return {
    id: job.id,
    runDirectory,
    command: [...slurm.launcher, ...command],
    environment: withVariables(environment, {
      ...threadDefaults(threads, (name) => variableIn(environment, name), launch.script),
      FAIRWARP_JOB_ID: job.id,
      FAIRWARP_ARRAY_INDEX: job.arrayIndex?.toString() ?? null,
      FAIRWARP_RESTART_COUNT: String(job.restarts),
      // A job that is submitted by a script may have no TERM, without which full-screen programs refuse to start.
      ...(settings.pty && !launch.environment.some((entry) => entry.startsWith("TERM=")) ? { TERM: "xterm" } : {}),
      FAIRWARP_SCRATCH: scratchFolder,
      ...slurm.variables,
    }),
    cwd: bytes(launch.cwd),
    umask: launch.umask,
    limits: launch.limits,
    nice: launch.nice,
    owner,
    logDirectory: home.logDirectory(job),
    logLimitBytes: config.logLimitBytes,
    stdoutPath: outputPath(job, settings.output, node),
    stderrPath: outputPath(job, settings.error ?? settings.output, node),
    appendOutput: launch.openMode ? launch.openMode === "append" : job.restarts > 0,
    attached: false,
    stream: streamOf(job, launch, home),
    memoryLimitBytes: settings.memoryBytes,
    adopted: launch.adopted,
    image: settings.image ?? undefined,
  };
}

function streamOf(job: PlacedRecord, { windowSize = USUAL_WINDOW }: Launch, home: Home): StreamLaunch | undefined {
  const { id, phase, settings, submission } = job;
  if (job.part || (!submission.attached && !settings.pty)) return undefined;
  const terminal = settings.pty ? windowSize : null;
  return { path: home.streamSocket(id, phase.run.attempt), terminal, awaitsClient: submission.attached };
}

/** Runs the copy taken at submission, as Slurm does. Naming the interpreter lets the home be mounted noexec. */
function spoolScript(script: string, runDirectory: string, owner: ProcessLaunch["owner"]): Buffer[] {
  const path = join(runDirectory, "script");
  writeFileSync(path, bytes(script), { mode: 0o500 });
  if (owner) chownSync(path, owner.uid, owner.gid);
  const [, interpreter = "/bin/sh", argument] = /^#![ \t]*(\S+)[ \t]*(\S(?:.*\S)?)?/.exec(script) ?? [];
  return [bytes(interpreter), ...(argument ? [bytes(argument)] : []), Buffer.from(path)];
}
