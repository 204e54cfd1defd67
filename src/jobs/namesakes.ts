import { hasEnded, type JobChange, type JobRecord } from "./record.js";

function keyOf(job: JobRecord | undefined): string | null {
  return job && !hasEnded(job) ? `${job.submission.user}\0${job.settings.name}` : null;
}

function firstOf<T>(values: Iterable<T> | undefined): T | undefined {
  return values?.[Symbol.iterator]().next().value;
}

/** Each user's unfinished jobs of one name, in order of arrival, for the dependency `singleton`. */
export class Namesakes {
  /** By user and name, then by submission, since the tasks of one array do not wait for each other. */
  private readonly groups: Map<string, Map<string, Set<string>>> = new Map();

  /** Returns the ids of the jobs that the change has brought to the front. */
  update({ before, after }: JobChange): Iterable<string> {
    const [from, to] = [keyOf(before), keyOf(after)];
    if (from === to) return [];
    if (to !== null) this.add(to, after!);
    return from === null ? [] : this.remove(from, before!);
  }

  /** The id of a job that this one has to wait for. */
  aheadOf(job: JobRecord): string | undefined {
    const [submissionId, ids] = firstOf(this.groups.get(keyOf(job)!)) ?? [];
    return submissionId === job.submission.id ? undefined : firstOf(ids);
  }

  private add(key: string, { id, submission }: JobRecord): void {
    const group = this.groups.get(key) ?? new Map<string, Set<string>>();
    this.groups.set(key, group.set(submission.id, (group.get(submission.id) ?? new Set<string>()).add(id)));
  }

  private remove(key: string, { id, submission }: JobRecord): Iterable<string> {
    const group = this.groups.get(key)!;
    const ids = group.get(submission.id)!;
    ids.delete(id);
    if (ids.size > 0) return [];
    const wasFirst = firstOf(group.keys()) === submission.id;
    group.delete(submission.id);
    if (group.size === 0) this.groups.delete(key);
    return (wasFirst && firstOf(group.values())) || [];
  }
}
