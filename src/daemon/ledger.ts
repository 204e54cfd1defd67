import type { UsageAmounts, UsageRow } from "../model/lab.js";
import type { Database } from "../store/database.js";
import { type UsageQuery, UsageStore } from "../store/usage.js";
import type { Users } from "./users.js";

/** Charges users for what their jobs consume and reserve. */
export class Ledger {
  /** What this daemon has charged, for the metrics. */
  readonly sinceStart: Map<string, UsageAmounts> = new Map();
  private readonly store: UsageStore;
  private readonly commit: (writeJobs: () => void) => void;
  private readonly pending: Map<string, UsageAmounts> = new Map();

  constructor(
    database: Database,
    private readonly users: Users,
  ) {
    this.store = new UsageStore(database);
    this.commit = database.transaction((writeJobs: () => void) => {
      const nowMs = Date.now();
      writeJobs();
      this.store.add(nowMs, this.pending);
      for (const [user, amounts] of this.pending) users.addRecentUse(user, amounts, nowMs);
    });
  }

  charge(user: string, amounts: Partial<UsageAmounts>): void {
    for (const totals of [this.pending, this.sinceStart]) {
      const total = totals.get(user) ?? {
        cpuSeconds: 0,
        gpuSeconds: 0,
        reservedCpuSeconds: 0,
        reservedGpuSeconds: 0,
      };
      total.cpuSeconds += amounts.cpuSeconds ?? 0;
      total.gpuSeconds += amounts.gpuSeconds ?? 0;
      total.reservedCpuSeconds += amounts.reservedCpuSeconds ?? 0;
      total.reservedGpuSeconds += amounts.reservedGpuSeconds ?? 0;
      totals.set(user, total);
    }
  }

  /** One transaction for the charges and the jobs that record them, so that a crash charges nothing twice. */
  commitWith(writeJobs: () => void): void {
    try {
      this.commit(writeJobs);
    } catch (error) {
      this.users.forgetUncommitted();
      throw error;
    }
    this.pending.clear();
  }

  report(query: UsageQuery): UsageRow[] {
    return this.store.report(query);
  }

  expire(beforeMs: number): void {
    this.store.expire(beforeMs);
  }
}
