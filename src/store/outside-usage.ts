import type { OutsideUsageRow } from "../model/outside.js";
import type { Database } from "./database.js";
import { bucketOf, FIRST_DAY_OF, type UsageQuery } from "./usage.js";

export type OutsideUse = Omit<OutsideUsageRow, "period">;

/** What each user's programs used outside jobs, by the quarter of an hour. */
export class OutsideUsageStore {
  readonly add: (atMs: number, uses: Iterable<OutsideUse>) => void;

  constructor(private readonly database: Database) {
    const upsert = database.prepare(
      `INSERT INTO outside_usage VALUES (@atMs, @user, @program, @cpuSeconds, @gpuSeconds, @peakMemoryBytes)
       ON CONFLICT DO UPDATE SET
         cpu_seconds = cpu_seconds + @cpuSeconds,
         gpu_seconds = gpu_seconds + @gpuSeconds,
         peak_memory_bytes = max(peak_memory_bytes, @peakMemoryBytes)`,
    );
    this.add = database.transaction((atMs: number, uses: Iterable<OutsideUse>) => {
      for (const use of uses) upsert.run({ atMs: bucketOf(atMs), ...use });
    });
  }

  report({ sinceMs, untilMs, period, user }: UsageQuery): OutsideUsageRow[] {
    return this.database
      .prepare(
        `SELECT user, program, ${FIRST_DAY_OF[period]} AS period, sum(cpu_seconds) AS cpuSeconds,
           sum(gpu_seconds) AS gpuSeconds, max(peak_memory_bytes) AS peakMemoryBytes
         FROM outside_usage WHERE at_ms >= @from AND at_ms < @untilMs AND (@user IS NULL OR user = @user)
         GROUP BY period, user, program ORDER BY period, user, program`,
      )
      .all({ from: bucketOf(sinceMs), untilMs, user: user ?? null }) as OutsideUsageRow[];
  }

  expire(beforeMs: number): void {
    this.database.prepare("DELETE FROM outside_usage WHERE at_ms < ?").run(beforeMs);
  }
}
