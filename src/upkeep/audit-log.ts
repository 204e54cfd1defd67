import type { Logger } from "pino";
import type { AuditEntry } from "../model/lab.js";
import { AuditStore } from "../store/audit.js";
import type { Database } from "../store/database.js";

/** The record of who changed what. A change that has been made stands even if it cannot be stored here. */
export class AuditLog {
  readonly store: AuditStore;

  constructor(
    database: Database,
    private readonly log: Logger,
  ) {
    this.store = new AuditStore(database);
  }

  record(change: Omit<AuditEntry, "at">): void {
    try {
      this.store.add({ at: new Date().toISOString(), ...change });
    } catch (error) {
      this.log.error({ err: error, ...change }, "cannot store a change in the audit log");
    }
  }
}
