import type { DryRun } from "../model/job.js";
import { sentence } from "../model/text.js";
import { isoTimeOrNull } from "../model/units.js";
import { describeWait } from "../schedule/explain.js";
import type { QueuePlan, WaitReason } from "../schedule/plan.js";
import { planQueue } from "../schedule/planner.js";
import type { QueueJob, QueueSnapshot } from "../schedule/snapshot.js";
import type { JobRecord } from "../store/records.js";
import type { Hold, HoldCheck, KnownJobs } from "./holds.js";
import { queueJobOf } from "./queue-jobs.js";

export interface Wait {
  kind: Hold["kind"] | WaitReason["kind"];
  reason: string;
  expectedStartAt: string | null;
}

/** The known jobs, as if these had been submitted too. */
export function withCandidates(jobs: KnownJobs, candidates: readonly JobRecord[]): KnownJobs {
  const ids = new Set(candidates.map((job) => job.submission.id));
  return { active: jobs.active, named: (id) => jobs.named(id), hasActive: (id) => ids.has(id) || jobs.hasActive(id) };
}

/** One look at a queue, by a machine for itself or by a lead for its group: what is held, and the plan for the rest. */
export class Proposal {
  readonly plan: QueuePlan;
  readonly holds: Map<string, Hold> = new Map();

  /** `queued` is in order of submission. Jobs that are not `ours` only take their turn in their array's limit. */
  constructor(
    queued: readonly JobRecord[],
    check: HoldCheck,
    snapshot: QueueSnapshot,
    nowMs: number,
    ours: (job: JobRecord) => boolean = () => true,
  ) {
    const waiting: QueueJob[] = [];
    for (const job of queued) {
      const hold = check.holdOn(job);
      if (!ours(job)) continue;
      if (hold) this.holds.set(job.id, hold);
      else waiting.push(queueJobOf(job));
    }
    this.plan = planQueue({ ...snapshot, waiting }, nowMs / 1000);
  }

  /** When the answer may change although nothing has happened, or Infinity. */
  get staleAtMs(): number {
    let atMs = (this.plan.nextPlanAtSeconds ?? Infinity) * 1000;
    for (const { untilMs } of this.holds.values()) atMs = Math.min(atMs, untilMs ?? atMs);
    return atMs;
  }

  /** The jobs that can never start. They would otherwise wait, and keep whoever waits for them waiting, for ever. */
  get hopeless(): string[] {
    const ids: string[] = [];
    for (const [id, hold] of this.holds) if (hold.kind === "dependency-failed") ids.push(id);
    for (const [id, wait] of this.plan.waits) {
      if (wait.kind === "never-fits" && wait.cause.kind === "reservation-over") ids.push(id);
    }
    return ids;
  }

  waitOf(id: string): Wait | null {
    const hold = this.holds.get(id);
    if (hold) return { kind: hold.kind, reason: hold.reason, expectedStartAt: isoTimeOrNull(hold.untilMs) };
    const wait = this.plan.waits.get(id);
    if (!wait) return null;
    const startSeconds = "expectedStartSeconds" in wait ? wait.expectedStartSeconds : null;
    const expectedStartAt = isoTimeOrNull(startSeconds && startSeconds * 1000);
    return { kind: wait.kind, reason: sentence(describeWait(wait)), expectedStartAt };
  }

  dryRunsOf(candidates: readonly JobRecord[]): DryRun[] {
    const starts = new Map(this.plan.starts.map((start) => [start.job, start]));
    return candidates.map(({ id, settings, arrayIndex }) => {
      const [start, wait] = [starts.get(id), this.waitOf(id)];
      return {
        name: settings.name,
        arrayIndex,
        startsNow: start !== undefined,
        node: start?.machine ?? null,
        gpuUuids: start?.gpuUuids ?? [],
        preempts: this.plan.preemptions.filter((victim) => victim.for.id === id).map((victim) => victim.job),
        reason: wait?.reason ?? null,
        expectedStartAt: start ? new Date().toISOString() : (wait?.expectedStartAt ?? null),
      };
    });
  }
}
