import { type Condition, parseDependency } from "../slurm/syntax.js";
import { Namesakes } from "./namesakes.js";
import type { Hold } from "./reasons.js";
import { isQueued, type JobChange, type JobRecord } from "./record.js";
import { Target, type Verdict } from "./targets.js";

/** Some conditions, and the jobs that wait on them together. A verdict on a condition is final. */
class Gate {
  readonly pending: Set<Condition> = new Set();
  readonly jobIds: Set<string> = new Set();
  failed: Condition | undefined;
  isAnyMet: boolean = false;

  constructor(readonly conditions: readonly Condition[]) {}

  /** Returns whether the gate's jobs may now be free to start, or hopeless. */
  record(condition: Condition, verdict: Verdict): boolean {
    if (verdict === "pending") {
      this.pending.add(condition);
      return false;
    }
    const isFirstOfItsKind = verdict === "met" ? !this.isAnyMet : !this.failed;
    this.pending.delete(condition);
    if (verdict === "met") this.isAnyMet = true;
    else this.failed ??= condition;
    return isFirstOfItsKind || this.pending.size === 0;
  }
}

/** A submission's dependency. Its tasks share one gate, and each has another for what it needs of its counterparts. */
interface Conditions {
  any: boolean;
  singleton: boolean;
  shared: Gate;
  ofCounterparts: Condition[];
}

interface Watch {
  target: Target;
  /** The conditions that name it, settled or not. */
  conditions: Set<Condition>;
  pending: Map<Condition["kind"], Map<Condition, Gate>>;
}

function dependsOnOthers(job: JobRecord | undefined): job is JobRecord {
  return job !== undefined && isQueued(job) && job.submission.dependency !== null && !job.dependencyMet;
}

/** Knows which queued jobs still wait for others. A change to a job costs only as much as the verdicts that it settles. */
export class Dependencies {
  private readonly watches: Map<string, Watch> = new Map();
  private readonly conditionsBySubmission: Map<string, Conditions> = new Map();
  private readonly ownGates: Map<string, Gate> = new Map();
  private readonly namesakes: Namesakes = new Namesakes();

  /** `named` gives the job or the array with an id, as it stands after the changes that `update` is being told of. */
  constructor(
    private readonly named: (id: string) => readonly JobRecord[],
    private readonly isInPool: boolean,
  ) {}

  /** Returns the ids of the other jobs whose hold may have changed. */
  update(changes: readonly JobChange[]): Set<string> {
    const affected = new Set<string>();
    const touched = new Set<Watch>();
    for (const change of changes) {
      const { before, after } = change;
      const { id, submission } = (after ?? before)!;
      for (const watch of new Set([this.watches.get(id), this.watches.get(submission.id)])) {
        if (!watch) continue;
        if (before) watch.target.count(before, -1);
        if (after) watch.target.count(after, 1);
        touched.add(watch);
      }
      for (const freed of this.namesakes.update(change)) if (this.isSingleton(freed)) affected.add(freed);
    }
    // Verdicts are final, so none is given until all the tasks that changed together have been counted.
    for (const watch of touched) this.settle(watch, affected);
    for (const { before, after } of changes) {
      if (dependsOnOthers(after) && !this.ownGates.has(after.id)) this.enter(after);
      else if (before && !dependsOnOthers(after)) this.leave(before);
    }
    return affected;
  }

  holdOn(job: JobRecord): Hold | null {
    const own = this.ownGates.get(job.id);
    if (!own) return null;
    const { any, singleton, shared } = this.conditionsBySubmission.get(job.submission.id)!;
    if (any && (shared.isAnyMet || own.isAnyMet)) return null;
    const [[first], failed] = [shared.pending.size > 0 ? shared.pending : own.pending, shared.failed ?? own.failed];
    if (failed && !(any && first)) return { kind: "dependency-failed", condition: failed };
    if (first) return { kind: "dependency", condition: first, others: shared.pending.size + own.pending.size - 1 };
    const namesake = singleton ? this.namesakes.aheadOf(job) : undefined;
    return namesake === undefined ? null : { kind: "dependency", namesake };
  }

  /** Whether a queued job depends on this one, which must then stay in the history. */
  isNeeded({ id, submission }: JobRecord): boolean {
    return this.watches.has(id) || this.watches.has(submission.id);
  }

  /** The ids that hold jobs back only because this machine does not know how they ended. */
  get unproven(): string[] {
    return [...this.watches].flatMap(([id, { target, pending }]) => (target.isUnproven && pending.size > 0 ? id : []));
  }

  private isSingleton(id: string): boolean {
    return this.ownGates.has(id) && this.conditionsBySubmission.get(id.split("_")[0]!)!.singleton;
  }

  private settle({ target, pending }: Watch, affected: Set<string>): void {
    for (const [kind, gates] of pending) {
      const verdict = target.verdictOn(kind);
      if (verdict === "pending") continue;
      pending.delete(kind);
      for (const [condition, gate] of gates) {
        if (gate.record(condition, verdict)) for (const id of gate.jobIds) affected.add(id);
      }
    }
  }

  private enter({ id, submission, arrayIndex }: JobRecord): void {
    let terms = this.conditionsBySubmission.get(submission.id);
    if (!terms) {
      const { any, singleton, clauses } = parseDependency(submission.dependency!);
      const isOwn = ({ kind }: Condition): boolean => kind === "aftercorr" && arrayIndex !== null;
      const conditions = clauses.flat();
      const shared = this.open(conditions.filter((condition) => !isOwn(condition)));
      terms = { any, singleton, shared, ofCounterparts: conditions.filter(isOwn) };
      this.conditionsBySubmission.set(submission.id, terms);
    }
    const own = this.open(
      terms.ofCounterparts.map(({ kind, target }) => ({ kind, target: `${target}_${arrayIndex}` })),
    );
    this.ownGates.set(id, own);
    for (const gate of [terms.shared, own]) gate.jobIds.add(id);
  }

  private leave({ id, submission }: JobRecord): void {
    const own = this.ownGates.get(id);
    if (!own) return;
    this.ownGates.delete(id);
    this.close(own);
    const { shared } = this.conditionsBySubmission.get(submission.id)!;
    shared.jobIds.delete(id);
    if (shared.jobIds.size > 0) return;
    this.conditionsBySubmission.delete(submission.id);
    this.close(shared);
  }

  private open(conditions: readonly Condition[]): Gate {
    const gate = new Gate(conditions);
    for (const condition of conditions) {
      const { kind, target: id } = condition;
      const watch = this.watches.get(id) ?? {
        target: new Target(this.named(id), this.isInPool),
        conditions: new Set(),
        pending: new Map(),
      };
      this.watches.set(id, watch);
      watch.conditions.add(condition);
      const verdict = watch.target.verdictOn(kind);
      gate.record(condition, verdict);
      if (verdict === "pending") watch.pending.set(kind, (watch.pending.get(kind) ?? new Map()).set(condition, gate));
    }
    return gate;
  }

  private close({ conditions }: Gate): void {
    for (const condition of conditions) {
      const watch = this.watches.get(condition.target)!;
      watch.conditions.delete(condition);
      watch.pending.get(condition.kind)?.delete(condition);
      if (watch.conditions.size === 0) this.watches.delete(condition.target);
    }
  }
}
