import type { AuditEntry } from "../model/lab.js";
import type { Database } from "./database.js";

export interface AuditQuery {
  sinceMs: number;
  user?: string;
  limit: number;
}

/** Who changed what. */
export class AuditStore {
  constructor(private readonly database: Database) {}

  add({ at, user, action, target, details }: AuditEntry): void {
    this.database
      .prepare("INSERT INTO audit VALUES (?, ?, ?, ?, ?)")
      .run(Date.parse(at), user, action, target, JSON.stringify(details));
  }

  /** The newest entries that match, oldest first. */
  list({ sinceMs, user, limit }: AuditQuery): AuditEntry[] {
    const rows = this.database
      .prepare(
        `SELECT at_ms AS atMs, user, action, target, details FROM audit
         WHERE at_ms >= @sinceMs AND (@user IS NULL OR user = @user) ORDER BY at_ms DESC, rowid DESC LIMIT @limit`,
      )
      .all({ sinceMs, user: user ?? null, limit }) as Array<
      Omit<AuditEntry, "at" | "details"> & { atMs: number; details: string }
    >;
    return rows.reverse().map(({ atMs, details, ...entry }) => ({
      at: new Date(atMs).toISOString(),
      ...entry,
      details: JSON.parse(details),
    }));
  }

  expire(beforeMs: number): void {
    this.database.prepare("DELETE FROM audit WHERE at_ms < ?").run(beforeMs);
  }
}
