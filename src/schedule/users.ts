// What each user and each project holds, against its limits.
import type { NeverFits, WaitReason } from "./plan.js";
import {
  type HeldAmounts,
  NO_LIMITS,
  type PlacedJob,
  type QueueJob,
  type QueueSnapshot,
  type QueueUser,
} from "./snapshot.js";

const LIMITS = ["runningJobs", "gpus", "memoryBytes"] as const;

export interface UserHoldings extends HeldAmounts {
  user: QueueUser;
  /** The GPUs that its jobs can see, used or not. It is kept only where there is a limit on GPUs. */
  shownGpus: Set<string>;
}

/** What starting the job adds, or resuming it: a suspended job has its GPUs and memory already. */
function holdingOf(job: QueueJob | PlacedJob): HeldAmounts {
  if ("state" in job) return { runningJobs: Number(job.state === "suspended"), gpus: 0, memoryBytes: 0 };
  const { nodes = 1, gpus, memoryBytes } = job.needs;
  return { runningJobs: 1, gpus: nodes * gpus, memoryBytes: nodes * memoryBytes };
}

function gpuKey(machine: string, uuid: string): string {
  return `${machine} ${uuid}`;
}

export class Accounts {
  private readonly byName: Map<string, UserHoldings> = new Map();

  constructor({ users, placed, machines }: QueueSnapshot) {
    for (const user of users) this.open(user);
    for (const login of machines.flatMap(({ logins = [] }) => logins)) {
      for (const account of this.behind(login)) {
        account.gpus += login.gpus;
        account.memoryBytes += login.memoryBytes;
      }
    }
    for (const job of placed) {
      for (const account of this.behind(job)) {
        if (job.state !== "suspended" && !job.isPart) account.runningJobs++;
        account.gpus += job.needs.gpus;
        account.memoryBytes += job.needs.memoryBytes;
      }
      if (job.needs.gpus > 0) this.show(job, job.machine, job.gpuUuids);
    }
    // Jobs that asked for no GPU and use one count for each card once, and not for one that was asked for.
    for (const job of placed.filter(({ needs }) => needs.gpus === 0 && !needs.gpuOptional)) {
      for (const account of this.behind(job)) {
        account.gpus += job.gpuUuids.filter((uuid) => !account.shownGpus.has(gpuKey(job.machine, uuid))).length;
      }
      this.show(job, job.machine, job.gpuUuids);
    }
    for (const job of placed) if (job.needs.gpuOptional) this.show(job, job.machine, job.gpuUuids);
  }

  of(name: string): UserHoldings {
    return this.byName.get(name) ?? this.open({ name, weight: 1, recentUse: 0, limits: NO_LIMITS });
  }

  charge(job: QueueJob): void {
    const holding = holdingOf(job);
    for (const account of this.behind(job)) for (const limit of LIMITS) account[limit] += holding[limit];
  }

  freeSlotOf(job: PlacedJob): void {
    for (const account of this.behind(job)) account.runningJobs--;
  }

  show(job: QueueJob, machine: string, uuids: readonly string[]): void {
    for (const { user, shownGpus } of uuids.length > 0 ? this.behind(job) : []) {
      if (user.limits.gpus !== null) for (const uuid of uuids) shownGpus.add(gpuKey(machine, uuid));
    }
  }

  /** Whether the job's user could see this GPU too, and still reach no more cards than their limit allows. */
  mayShow(job: QueueJob, machine: string, uuid: string): boolean {
    return this.behind(job).every(
      ({ user, shownGpus }) => shownGpus.size < (user.limits.gpus ?? Infinity) || shownGpus.has(gpuKey(machine, uuid)),
    );
  }

  mostGpusFor(job: QueueJob): number {
    return Math.min(...this.behind(job).map(({ user }) => user.limits.gpus ?? Infinity));
  }

  /** The limit that the job would pass even if its user had nothing else. */
  outgrownBy(job: QueueJob): NeverFits | null {
    const holding = holdingOf(job);
    for (const { user } of this.behind(job)) {
      const limit = LIMITS.find((name) => holding[name] > (user.limits[name] ?? Infinity));
      if (!limit) continue;
      return {
        kind: "over-limit",
        limit,
        allowed: user.limits[limit]!,
        needed: holding[limit],
        ...projectOf(user, job),
      };
    }
    return null;
  }

  reachedBy(job: QueueJob): WaitReason | null {
    const holding = holdingOf(job);
    // A job that declares no memory still needs some.
    const least = { ...holding, memoryBytes: "state" in job ? 0 : Math.max(1, holding.memoryBytes) };
    for (const account of this.behind(job)) {
      const { limits } = account.user;
      const limit = LIMITS.find((name) => least[name] > 0 && account[name] + least[name] > (limits[name] ?? Infinity));
      if (!limit) continue;
      const amounts = { allowed: limits[limit]!, held: account[limit], needed: holding[limit] };
      return { kind: "user-limit", limit, ...amounts, ...projectOf(account.user, job) };
    }
    return null;
  }

  private behind({ user, projectAccount }: Pick<QueueJob, "user" | "projectAccount">): UserHoldings[] {
    return projectAccount === undefined ? [this.of(user)] : [this.of(user), this.of(projectAccount)];
  }

  private open(user: QueueUser): UserHoldings {
    const account = {
      user,
      runningJobs: 0,
      gpus: 0,
      memoryBytes: 0,
      ...user.heldElsewhere,
      shownGpus: new Set<string>(),
    };
    this.byName.set(user.name, account);
    return account;
  }
}

function projectOf({ name }: QueueUser, { projectAccount }: QueueJob): { projectAccount?: string } {
  return name === projectAccount ? { projectAccount } : {};
}
