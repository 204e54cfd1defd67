import { EventEmitter } from "node:events";
import type { Logger } from "pino";
import type { LabEvent } from "../model/lab.js";
import type { Database } from "../store/database.js";
import { EventStore } from "../store/events.js";

/** Policy changes, preemptions and the like: logged, stored and announced. */
export class EventLog extends EventEmitter<{ event: [LabEvent] }> {
  readonly store: EventStore;

  constructor(
    database: Database,
    private readonly log: Logger,
  ) {
    super();
    this.store = new EventStore(database);
  }

  record(kind: LabEvent["kind"], text: string, jobId: string | null = null): void {
    const event = { at: new Date().toISOString(), kind, jobId, text };
    this.log.info({ kind, jobId: jobId ?? undefined }, text);
    try {
      this.store.add(event);
    } catch (error) {
      this.log.error({ err: error }, "cannot store an event");
    }
    this.emit("event", event);
  }
}
