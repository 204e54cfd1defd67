// The bookkeeping of a job's runs.
import type { JobUsage } from "../../model/job.js";
import type { Effect, Moment, Transition } from "../events.js";
import { describeGpuLack } from "../reasons.js";
import type { JobRecord, LiveRun, PastRun, PlacedRecord, Run } from "../record.js";

/** A job can be suspended any number of times, and its record must stay small. */
const PAUSES_KEPT = 100;
const EARLIER_STEPS_KEPT = 10;

export function withRun(job: PlacedRecord, changes: Partial<LiveRun>): PlacedRecord {
  return { ...job, phase: { ...job.phase, run: { ...job.phase.run, ...changes } } };
}

export function launchOf({ phase }: PlacedRecord): Effect[] {
  const notes: Effect[] = phase.run.gpuWithheld ? [{ kind: "note", text: describeGpuLack({ kind: "no-gpu" }) }] : [];
  return [{ kind: "launch" }, ...notes];
}

/** Brings the run's accounts up to the moment and to the totals given, and charges the difference. */
export function accounted(
  job: PlacedRecord,
  until: Moment,
  totals: JobUsage = job.phase.run.usage,
): Transition<PlacedRecord> {
  const { run, kind } = job.phase;
  const cpuSeconds = Math.max(0, totals.cpuSeconds - run.usage.cpuSeconds);
  const gpuSeconds = Math.max(0, totals.gpuSeconds - run.usage.gpuSeconds);
  const heldSeconds = run.inProlog ? 0 : Math.max(0, until.uptimeMs - run.accountedAtUptimeMs) / 1000;
  const runSeconds = kind === "paused" ? 0 : heldSeconds;
  const isPausedByUser = job.phase.kind === "paused" && job.phase.by !== "planner" && !run.isStalled && !job.part;
  const grown = (usage: JobUsage): JobUsage => ({
    cpuSeconds: usage.cpuSeconds + cpuSeconds,
    gpuSeconds: usage.gpuSeconds + gpuSeconds,
    memoryBytes: Math.max(usage.memoryBytes, totals.memoryBytes),
    gpuMemoryBytes: Math.max(usage.gpuMemoryBytes, totals.gpuMemoryBytes),
  });
  const next = withRun(
    { ...job, usage: grown(job.usage) },
    {
      runSeconds: run.runSeconds + runSeconds,
      ...(isPausedByUser && { userPausedSeconds: (run.userPausedSeconds ?? 0) + heldSeconds }),
      usage: grown(run.usage),
      accountedAtMs: until.wallMs,
      accountedAtUptimeMs: until.uptimeMs,
    },
  );
  return { job: next, effects: [{ ...totals, kind: "charge", cpuSeconds, gpuSeconds, runSeconds, heldSeconds }] };
}

/** The run's pauses once it is frozen, or thawed, at this time. */
export function pausesAfter({ pauses }: Run, frozen: boolean, atMs: number): Run["pauses"] {
  const last = pauses.at(-1);
  if (frozen === (last?.untilMs === null)) return pauses;
  if (frozen) return [...pauses.slice(1 - PAUSES_KEPT), { fromMs: atMs, untilMs: null }];
  return [...pauses.slice(0, -1), { fromMs: last!.fromMs, untilMs: atMs }];
}

/** Moves the run into the job's past. The job ends as the run did, or goes back to the queue. */
export function afterRun(job: PlacedRecord, end: Omit<PastRun, keyof Run>, runsAgain: boolean): JobRecord {
  const { accountedAtMs, accountedAtUptimeMs, warned, interruption, ...rest } = job.phase.run;
  const { undeclaredMemoryBytes, undeclaredGpuMemoryBytes, ...declared } = rest;
  const { inProlog, isStalled, userPausedSeconds, idleSinceMs, missedStepCount, ...run } = declared;
  const { state, exitCode, reason } = end;
  // The clock may have been set back meanwhile.
  const atMs = Math.max(end.endedAtMs, run.startedAtMs);
  const earlier = job.pastRuns.map((past) =>
    past.steps ? { ...past, steps: past.steps.slice(-EARLIER_STEPS_KEPT) } : past,
  );
  const pastRuns = [...earlier, { ...run, ...end, endedAtMs: atMs, pauses: pausesAfter(run, false, atMs) }];
  if (state === "requeued" || runsAgain) {
    const held = job.phase.kind === "ending" && job.phase.thenHeld === true;
    return { ...job, pastRuns, reason, phase: { kind: "queued", held }, restarts: job.restarts + 1 };
  }
  return { ...job, pastRuns, reason, phase: { kind: "ended", state, atMs, exitCode } };
}
