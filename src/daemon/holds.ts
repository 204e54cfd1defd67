import { isActive } from "../model/job.js";
import { type Condition, type Dependency, parseDependency } from "../model/slurm-syntax.js";
import { plural } from "../model/text.js";
import type { JobRecord, Submission } from "../store/records.js";
import type { JobTable } from "./job-table.js";

/** Why a queued job is not yet offered to the planner. */
export interface Hold {
  kind: "held" | "begin" | "client" | "dependency" | "dependency-failed" | "array-limit";
  reason: string;
  untilMs?: number;
}

export type KnownJobs = Pick<JobTable, "active" | "hasActive" | "named">;
type Verdict = "met" | "pending" | "failed";

const NEEDED: Record<Condition["kind"], string> = {
  after: "start",
  afterany: "end",
  afterok: "complete",
  aftercorr: "complete",
  afternotok: "fail",
};

interface ParsedDependency extends Dependency {
  /** Verdicts that can no longer change, so that a long list costs each query once. */
  settled: Map<string, Verdict>;
}

const parsed: WeakMap<Submission, ParsedDependency> = new WeakMap();

/** Decides the holds for one pass over the queue. Ask about jobs in order of submission. */
export class HoldCheck {
  private readonly bySubmission: Map<string, Hold | null> = new Map();
  private readonly tasksLetThrough: Map<string, number> = new Map();

  constructor(
    private readonly jobs: KnownJobs,
    placed: Iterable<JobRecord>,
    private readonly lacksClient: (job: JobRecord) => boolean,
    private readonly nowMs: number,
  ) {
    for (const job of placed) this.letThrough(job);
  }

  holdOn(job: JobRecord): Hold | null {
    const { beginAt } = job.settings;
    if (job.held) return { kind: "held", reason: "It is held. `fairwarp resume` releases it." };
    const dependency = this.dependencyHold(job);
    if (dependency) return dependency;
    if (beginAt !== null && Date.parse(beginAt) > this.nowMs) {
      return { kind: "begin", reason: `It may not start before ${beginAt} (--begin).`, untilMs: Date.parse(beginAt) };
    }
    if (this.lacksClient(job)) return { kind: "client", reason: "It waits for its `run` client to connect." };
    const limit = job.submission.array?.limit ?? null;
    if (limit !== null && this.letThrough(job) > limit) {
      return { kind: "array-limit", reason: `Its array runs at most ${plural(limit, "task")} at a time.` };
    }
    return null;
  }

  private letThrough({ submission }: JobRecord): number {
    const count = (this.tasksLetThrough.get(submission.id) ?? 0) + 1;
    this.tasksLetThrough.set(submission.id, count);
    return count;
  }

  private dependencyHold(job: JobRecord): Hold | null {
    const { submission } = job;
    if (submission.dependency === null || job.dependencyMet) return null;
    if (!parsed.has(submission))
      parsed.set(submission, { ...parseDependency(submission.dependency), settled: new Map() });
    const sameForAllTasks = !submission.dependency.includes("aftercorr");
    if (!sameForAllTasks || !this.bySubmission.has(submission.id)) {
      this.bySubmission.set(submission.id, this.evaluate(parsed.get(submission)!, job));
    }
    const hold = this.bySubmission.get(submission.id) ?? null;
    job.dependencyMet = hold === null;
    return hold;
  }

  private evaluate(dependency: ParsedDependency, job: JobRecord): Hold | null {
    // With "?" any one id is enough, even among those that share a clause.
    const clauses = dependency.any ? dependency.clauses.flat().map((condition) => [condition]) : dependency.clauses;
    const holds = clauses.map((clause) => this.clauseHold(clause, dependency, job));
    const failed = holds.find((hold) => hold?.kind === "dependency-failed");
    const pending = holds.find((hold) => hold?.kind === "dependency");
    if (dependency.any) return holds.includes(null) ? null : (pending ?? failed ?? null);
    return failed ?? pending ?? (dependency.singleton ? this.namesakeHold(job) : null);
  }

  private clauseHold(clause: Condition[], { settled }: ParsedDependency, job: JobRecord): Hold | null {
    const pending: string[] = [];
    for (const { kind, target: named } of clause) {
      const target = kind === "aftercorr" && job.arrayIndex !== null ? `${named}_${job.arrayIndex}` : named;
      const key = `${kind}:${target}`;
      const verdict = settled.get(key) ?? this.verdictOn({ kind, target });
      if (verdict === "pending") pending.push(target);
      else settled.set(key, verdict);
      if (verdict === "failed")
        return { kind: "dependency-failed", reason: `It depends on job ${target}, which did not ${NEEDED[kind]}.` };
    }
    if (pending.length === 0) return null;
    const others = pending.length > 1 ? ` and ${plural(pending.length - 1, "other")}` : "";
    return {
      kind: "dependency",
      reason: `It waits for its dependency, job ${pending[0]}${others}, to ${NEEDED[clause[0]!.kind]}.`,
    };
  }

  private verdictOn({ kind, target }: Condition): Verdict {
    if (kind !== "after" && this.jobs.hasActive(target)) return "pending";
    const targets = this.jobs.named(target);
    if (kind === "after") return targets.every((job) => job.startedAtMs !== null || !isActive(job)) ? "met" : "pending";
    if (kind === "afterany") return "met";
    const allCompleted = targets.length > 0 && targets.every(({ state }) => state === "completed");
    return allCompleted === (kind !== "afternotok") ? "met" : "failed";
  }

  private namesakeHold({ submission, settings }: JobRecord): Hold | null {
    for (const other of this.jobs.active.values()) {
      if (other.submission.id === submission.id) break;
      if (other.submission.user === submission.user && other.settings.name === settings.name) {
        return {
          kind: "dependency",
          reason: `It is a singleton, and waits for job ${other.id} of the same name to end.`,
        };
      }
    }
    return null;
  }
}
