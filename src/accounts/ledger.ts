import type { UsageRow } from "../model/lab.js";
import { accountOfProject } from "../model/project.js";
import type { Database } from "../store/database.js";
import { type Payer, type UsageQuery, UsageStore } from "../store/usage.js";
import { type Charged, plus } from "./charges.js";
import type { Users } from "./users.js";

interface Charge {
  payer: Payer;
  amounts: Charged;
}

/** Charges users and projects for what their jobs consume, reserve and keep from others. */
export class Ledger {
  /** What this daemon has charged each user, for the metrics. */
  readonly sinceStart: Map<string, Charged> = new Map();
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
      writeJobs();
      const byAccount = new Map<string, Charged>();
      for (const { payer, amounts } of charges) {
        this.store.add(nowMs, payer, amounts);
        for (const account of [payer.user, ...(payer.project === null ? [] : [accountOfProject(payer.project)])]) {
          byAccount.set(account, plus(byAccount.get(account), amounts));
        }
      }
      for (const [account, amounts] of byAccount) users.addRecentUse(account, amounts, nowMs);
    });
  }

  charge(user: string, amounts: Partial<Charged>, job?: { id: string; project: string | null }): void {
    const [pending, key] = job ? [this.pendingByJob, job.id] : [this.pendingByUser, user];
    const payer = { user, project: job?.project ?? null, jobId: job?.id ?? null };
    pending.set(key, { payer, amounts: plus(pending.get(key)?.amounts, amounts) });
    this.sinceStart.set(user, plus(this.sinceStart.get(user), amounts));
  }

  /** A job's charges are committed only along with the record that counts them, so a crash charges nothing twice. */
  commitWith(jobs: ReadonlyArray<{ id: string }>, writeJobs: () => void): void {
    const ids = new Set(jobs.map(({ id }) => id));
    const ofJobs = [...ids].flatMap((id) => this.pendingByJob.get(id) ?? []);
    try {
      this.commit([...this.pendingByUser.values(), ...ofJobs], writeJobs);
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
