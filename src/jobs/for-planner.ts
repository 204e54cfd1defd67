import { CONTEXT_HEADROOM_BYTES } from "../model/gpu.js";
import { accountOfProject } from "../model/project.js";
import type { Start } from "../schedule/plan.js";
import type { PlacedJob, QueueJob } from "../schedule/snapshot.js";
import { isPlaced, isSuspended, type JobRecord, type PlacedRecord } from "./record.js";

/** A profiling run has no hook that could keep it off a card later, so it counts from its start. */
export function usesItsGpu({ phase, usage, settings }: PlacedRecord): boolean {
  const { run } = phase;
  return run.usage.gpuSeconds > 0 || usage.gpuMemoryBytes > 0 || run.waitedForGpu === true || settings.profiling;
}

/** What a job with no cap holds on each of its GPUs. One that has them to itself is taken to want all of each. */
function undeclaredGpuBytesOf(job: JobRecord): number {
  if (!isPlaced(job) || job.settings.exclusive) return 0;
  const { undeclaredGpuMemoryBytes = 0, gpuUuids } = job.phase.run;
  return undeclaredGpuMemoryBytes / Math.max(1, gpuUuids.length);
}

/** A job as the planner sees it. */
export function queueJobOf(job: JobRecord): QueueJob {
  const { id, submission, settings, preemptions, lastPreemptedAtMs } = job;
  return {
    id,
    user: submission.user,
    ...(settings.project !== null && { projectAccount: accountOfProject(settings.project) }),
    priority: settings.priority,
    submittedAtSeconds: submission.submittedAtMs / 1000,
    needs: {
      cores: 0,
      memoryBytes: settings.memoryBytes ?? (isPlaced(job) ? (job.phase.run.undeclaredMemoryBytes ?? 0) : 0),
      gpus: settings.gpus ?? 0,
      gpuMemoryBytes:
        settings.gpuMemoryBytes === null ? undeclaredGpuBytesOf(job) : settings.gpuMemoryBytes + CONTEXT_HEADROOM_BYTES,
      exclusive: settings.exclusive,
      gpuOptional: settings.gpus === null && !(isPlaced(job) && usesItsGpu(job)),
      machine: settings.requestedNode,
      // Once the job has a gang, each of its machines plans only for its own part.
      ...(settings.nodes > 1 && !job.pool?.gang && { nodes: settings.nodes, among: settings.slurm?.eligibleNodes }),
    },
    timeLimitSeconds: settings.timeLimitSeconds,
    preempt: settings.preempt,
    graceSeconds: settings.graceSeconds,
    preemptions,
    lastPreemptedAtSeconds: lastPreemptedAtMs === null ? null : lastPreemptedAtMs / 1000,
    reservation: settings.reservation,
  };
}

export function placedJobOf(job: PlacedRecord, machine: string): PlacedJob {
  const { kind, run } = job.phase;
  const resumedAtMs = run.pauses.findLast(({ untilMs }) => untilMs !== null)?.untilMs ?? run.startedAtMs;
  const sinceResumeSeconds = kind === "paused" ? 0 : (run.accountedAtMs - resumedAtMs) / 1000;
  return {
    ...queueJobOf(job),
    state: isSuspended(job) ? "suspended" : kind,
    machine,
    gpuUuids: run.gpuUuids,
    startedAtSeconds: resumedAtMs / 1000,
    ranSeconds: Math.max(0, run.runSeconds - sinceResumeSeconds),
    promisedEndSeconds: job.part || run.isStalled ? undefined : promisedEndOf(job),
    ...(job.settings.nodes > 1 && { gangSize: job.settings.nodes }),
    busyness: (run.usage.cpuSeconds + run.usage.gpuSeconds) / (run.runSeconds || 1),
  };
}

/** Only for a job whose user's pauses put off its end. While the planner alone holds it, that is not its user's doing. */
function promisedEndOf({ phase, settings: { timeLimitSeconds } }: PlacedRecord): number | undefined {
  const { accountedAtMs, runSeconds, userPausedSeconds = 0 } = phase.run;
  const isPutOff = phase.kind === "paused" ? phase.by !== "planner" : userPausedSeconds > 0;
  if (timeLimitSeconds === null || !isPutOff) return undefined;
  return accountedAtMs / 1000 + timeLimitSeconds - runSeconds - userPausedSeconds;
}

/** A job that is about to start counts as running, so that its room is not given away twice. */
export function startingJobOf(job: QueueJob, { machine, gpuUuids }: Omit<Start, "job">, nowSeconds: number): PlacedJob {
  return { ...job, state: "running", machine, gpuUuids, startedAtSeconds: nowSeconds, ranSeconds: 0 };
}
