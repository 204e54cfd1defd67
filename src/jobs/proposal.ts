import type { DryRun } from "../model/job.js";
import { isoTimeOrNull } from "../model/units.js";
import type { QueuePlan, WaitReason } from "../schedule/plan.js";
import { planQueue } from "../schedule/planner.js";
import type { QueueSnapshot } from "../schedule/snapshot.js";
import type { QueueEvent } from "./events.js";
import { describeGpuLack, describeJobWait, expectedStartMsOf, type Reason, type Wait } from "./reasons.js";
import { bySubmission, type JobRecord } from "./record.js";
import type { Cohort, WaitingLine } from "./waiting-line.js";

const DEEPENING = 4;

export type Cancellation = [id: string, event: Extract<QueueEvent, { kind: "end" }>];

/** The jobs that can never start. They would otherwise wait, and keep whoever waits for them waiting, for ever. */
export function hopelessIn(line: WaitingLine, reservations: QueueSnapshot["reservations"]): Cancellation[] {
  const cancelled = (id: string, reason: Reason): Cancellation => [id, { kind: "end", fate: "cancelled", reason }];
  const hopeless = [...line.hopeless].flatMap((id) => {
    const hold = line.holdOf(id);
    return hold?.kind === "dependency-failed" ? [cancelled(id, hold)] : [];
  });
  for (const { items } of line.cohorts.values()) {
    const { reservation } = items[0]!.forPlanner;
    if (reservation === null || reservations.some(({ id }) => id === reservation)) continue;
    for (const { job } of items) hopeless.push(cancelled(job.id, { kind: "reservation-over", reservation }));
  }
  return hopeless;
}

/**
 * One plan for a line, by a machine for itself or by a lead for its group. The planner is shown each cohort only as far
 * as a job that it cannot place, so a long array costs it no more than a short one.
 */
export class Proposal {
  readonly plan: QueuePlan;
  /** The id of the last job shown, for each cohort that has more. */
  private readonly lastShown: Map<Cohort, string> = new Map();

  /** At least `leastDepth` jobs of each cohort are shown, and always enough for every hold on room to be handed out. */
  constructor(
    private readonly line: WaitingLine,
    private readonly snapshot: QueueSnapshot,
    nowMs: number,
    leastDepth: number = 0,
  ) {
    const firstDepth = Math.max(leastDepth, snapshot.settings.holdDepth + 2);
    const depths = new Map([...line.cohorts.values()].map((cohort) => [cohort, firstDepth]));
    for (;;) {
      const shown = [...depths].flatMap(([{ items }, depth]) => items.slice(0, depth));
      const waiting = shown.sort((a, b) => bySubmission(a.job, b.job)).map(({ forPlanner }) => forPlanner);
      this.plan = planQueue({ ...snapshot, waiting }, nowMs / 1000);
      this.lastShown.clear();
      for (const [cohort, depth] of depths) {
        if (cohort.items.length > depth) this.lastShown.set(cohort, cohort.items[depth - 1]!.job.id);
      }
      const exhausted = [...this.lastShown].filter(
        ([, id]) => (this.plan.waits.get(id)?.kind ?? "clearing") === "clearing",
      );
      if (exhausted.length === 0) return;
      for (const [cohort] of exhausted) depths.set(cohort, depths.get(cohort)! * DEEPENING);
    }
  }

  /** When the answer may change although nothing has happened, or Infinity. */
  get staleAtMs(): number {
    return Math.min((this.plan.nextPlanAtSeconds ?? Number.POSITIVE_INFINITY) * 1000, this.line.nextBeginMs);
  }

  waitOf(id: string): Wait | null {
    return this.line.holdOf(id) ?? this.plan.waits.get(id) ?? this.waitBehind(this.line.cohortOf(id));
  }

  dryRunsOf(candidates: readonly JobRecord[]): DryRun[] {
    const starts = new Map(this.plan.starts.map((start) => [start.job, start]));
    return candidates.map(({ id, settings, arrayIndex }) => {
      const start = starts.get(id);
      const wait = start ? null : this.waitOf(id);
      const hasGpus = this.snapshot.machines.some(({ name, gpus }) => name === start?.machine && gpus.length > 0);
      const seesNoGpu = hasGpus && settings.gpus === null && start!.gpuUuids.length === 0;
      return {
        name: settings.name,
        arrayIndex,
        startsNow: start !== undefined,
        node: start?.machine ?? null,
        gpuUuids: start?.gpuUuids ?? [],
        preempts: this.plan.preemptions.filter((victim) => victim.for.id === id).map((victim) => victim.job),
        reason: seesNoGpu ? describeGpuLack({ kind: "no-gpu" }) : wait && describeJobWait(wait),
        expectedStartAt: start ? new Date().toISOString() : wait && isoTimeOrNull(expectedStartMsOf(wait)),
      };
    });
  }

  private waitBehind(cohort: Cohort | undefined): WaitReason | null {
    const lastId = cohort && this.lastShown.get(cohort);
    return (lastId && this.plan.waits.get(lastId)) || null;
  }
}
