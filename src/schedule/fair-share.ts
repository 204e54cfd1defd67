// The order in which jobs are offered room.
import { groupBy } from "../model/statistics.js";
import { DAY_SECONDS } from "../model/units.js";
import { takesWholeMachine } from "./room.js";
import type { QueueJob, QueueSnapshot } from "./snapshot.js";
import type { Accounts, UserHoldings } from "./users.js";

export const DEFAULT_HALF_LIFE_SECONDS: number = 7 * DAY_SECONDS;

/** Past use, decayed by the half-life to what it counts for now. */
export function decayedUse(use: number, elapsedSeconds: number, halfLifeSeconds: number): number {
  return use * 0.5 ** (Math.max(0, elapsedSeconds) / halfLifeSeconds);
}

/**
 * A user's place in the order, where lower goes first. It is recent use over weight, and it grows with each running
 * job, because recent use lags and would give one user all the room that comes free at once. One second is added to the
 * use so that this also works between users who have used nothing.
 */
function standingOf({ user, runningJobs }: UserHoldings): number {
  return ((user.recentUse + 1) / user.weight) * (1 + runningJobs / user.weight);
}

/** One user's jobs of one priority and project, oldest first. */
interface UserQueue {
  account: UserHoldings;
  /** The project's account, or the user's own outside a project. Those are weighed against each other first. */
  top: UserHoldings;
  jobs: QueueJob[];
  next: number;
  isOverdue: boolean;
}

function goesBefore(first: UserQueue, second: UserQueue): boolean {
  if (first.isOverdue !== second.isOverdue) return first.isOverdue;
  const level = first.top === second.top ? "account" : "top";
  const lead = standingOf(second[level]) - standingOf(first[level]);
  if (lead !== 0) return lead > 0;
  return first.jobs[first.next]!.submittedAtSeconds < second.jobs[second.next]!.submittedAtSeconds;
}

export class QueueOrder {
  /** The next time at which a large job will have waited long enough to move up in the order. */
  readonly wakeAtSeconds: number[] = [];
  private readonly snapshot: QueueSnapshot;
  private readonly accounts: Accounts;
  private readonly nowSeconds: number;

  constructor(snapshot: QueueSnapshot, accounts: Accounts, nowSeconds: number) {
    this.snapshot = snapshot;
    this.accounts = accounts;
    this.nowSeconds = nowSeconds;
  }

  /**
   * Visits the jobs by priority; within one, victims first; then by their users' standing; then by age. Standing is
   * read afresh at each step, so a job that `visit` starts counts against its user's next.
   */
  forEach(jobs: readonly QueueJob[], visit: (job: QueueJob) => void): void {
    const levels = [...groupBy(jobs, (job) => job.priority)].sort(([first], [second]) => second - first);
    for (const [, level] of levels) {
      level.sort((first, second) => first.submittedAtSeconds - second.submittedAtSeconds);
      const isVictim = (job: QueueJob): boolean => job.preemptions > 0 || "state" in job;
      level.filter(isVictim).forEach(visit);
      this.interleave(this.linesOf(level.filter((job) => !isVictim(job))), visit);
    }
  }

  /**
   * Keeps the users' queues sorted. Only the one that was just served can have changed its place, and only towards the
   * back.
   */
  private interleave(lines: UserQueue[], visit: (job: QueueJob) => void): void {
    const sort = (): unknown =>
      lines.sort((first, second) => Number(goesBefore(second, first)) - Number(goesBefore(first, second)));
    const hasProjects = lines.some(({ account, top }) => account !== top);
    sort();
    while (lines.length > 0) {
      const line = lines[0]!;
      const { runningJobs } = line.account;
      visit(line.jobs[line.next++]!);
      line.isOverdue = false;
      const isDone = line.next === line.jobs.length;
      if (isDone) lines.shift();
      if (hasProjects && line.account.runningJobs !== runningJobs) sort();
      if (isDone || lines[0] !== line) continue;
      let at = 0;
      for (; at + 1 < lines.length && goesBefore(lines[at + 1]!, line); at++) lines[at] = lines[at + 1]!;
      lines[at] = line;
    }
  }

  private linesOf(jobs: readonly QueueJob[]): UserQueue[] {
    const keyOf = ({ user, projectAccount }: QueueJob): string => (projectAccount ? `${projectAccount} ${user}` : user);
    const lines = [...groupBy(jobs, keyOf).values()].map((own) => {
      const { user, projectAccount = user } = own[0]!;
      return {
        account: this.accounts.of(user),
        top: this.accounts.of(projectAccount),
        jobs: own,
        next: 0,
        isOverdue: false,
      };
    });
    const smallest = lines.reduce((size, line) => Math.min(size, this.sizeOf(line.jobs[0]!)), Infinity);
    for (const line of lines) line.isOverdue = this.isOverdue(line.jobs[0]!, smallest);
    return lines;
  }

  /**
   * A user whose small jobs keep backfilling might never come first, and then their large job would never have room
   * held. So it moves up in the end, but only one at a time, or an old array would shut everyone else out.
   */
  private isOverdue(job: QueueJob, smallestRival: number): boolean {
    const size = this.sizeOf(job);
    if (size <= smallestRival) return false;
    const dueSeconds = job.submittedAtSeconds + this.snapshot.settings.patienceSeconds;
    if (dueSeconds > this.nowSeconds) {
      this.wakeAtSeconds.push(dueSeconds);
      return false;
    }
    return !this.snapshot.placed.some((other) => other.user === job.user && this.sizeOf(other) >= size);
  }

  /** Its largest share of any resource of the first machine, which will do as a yardstick. */
  private sizeOf({ needs }: QueueJob): number {
    const machine = this.snapshot.machines[0];
    if (!machine || takesWholeMachine(needs)) return 1;
    const cardShare = needs.exclusive ? 1 : needs.gpuMemoryBytes / (machine.gpus[0]?.memoryBytes || Infinity);
    const gpuShare = (needs.gpus * cardShare) / Math.max(1, machine.gpus.length);
    return Math.max(needs.cores / machine.cores, needs.memoryBytes / Math.max(1, machine.memoryBytes), gpuShare);
  }
}
