import type { Preemption } from "../../schedule/plan.js";
import type { Effect, JobEvent, Moment, RunEvent, Transition } from "../events.js";
import { asksToStop, outcomeOf } from "../outcome.js";
import { describeIdleness, farewellNote, type Reason } from "../reasons.js";
import { type Fate, isLogin, isPlaced, isSuspended, type JobRecord, type Phase, type PlacedRecord } from "../record.js";
import { accounted, afterRun, launchOf, pausesAfter, withRun } from "./runs.js";
import { stepEnded, stepStarted, withMissedSteps } from "./steps.js";

/** A job needs a moment to set up its handler, or the warning would kill it. */
const EARLIEST_WARNING_SECONDS = 0.5;
/** Slurm looks at time limits this often, and scripts whose warning is due from the start rely on the delay. */
const SLURM_CHECK_SECONDS = 30;

/** For a job that is running, paused or ending. */
export function whilePlaced(job: PlacedRecord, event: JobEvent, now: Moment): Transition {
  if (event.kind === "exited") return exited(job, event, now);
  if (event.kind === "never-began") return withdrawn(job, now);
  if (event.kind === "restored") {
    const end = { endedAtMs: job.phase.run.accountedAtMs, exitCode: null, reason: { kind: "restored" } } as const;
    return { job: afterRun(job, { ...end, state: "lost" }, false), effects: [] };
  }
  if (isLogin(job) && event.kind !== "measured" && event.kind !== "change") return { job, effects: [] };
  // The time since the last event belongs to the phase that the job was in, so it is counted first.
  const counted = accounted(job, now, event.kind === "measured" ? event.usage : undefined);
  const next = afterEvent(counted.job, event, now);
  // A run that is told to go before it has any processes need not wait for its prolog.
  if (next && isPlaced(next.job) && next.job.phase.kind === "ending" && next.job.phase.run.inProlog)
    return withdrawn(next.job, now);
  return next ? { job: next.job, effects: [...counted.effects, ...next.effects] } : { job, effects: [] };
}

/** Null for an event that does not fit the phase. */
function afterEvent(job: PlacedRecord, event: JobEvent, now: Moment): Transition | null {
  const { phase, settings } = job;
  const byUser = phase.kind === "paused" && phase.by !== "planner";
  const byPlanner = isSuspended(job);
  switch (event.kind) {
    case "executed":
      return { job: withRun(job, { pid: event.pid }), effects: [] };
    case "prolog-done":
      return phase.run.inProlog
        ? { job: withRun(job, { inProlog: false }), effects: [...launchOf(job), ...standingOrders(job)] }
        : null;
    case "holds-memory":
      return { job: withRun(job, { undeclaredMemoryBytes: event.bytes }), effects: [] };
    case "holds-gpu-memory":
      return { job: withRun(job, { undeclaredGpuMemoryBytes: event.bytes }), effects: [] };
    case "idle": {
      const idleSinceMs = now.wallMs - 1000 * event.quietSeconds;
      return {
        job: withRun(job, { idleSinceMs }),
        effects: [{ kind: "note", text: describeIdleness(event.quietSeconds) }],
      };
    }
    case "busy":
      return { job: withRun(job, { idleSinceMs: undefined }), effects: [] };
    case "taken-over":
      return { job: withRun(job, { pid: event.pid }), effects: standingOrders(job) };
    case "measured":
      return heldToTimeLimit(job, now);
    case "over-gpu-memory": {
      if (phase.kind === "ending") return null;
      const { usedBytes } = event;
      const reason: Reason = { kind: "out-of-gpu-memory", usedBytes, limitBytes: settings.gpuMemoryBytes ?? 0 };
      return event.fatal ? toldToGo(job, "failed", reason, now) : { job: { ...job, reason }, effects: [] };
    }
    case "waited-for-gpu":
      return phase.run.waitedForGpu ? null : { job: withRun(job, { waitedForGpu: true }), effects: [] };
    case "cancel":
      return toldToGo(job, "cancelled", { kind: "cancelled", by: event.by }, now, event.force ? 0 : undefined);
    case "requeue":
      return phase.kind === "ending" ? null : requeued(job, event, now);
    case "step-start":
    case "step-end": {
      const next =
        event.kind === "step-start"
          ? stepStarted(job, event.step, now)
          : stepEnded(job, event.number, event.outcome, now);
      return next && { job: next, effects: [] };
    }
    case "steps-missed":
      return { job: withMissedSteps(job, event.steps), effects: [] };
    case "end":
      return toldToGo(job, event.fate, event.reason, now, event.graceSeconds);
    case "preempt":
      return phase.kind === "ending" ? null : preempted(job, event.preemption, byUser, now);
    case "unsuspend":
      if (!byPlanner) return null;
      // The planner has given it room afresh, for all the time that it has left.
      return frozen(
        withRun(job, { userPausedSeconds: 0 }),
        byUser,
        false,
        byUser ? { kind: "paused", by: null } : null,
        now,
      );
    case "stall": {
      const { machine } = event;
      const isStalled = machine !== null;
      if (phase.kind === "ending" || isStalled === Boolean(phase.run.isStalled) || (isStalled && byUser)) return null;
      const reason: Reason | null = isStalled ? { kind: "part-suspended", machine } : null;
      return frozen(withRun(job, { isStalled }), isStalled, byPlanner, byPlanner ? job.reason : reason, now);
    }
    case "pause":
      if (phase.run.isStalled) return { job: withRun(job, { isStalled: false }), effects: [] };
      if (phase.kind === "ending" || byUser) return null;
      return frozen(job, true, byPlanner, byPlanner ? job.reason : { kind: "paused", by: event.by }, now);
    case "resume":
      return byUser && !phase.run.isStalled ? frozen(job, false, byPlanner, byPlanner ? job.reason : null, now) : null;
    case "change": {
      const warned = phase.run.warned && event.changes.timeLimitSeconds === undefined;
      return { job: withRun({ ...job, settings: { ...settings, ...event.changes } }, { warned }), effects: [] };
    }
    case "signal":
      return { job, effects: [{ kind: "signal", signal: event.signal, scope: event.scope }] };
    case "interrupt": {
      const { signal } = event;
      // A paused program could not act on Ctrl-C.
      if (phase.kind === "paused" && asksToStop(signal))
        return toldToGo(job, "cancelled", { kind: "interrupted", signal }, now);
      const interruption = { signal, atMs: now.wallMs };
      return { job: withRun(job, { interruption }), effects: [{ kind: "signal", signal, scope: "group" }] };
    }
    default:
      return null;
  }
}

