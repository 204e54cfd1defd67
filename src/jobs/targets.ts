import type { Condition } from "../slurm/syntax.js";
import { hasEnded, type JobRecord, latestRunOf, stateOf } from "./record.js";

export type Verdict = "met" | "pending" | "failed";

/** How far a job that others depend on has got, or an array's tasks have. It is counted once, and then kept up to date. */
export class Target {
  private tasks: number = 0;
  private unstarted: number = 0;
  private unfinished: number = 0;
  private completed: number = 0;
  private presumed: number = 0;

  constructor(
    tasks: readonly JobRecord[],
    private readonly isInPool: boolean,
  ) {
    for (const task of tasks) this.count(task, 1);
  }

  /** In a pool, a job that is unknown here or only presumed lost may yet turn out to have ended another way. */
  get isUnproven(): boolean {
    return this.isInPool && this.unfinished === 0 && (this.tasks === 0 || this.presumed > 0);
  }

  count(task: JobRecord, sign: 1 | -1): void {
    this.tasks += sign;
    if (!hasEnded(task)) this.unfinished += sign;
    // A run can still be taken back until its program has been executed.
    if (!hasEnded(task) && task.pastRuns.length === 0 && !latestRunOf(task)?.pid) this.unstarted += sign;
    if (stateOf(task) === "completed") this.completed += sign;
    if (task.pool?.lapsed) this.presumed += sign;
  }

  verdictOn(kind: Condition["kind"]): Verdict {
    if (kind === "after") return this.unstarted === 0 ? "met" : "pending";
    if (this.unfinished > 0 || this.isUnproven) return "pending";
    if (kind === "afterany") return "met";
    const allCompleted = this.tasks > 0 && this.completed === this.tasks;
    return allCompleted === (kind !== "afternotok") ? "met" : "failed";
  }
}
