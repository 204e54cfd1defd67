import type { JobEvent, Moment, Transition } from "../events.js";
import { statusAfter } from "../outcome.js";
import type { Reason } from "../reasons.js";
import { type EndState, type JobRecord, type LiveRun, NO_USAGE, type PlacedRecord } from "../record.js";
import { launchOf } from "./runs.js";

export function whileQueued(job: JobRecord, event: JobEvent, now: Moment): Transition {
  if (event.kind === "start") return started(job, event, now);
  return { job: afterEvent(job, event, now), effects: [] };
}

function afterEvent(job: JobRecord, event: JobEvent, now: Moment): JobRecord {
  const ended = (state: EndState, reason: Reason, exitCode: number | null = null): JobRecord => ({
    ...job,
    phase: { kind: "ended", state, atMs: now.wallMs, exitCode },
    reason,
  });
  switch (event.kind) {
    case "cancel":
      return ended("cancelled", { kind: "cancelled", by: event.by });
    case "interrupt":
      return ended("cancelled", { kind: "interrupted", signal: event.signal }, statusAfter(event.signal));
    case "end":
      return event.fate === "requeued" ? job : ended(event.fate, event.reason);
    case "pause":
    case "resume":
      return { ...job, phase: { kind: "queued", held: event.kind === "pause" } };
    case "requeue":
      return event.hold ? { ...job, phase: { kind: "queued", held: true } } : job;
    case "change":
      return { ...job, settings: { ...job.settings, ...event.changes } };
    default:
      return job;
  }
}

function started(
  job: JobRecord,
  { node, gpuUuids, nodeHasGpus, hasProlog }: Extract<JobEvent, { kind: "start" }>,
  now: Moment,
): Transition {
  const gpuWithheld = nodeHasGpus && job.settings.gpus === null && gpuUuids.length === 0;
  const attempts = job.attempts + 1;
  const run: LiveRun = {
    attempt: attempts,
    node,
    ...(job.pool?.gang && { nodeList: job.pool.gang.machines.map(({ name }) => name) }),
    pid: null,
    gpuUuids,
    ...(gpuWithheld ? { gpuWithheld } : {}),
    ...(hasProlog && { inProlog: true }),
    startedAtMs: now.wallMs,
    runSeconds: 0,
    pauses: [],
    usage: NO_USAGE,
    accountedAtMs: now.wallMs,
    accountedAtUptimeMs: now.uptimeMs,
    warned: false,
    interruption: null,
  };
  const next: PlacedRecord = { ...job, phase: { kind: "running", run }, reason: null, attempts, dependencyMet: true };
  return { job: next, effects: hasProlog ? [] : launchOf(next) };
}