/** A job's processes are stopped while its user, the planner or both want them to be. */
function frozen(
  job: PlacedRecord,
  byUser: boolean,
  byPlanner: boolean,
  reason: Reason | null,
  now: Moment,
): Transition {
  const isFrozen = byUser || byPlanner;
  const run = { ...job.phase.run, pauses: pausesAfter(job.phase.run, isFrozen, now.wallMs) };
  const by = byUser && byPlanner ? "both" : byUser ? "user" : "planner";
  const phase: Phase = isFrozen ? { kind: "paused", run, by } : { kind: "running", run };
  return { job: { ...job, phase, reason }, effects: [{ kind: "freeze", frozen: isFrozen }] };
}

function requeued(
  job: PlacedRecord,
  { by, hold, warn }: Extract<JobEvent, { kind: "requeue" }>,
  now: Moment,
): Transition {
  // A job often requeues itself from the handler of its warning, which a second warning would start afresh.
  const warns = warn && !job.phase.run.warned;
  const told = toldToGo(job, "requeued", { kind: "requeued", by }, now, undefined, warns);
  return hold ? { ...told, job: { ...told.job, phase: { ...told.job.phase, thenHeld: true } as Phase } } : told;
}

function preempted(job: PlacedRecord, preemption: Preemption, byUser: boolean, now: Moment): Transition {
  const victim = { ...job, preemptions: job.preemptions + 1, lastPreemptedAtMs: now.wallMs };
  const reason: Reason = { kind: "preempted", preemption };
  if (preemption.mode === "suspend") return frozen(victim, byUser, true, reason, now);
  const endedAs = preemption.ground === "overstay" ? "timeout" : "cancelled";
  return toldToGo(victim, preemption.mode === "cancel" ? endedAs : "requeued", reason, now);
}

