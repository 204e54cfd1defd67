import { CONTEXT_HEADROOM_BYTES } from "../model/gpu.js";
import type { PlacedJob, PlacedState, QueueJob } from "../schedule/snapshot.js";
import type { JobRecord, Run } from "../store/records.js";

/** A job as the planner sees it. */
export function queueJobOf({
  id,
  submission,
  settings,
  usage,
  preemptions,
  lastPreemptedAtMs,
  run,
}: JobRecord): QueueJob {
  const hasUsedGpu = run !== null && (run.gpuSeconds > 0 || usage.gpuMemoryBytes > 0);
  return {
    id,
    user: submission.user,
    priority: settings.priority,
    submittedAtSeconds: submission.submittedAtMs / 1000,
    needs: {
      cores: 0,
      memoryBytes: settings.memoryBytes ?? 0,
      gpus: settings.gpus ?? 0,
      gpuMemoryBytes: settings.gpuMemoryBytes === null ? 0 : settings.gpuMemoryBytes + CONTEXT_HEADROOM_BYTES,
      exclusive: settings.exclusive,
      gpuOptional: settings.gpus === null && !hasUsedGpu,
      machine: settings.requestedNode,
    },
    timeLimitSeconds: settings.timeLimitSeconds,
    preempt: settings.preempt,
    graceSeconds: settings.graceSeconds,
    preemptions,
    lastPreemptedAtSeconds: lastPreemptedAtMs === null ? null : lastPreemptedAtMs / 1000,
    reservation: settings.reservation,
  };
}

export function placedJobOf(job: JobRecord & { run: Run }, machine: string, nowMs: number): PlacedJob {
  const state = placedStateOf(job.run);
  const sinceResumeSeconds = state === "running" || state === "ending" ? (nowMs - job.run.resumedAtMs) / 1000 : 0;
  return {
    ...queueJobOf(job),
    state,
    machine,
    gpuUuids: job.gpuUuids,
    startedAtSeconds: job.run.resumedAtMs / 1000,
    ranSeconds: Math.max(0, job.runSeconds - sinceResumeSeconds),
  };
}

function placedStateOf({ ending, suspended, pausedByUser }: Run): PlacedState {
  if (ending) return "ending";
  if (suspended) return "suspended";
  return pausedByUser ? "paused" : "running";
}
