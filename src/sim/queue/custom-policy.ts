// A researcher's own order of the queue and choice of victims. Backfill, placement and reservations stay the planner's.
import { sumOf } from "../../model/statistics.js";
import { CORES, MEMORY } from "../../schedule/room.js";
import type { PlacedJob, QueueJob, QueueSnapshot } from "../../schedule/snapshot.js";
import type { VictimOrder } from "../../schedule/victims/methods.js";
import { answerOf } from "../policy-module.js";

/** A job as a policy sees it. Its true run time is not known. */
export interface QueuePolicyJob {
  readonly id: string;
  readonly user: string;
  readonly priority: number;
  readonly submittedAtSeconds: number;
  readonly timeLimitSeconds: number | null;
  readonly cores: number;
  readonly memoryBytes: number;
  readonly gpus: number;
  readonly preemptions: number;
  /** How long it has run so far. */
  readonly ranSeconds: number;
}

export interface QueuePolicyState {
  readonly nowSeconds: number;
  readonly running: readonly QueuePolicyJob[];
}

/** It needs at least one of the two functions. Each returns some of the jobs that it was given, and the rest follow. */
export interface QueuePolicy {
  readonly name: string;
  /** The order in which waiting jobs of one priority are offered room. */
  order?(waiting: QueuePolicyJob[], state: QueuePolicyState): readonly QueuePolicyJob[];
  /** The order in which to preempt. Victims are taken until there is room, and any that is not needed is spared. */
  victims?(
    candidates: QueuePolicyJob[],
    missing: { readonly cores: number; readonly memoryBytes: number },
  ): readonly QueuePolicyJob[];
}

/** A queue policy module's default export. It is called once for each replay. */
export type QueuePolicyFactory = () => QueuePolicy;

function viewOf(job: QueueJob | PlacedJob, nowSeconds: number): QueuePolicyJob {
  const { id, user, priority, submittedAtSeconds, timeLimitSeconds, preemptions, needs } = job;
  const spans = "state" in job ? [job.ranSeconds, job.state === "running" ? nowSeconds - job.startedAtSeconds : 0] : [];
  const ranSeconds = sumOf(spans, (seconds) => Math.max(0, seconds));
  const { cores, memoryBytes, gpus } = needs;
  return {
    id,
    user,
    priority,
    submittedAtSeconds,
    timeLimitSeconds,
    cores,
    memoryBytes,
    gpus,
    preemptions,
    ranSeconds,
  };
}

/** Each job's place in the policy's answer, by id. */
function placesOf(
  { name }: QueuePolicy,
  method: string,
  jobs: readonly QueueJob[],
  ask: () => readonly QueuePolicyJob[],
): (job: QueueJob) => number {
  const ids = new Set(jobs.map(({ id }) => id));
  const isOfJobs = (answer: unknown): boolean => Array.isArray(answer) && answer.every((job) => ids.has(job?.id));
  const answer = answerOf(name, method, ask, isOfJobs, "a list of jobs that it was given");
  const places = new Map(answer.map(({ id }, at) => [id, at]));
  return ({ id }) => places.get(id) ?? answer.length;
}

/**
 * The planner serves one user's jobs oldest first. So to impose the policy's order, all jobs are shown to it as one
 * user's, with submit times in that order.
 */
export function inPolicysOrder(policy: QueuePolicy, snapshot: QueueSnapshot, nowSeconds: number): QueueSnapshot {
  const { waiting, placed } = snapshot;
  if (!policy.order || waiting.length < 2) return snapshot;
  const viewsOf = (jobs: readonly QueueJob[]): QueuePolicyJob[] => jobs.map((job) => viewOf(job, nowSeconds));
  const running = viewsOf(placed.filter(({ state }) => state === "running"));
  const placeOf = placesOf(policy, "order", waiting, () => policy.order!(viewsOf(waiting), { nowSeconds, running }));
  return { ...snapshot, waiting: waiting.map((job) => ({ ...job, user: "", submittedAtSeconds: placeOf(job) })) };
}

export function victimOrderOf(policy: QueuePolicy, clock: { readonly nowSeconds: number }): VictimOrder | undefined {
  if (!policy.victims) return undefined;
  return (candidates, missing) => {
    const views = candidates.map((job) => viewOf(job, clock.nowSeconds));
    const lacking = { cores: Math.max(0, missing[CORES]!), memoryBytes: Math.max(0, missing[MEMORY]!) };
    return placesOf(policy, "victims", candidates, () => policy.victims!(views, lacking));
  };
}