/** The job gets TERM, or its own warning signal before a requeue, and KILL after the grace. */
function toldToGo(
  job: PlacedRecord,
  fate: Fate,
  reason: Reason,
  now: Moment,
  graceSeconds: number = job.settings.graceSeconds,
  mayWarn: boolean = true,
): Transition {
  // A requeue can still become final, but not the other way round.
  const isDecided = job.phase.kind === "ending" && job.phase.fate !== "requeued";
  const run = { ...job.phase.run, pauses: pausesAfter(job.phase.run, false, now.wallMs) };
  const next: JobRecord = isDecided ? job : { ...job, phase: { kind: "ending", run, fate }, reason };
  const note = isDecided ? undefined : farewellNote(reason, job.submission.user);
  if (fate !== "requeued") {
    return { job: next, effects: [{ kind: "terminate", signal: "SIGTERM", graceSeconds, note }] };
  }
  const term: Effect = { kind: "signal", signal: "SIGTERM", scope: "checkpoint" };
  const notice = mayWarn && job.settings.signal ? warning(job) : term;
  return { job: next, effects: [{ kind: "terminate", signal: "SIGCONT", graceSeconds, note }, notice] };
}

function heldToTimeLimit(job: PlacedRecord, now: Moment): Transition {
  const { timeLimitSeconds: limitSeconds, signal } = job.settings;
  const { runSeconds, warned } = job.phase.run;
  // A job on several machines is timed by its first.
  if (limitSeconds === null || job.phase.kind !== "running" || job.part) return { job, effects: [] };
  if (runSeconds >= limitSeconds) return toldToGo(job, "timeout", { kind: "time-limit", limitSeconds }, now);
  const isDue = signal && runSeconds >= warningDueSeconds(job, limitSeconds, signal.beforeSeconds);
  return isDue && !warned ? { job: withRun(job, { warned: true }), effects: [warning(job)] } : { job, effects: [] };
}

function warningDueSeconds({ settings }: PlacedRecord, limitSeconds: number, beforeSeconds: number): number {
  if (settings.slurm && beforeSeconds >= limitSeconds) return Math.min(SLURM_CHECK_SECONDS, limitSeconds / 2);
  return Math.max(limitSeconds - beforeSeconds, EARLIEST_WARNING_SECONDS);
}

function warning({ settings: { signal, slurm }, submission }: PlacedRecord): Effect {
  // A job with tasks has srun as its first process, which passes the signal on.
  const scope = (submission.batchScript || slurm) && !signal!.toShell ? "steps" : "leader";
  return { kind: "signal", signal: `SIG${signal!.name}` as NodeJS.Signals, scope };
}

/** A pause lifts when a daemon dies, and that daemon may have died between recording an end and sending its signal. */
function standingOrders({ phase, settings }: PlacedRecord): Effect[] {
  if (phase.kind === "paused") return [{ kind: "freeze", frozen: true }];
  return phase.kind === "ending" ? [{ kind: "terminate", signal: "SIGCONT", graceSeconds: settings.graceSeconds }] : [];
}

function exited(
  job: PlacedRecord,
  { exit, usage, gpu }: Extract<RunEvent, { kind: "exited" }>,
  now: Moment,
): Transition {
  const { endedAtMs } = exit;
  // Only its parent learns how a process ended.
  const exitCode = job.submission.kind === "job" ? exit.exitCode : null;
  const endedAt = { wallMs: endedAtMs, uptimeMs: now.uptimeMs - Math.max(0, now.wallMs - endedAtMs) };
  const counted = accounted(job, endedAt, usage);
  const { state, reason, isRetried } = outcomeOf(job, exit);
  const spent = { ...counted.job, gpu, retriesUsed: job.retriesUsed + Number(isRetried) };
  return {
    job: afterRun(spent, { endedAtMs, exitCode, state, reason }, isRetried),
    effects: [...counted.effects, { kind: "discard-folder", attempt: job.phase.run.attempt }],
  };
}

/** What its user asked for meanwhile still holds: a pause becomes a hold, and a cancellation stands. */
function withdrawn(job: PlacedRecord, now: Moment): Transition {
  const { phase } = job;
  const next: JobRecord =
    phase.kind === "ending" && phase.fate === "cancelled"
      ? { ...job, phase: { kind: "ended", state: "cancelled", atMs: now.wallMs, exitCode: null } }
      : { ...job, phase: { kind: "queued", held: phase.kind === "paused" && phase.by !== "planner" }, reason: null };
  return { job: next, effects: [{ kind: "discard-folder", attempt: phase.run.attempt }] };
}
