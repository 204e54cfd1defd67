// Reads jobs as format 1 stored them, in the database and in etcd.
import type { JobGpuDetail } from "../model/gpu.js";
import { DEFAULT_SETTINGS, type JobSettings, type JobState, type JobUsage } from "../model/job.js";
import type { Reason } from "./reasons.js";
import {
  type Fate,
  type JobRecord,
  type LiveRun,
  NO_USAGE,
  type PastRun,
  type Phase,
  type PoolPlace,
  type Run,
  type Submission,
} from "./record.js";

interface RunInFormat1 {
  cpuSeconds: number;
  gpuSeconds: number;
  accountedAtMs: number;
  accountedAtUptimeMs: number;
  warned: boolean;
  interruptedBy: NodeJS.Signals | null;
  pausedByUser: boolean;
  suspended: boolean;
  resumedAtMs: number;
  ending: { outcome: Exclude<Fate, "requeued"> | "requeue"; reason: string } | null;
}

export interface JobInFormat1 {
  id: string;
  number: number;
  arrayIndex: number | null;
  settings: JobSettings;
  state: JobState;
  reason: string | null;
  exitCode: number | null;
  node: string | null;
  pid: number | null;
  dependencyMet: boolean;
  held: boolean;
  attempts: number;
  restarts: number;
  retriesUsed: number;
  preemptions: number;
  lastPreemptedAtMs: number | null;
  startedAtMs: number | null;
  endedAtMs: number | null;
  runSeconds: number;
  gpuUuids: string[];
  usage: JobUsage;
  gpu: JobGpuDetail | null;
  run: RunInFormat1 | null;
  pool: Omit<PoolPlace, "offeredGpuUuids" | "attemptsAtClaim" | "filedUnder" | "version"> | null;
}

/** The sentences that format 1 stored, by how they begin. */
const CODES: ReadonlyArray<[RegExp, Reason["kind"]]> = [
  [/^It could not be started/, "start-failed"],
  [/^(It passed its memory limit|The machine ran out of memory)/, "out-of-memory"],
  [/^It held .* of GPU memory/, "out-of-gpu-memory"],
  [/^It reached its time limit/, "time-limit"],
  [/^It exited with/, "exit-status"],
  [/^Killed by/, "killed"],
  [/^Cancelled by/, "cancelled"],
  [/^Interrupted by/, "interrupted"],
  [/^Its `run` client went away/, "client-gone"],
  [/^The daemon restarted/, "client-lost"],
  [/^Paused by/, "paused"],
  [/^Preempted/, "preempted"],
  [/^It depends on job/, "dependency-failed"],
  [/^Can never start/, "reservation-over"],
  [/^Requeued to move it/, "moved"],
  [/stopped answering/, "machine-silent"],
  [/^The pool gave this run up/, "given-up"],
  [/^Its machine came back/, "run-forgotten"],
  [/^It left the pool/, "left-pool"],
];

export function submissionFromFormat1(old: Omit<Submission, "kind" | "held">): Submission {
  return { kind: "job", held: false, ...old };
}

export function settingsFromFormat1(old: JobSettings): JobSettings {
  return { ...DEFAULT_SETTINGS, ...old };
}

/** Format 1 kept only a job's latest run, so that is the only one that the job will list. */
export function jobFromFormat1(old: JobInFormat1): Omit<JobRecord, "submission"> {
  const { id, number, arrayIndex, dependencyMet, attempts, restarts, retriesUsed, usage, gpu } = old;
  const reason = reasonOf(old);
  return {
    id,
    number,
    arrayIndex,
    settings: settingsFromFormat1(old.settings),
    phase: phaseOf(old),
    reason,
    pastRuns: old.run || old.startedAtMs === null ? [] : [pastRunOf(old, reason)],
    dependencyMet,
    attempts,
    restarts,
    retriesUsed,
    preemptions: old.preemptions,
    lastPreemptedAtMs: old.lastPreemptedAtMs,
    usage,
    gpu,
    pool: old.pool && {
      ...old.pool,
      filedUnder: null,
      version: 0,
      offeredGpuUuids: old.state === "queued" ? old.gpuUuids : [],
      attemptsAtClaim: attempts - Number(old.startedAtMs !== null),
    },
  };
}

function reasonOf({ reason: text, state, exitCode }: JobInFormat1): Reason | null {
  if (text === null) return state === "failed" && exitCode !== null ? { kind: "exit-status", exitCode } : null;
  return { kind: "recorded", code: CODES.find(([pattern]) => pattern.test(text))?.[1] ?? "status-unknown", text };
}

function phaseOf(old: JobInFormat1): Phase {
  const { state, held, endedAtMs, exitCode } = old;
  if (state === "queued") return { kind: "queued", held };
  if (state !== "running" && state !== "paused") return { kind: "ended", state, atMs: endedAtMs!, exitCode };
  const { ending, pausedByUser, suspended } = old.run!;
  const run = liveRunOf(old, old.run!);
  if (ending) return { kind: "ending", run, fate: ending.outcome === "requeue" ? "requeued" : ending.outcome };
  if (state === "running") return { kind: "running", run };
  return { kind: "paused", run, by: pausedByUser && suspended ? "both" : suspended ? "planner" : "user" };
}

function runOf({ attempts, node, pid, gpuUuids, startedAtMs, runSeconds }: JobInFormat1, usage: JobUsage): Run {
  return { attempt: attempts, node: node!, pid, gpuUuids, startedAtMs: startedAtMs!, runSeconds, pauses: [], usage };
}

function liveRunOf(old: JobInFormat1, run: RunInFormat1): LiveRun {
  const { cpuSeconds, gpuSeconds, accountedAtMs, accountedAtUptimeMs, warned, interruptedBy } = run;
  return {
    ...runOf(old, { ...old.usage, cpuSeconds, gpuSeconds }),
    pauses: old.state === "paused" ? [{ fromMs: accountedAtMs, untilMs: null }] : [],
    accountedAtMs,
    accountedAtUptimeMs,
    warned,
    interruption: interruptedBy && { signal: interruptedBy, atMs: accountedAtMs },
  };
}

function pastRunOf(old: JobInFormat1, reason: Reason | null): PastRun {
  const { state, exitCode, restarts, usage, startedAtMs, runSeconds } = old;
  const isRequeued = state === "queued" || state === "running" || state === "paused";
  return {
    // The use of several runs was kept only as their sum, which stays with the job.
    ...runOf(old, restarts > Number(isRequeued) ? NO_USAGE : usage),
    endedAtMs: old.endedAtMs ?? startedAtMs! + runSeconds * 1000,
    state: isRequeued ? "requeued" : state,
    exitCode,
    reason,
  };
}
