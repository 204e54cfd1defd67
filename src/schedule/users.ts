// What each user holds, against their limits.
import type { NeverFits, WaitReason } from "./plan.js";
import { NO_LIMITS, type PlacedJob, type QueueJob, type QueueSnapshot, type QueueUser } from "./snapshot.js";

const LIMITS = ["runningJobs", "gpus", "memoryBytes"] as const;

export type Holding = Record<(typeof LIMITS)[number], number>;

export interface Account extends Holding {
  user: QueueUser;
}

/** What starting the job adds, or resuming it: a suspended job has its GPUs and memory already. */
function holdingOf(job: QueueJob | PlacedJob): Holding {
  if ("state" in job) return { runningJobs: 1, gpus: 0, memoryBytes: 0 };
  return { runningJobs: 1, gpus: job.needs.gpus, memoryBytes: job.needs.memoryBytes };
}

export class Accounts {
  private readonly byName: Map<string, Account> = new Map();

  constructor({ users, placed }: QueueSnapshot) {
    for (const user of users) this.open(user);
    for (const job of placed) {
      const account = this.of(job.user);
      if (job.state !== "suspended") account.runningJobs++;
      account.gpus += job.needs.gpus > 0 || job.needs.gpuOptional ? job.needs.gpus : job.gpuUuids.length;
      account.memoryBytes += job.needs.memoryBytes;
    }
  }

  of(name: string): Account {
    return this.byName.get(name) ?? this.open({ name, weight: 1, recentUse: 0, limits: NO_LIMITS });
  }

  charge(job: QueueJob): void {
    const account = this.of(job.user);
    const holding = holdingOf(job);
    for (const limit of LIMITS) account[limit] += holding[limit];
  }

  /** The limit that the job would pass even if its user had nothing else. */
  outgrownBy(job: QueueJob): NeverFits | null {
    const { limits } = this.of(job.user).user;
    const holding = holdingOf(job);
    const limit = LIMITS.find((name) => holding[name] > (limits[name] ?? Infinity));
    return limit ? { kind: "over-limit", limit, allowed: limits[limit]!, needed: holding[limit] } : null;
  }

  reachedBy(job: QueueJob): WaitReason | null {
    const account = this.of(job.user);
    const { limits } = account.user;
    const holding = holdingOf(job);
    const limit = LIMITS.find(
      (name) => holding[name] > 0 && account[name] + holding[name] > (limits[name] ?? Infinity),
    );
    if (!limit) return null;
    return { kind: "user-limit", limit, allowed: limits[limit]!, held: account[limit], needed: holding[limit] };
  }

  private open(user: QueueUser): Account {
    const account = { user, runningJobs: 0, gpus: 0, memoryBytes: 0 };
    this.byName.set(user.name, account);
    return account;
  }
}
