import type { LabEvent } from "../model/lab.js";
import type { Overview, Snapshot, Update } from "../model/overview.js";

const WHOLE_PARTS = ["status", "node", "users", "reservations"] as const;

/** One moment's overview, serialised once for all viewers: whole, or as what has changed since the moment before. */
export class OverviewFrame {
  private readonly texts: Map<string, string> = new Map();
  private whole: Buffer | null = null;

  constructor(private readonly overview: Overview) {
    for (const part of WHOLE_PARTS) this.texts.set(part, JSON.stringify(overview[part]));
    for (const job of overview.jobs) this.texts.set(`job ${job.id}`, JSON.stringify(job));
  }

  snapshot(): Buffer {
    this.whole ??= Buffer.from(JSON.stringify({ type: "snapshot", ...this.overview } satisfies Snapshot));
    return this.whole;
  }

  updateFrom(before: OverviewFrame, takenAtMs: number, events: LabEvent[]): Buffer {
    const changed = (key: string): boolean => this.texts.get(key) !== before.texts.get(key);
    const jobs = this.overview.jobs.filter(({ id }) => changed(`job ${id}`));
    const removedJobs = before.overview.jobs.map(({ id }) => id).filter((id) => !this.texts.has(`job ${id}`));
    const update: Update = {
      type: "update",
      takenAt: new Date(takenAtMs).toISOString(),
      sample: this.overview.sample,
      ...Object.fromEntries(WHOLE_PARTS.filter(changed).map((part) => [part, this.overview[part]])),
      ...(jobs.length > 0 && { jobs }),
      ...(removedJobs.length > 0 && { removedJobs }),
      ...(events.length > 0 && { events }),
    };
    return Buffer.from(JSON.stringify(update));
  }
}
