import type { LabEvent } from "../model/lab.js";
import type { Database } from "./database.js";

export class EventStore {
  constructor(private readonly database: Database) {}

  add({ at, kind, jobId, text }: LabEvent): void {
    this.database.prepare("INSERT INTO events VALUES (?, ?, ?, ?)").run(Date.parse(at), kind, jobId, text);
  }

  /** The newest events in the range, oldest first. */
  between(sinceMs: number, untilMs: number, limit: number): LabEvent[] {
    const rows = this.database
      .prepare(
        "SELECT at_ms AS atMs, kind, job_id AS jobId, text FROM events WHERE at_ms BETWEEN ? AND ? ORDER BY at_ms DESC, rowid DESC LIMIT ?",
      )
      .all(sinceMs, untilMs, limit) as Array<Omit<LabEvent, "at"> & { atMs: number }>;
    return rows.reverse().map(({ atMs, ...event }) => ({ at: new Date(atMs).toISOString(), ...event }));
  }

  countBetween(sinceMs: number, untilMs: number): number {
    const count = this.database.prepare("SELECT count(*) FROM events WHERE at_ms BETWEEN ? AND ?").pluck();
    return count.get(sinceMs, untilMs) as number;
  }

  expire(beforeMs: number): void {
    this.database.prepare("DELETE FROM events WHERE at_ms < ?").run(beforeMs);
  }
}
