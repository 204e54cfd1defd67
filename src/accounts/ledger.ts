import type { UsageAmounts, UsageRow } from "../model/lab.js";
import type { Database } from "../store/database.js";
import { type UsageQuery, UsageStore } from "../store/usage.js";
import type { Users } from "./users.js";

interface Charge {
  user: string;
  amounts: UsageAmounts;
}

function plus(total: UsageAmounts | undefined, more: Partial<UsageAmounts>): UsageAmounts {
  const sum = { cpuSeconds: 0, gpuSeconds: 0, reservedCpuSeconds: 0, reservedGpuSeconds: 0, ...total };
  for (const key of Object.keys(sum) as Array<keyof UsageAmounts>) sum[key] += more[key] ?? 0;
  return sum;
}

/** Charges users for what their jobs consume and reserve. */
export class Ledger {
  /** What this daemon has charged, for the metrics. */
  readonly sinceStart: Map<string, UsageAmounts> = new Map();
  private readonly store: UsageStore;
  private readonly commit: (charges: readonly Charge[], writeJobs: () => void) => void;
  private readonly pendingByJob: Map<string, Charge> = new Map();
  /** The charges that no job records, such as a reservation's. */
  private readonly pendingByUser: Map<string, Charge> = new Map();

  constructor(
    database: Database,
    private readonly users: Users,
  ) {
    this.store = new UsageStore(database);
    this.commit = database.transaction((charges: readonly Charge[], writeJobs: () => void) => {
      const nowMs = Date.now();
      const byUser = new Map<string, UsageAmounts>();
      for (const { user, amounts } of charges) byUser.set(user, plus(byUser.get(user), amounts));
      writeJobs();
      this.store.add(nowMs, byUser);
      for (const [user, amounts] of byUser) users.addRecentUse(user, amounts, nowMs);
    });
  }

  charge(user: string, amounts: Partial<UsageAmounts>, jobId?: string): void {
    const [pending, key] = jobId === undefined ? [this.pendingByUser, user] : [this.pendingByJob, jobId];
    pending.set(key, { user, amounts: plus(pending.get(key)?.amounts, amounts) });
    this.sinceStart.set(user, plus(this.sinceStart.get(user), amounts));
  }

  /** A job's charges are committed only along with the record that counts them, so a crash charges nothing twice. */
  commitWith(jobs: ReadonlyArray<{ id: string }>, writeJobs: () => void): void {
    const ids = new Set(jobs.map(({ id }) => id));
    try {
      this.commit(
        [...this.pendingByUser.values(), ...[...ids].flatMap((id) => this.pendingByJob.get(id) ?? [])],
        writeJobs,
      );
    } catch (error) {
      this.users.forgetUncommitted();
      throw error;
    }
    this.pendingByUser.clear();
    for (const id of ids) this.pendingByJob.delete(id);
  }

  report(query: UsageQuery): UsageRow[] {
    return this.store.report(query);
  }

  expire(beforeMs: number): void {
    this.store.expire(beforeMs);
  }
}
