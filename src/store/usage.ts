import type { UsageAmounts, UsagePeriod, UsageRow } from "../model/lab.js";
import type { Database, Statement } from "./database.js";

/** Every time zone's midnight falls on a quarter of an hour. */
const BUCKET_MS = 15 * 60_000;

const LOCAL_TIME = "at_ms / 1000, 'unixepoch', 'localtime'";
const FIRST_DAY_OF: Record<UsagePeriod, string> = {
  total: "NULL",
  day: `date(${LOCAL_TIME})`,
  week: `date(${LOCAL_TIME}, '-6 days', 'weekday 1')`,
  month: `date(${LOCAL_TIME}, 'start of month')`,
};

export interface UsageQuery {
  sinceMs: number;
  untilMs: number;
  period: UsagePeriod;
  user?: string;
}

/** What each user consumed and reserved, by the quarter of an hour. */
export class UsageStore {
  private readonly upsert: Statement<[UsageAmounts & { atMs: number; user: string }]>;

  constructor(private readonly database: Database) {
    this.upsert = database.prepare(
      `INSERT INTO usage VALUES (@atMs, @user, @cpuSeconds, @gpuSeconds, @reservedCpuSeconds, @reservedGpuSeconds)
       ON CONFLICT DO UPDATE SET
         cpu_seconds = cpu_seconds + @cpuSeconds,
         gpu_seconds = gpu_seconds + @gpuSeconds,
         reserved_cpu_seconds = reserved_cpu_seconds + @reservedCpuSeconds,
         reserved_gpu_seconds = reserved_gpu_seconds + @reservedGpuSeconds`,
    );
  }

  add(atMs: number, amountsByUser: ReadonlyMap<string, UsageAmounts>): void {
    for (const [user, amounts] of amountsByUser) this.upsert.run({ atMs: bucketOf(atMs), user, ...amounts });
  }

  /** A quarter of an hour counts if any of it lies in the range. */
  report({ sinceMs, untilMs, period, user }: UsageQuery): UsageRow[] {
    return this.database
      .prepare(
        `SELECT user, ${FIRST_DAY_OF[period]} AS period,
           sum(cpu_seconds) AS cpuSeconds, sum(gpu_seconds) AS gpuSeconds,
           sum(reserved_cpu_seconds) AS reservedCpuSeconds, sum(reserved_gpu_seconds) AS reservedGpuSeconds
         FROM usage WHERE at_ms >= @from AND at_ms < @untilMs AND (@user IS NULL OR user = @user)
         GROUP BY period, user ORDER BY period, user`,
      )
      .all({ from: bucketOf(sinceMs), untilMs, user: user ?? null }) as UsageRow[];
  }

  expire(beforeMs: number): void {
    this.database.prepare("DELETE FROM usage WHERE at_ms < ?").run(beforeMs);
  }
}

function bucketOf(timeMs: number): number {
  return Math.floor(timeMs / BUCKET_MS) * BUCKET_MS;
}
