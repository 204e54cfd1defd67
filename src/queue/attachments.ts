import { EventEmitter } from "node:events";
import type { Executor } from "../executor/executor.js";
import { isQueued, type JobRecord } from "../jobs/record.js";
import { Attachment } from "./attachment.js";
import type { JobTable, TableChange } from "./job-table.js";
import type { Runner } from "./runner.js";

/** The `run` clients of this machine's foreground jobs. Such a job starts only once its client reads its streams. */
export class Attachments extends EventEmitter<{ connected: [id: string] }> {
  private readonly byId: Map<string, Attachment> = new Map();

  constructor(
    private readonly parts: { jobs: JobTable; runner: Runner; executor: Executor; stopping: AbortController },
  ) {
    super();
    const { jobs, executor } = parts;
    jobs.on("changed", (changes) => {
      for (const change of changes) this.awaitClient(change);
    });
    jobs.on("ended", ({ id }) => {
      this.byId.get(id)?.finish();
      this.byId.delete(id);
    });
    executor.on("attached", (id, streams) => {
      const attachment = this.byId.get(id);
      if (attachment) attachment.joinRun(streams);
      else for (const stream of [streams.stdin, streams.stdout, streams.stderr]) stream.destroy();
    });
  }

  of({ id }: JobRecord): Attachment | undefined {
    return this.byId.get(id);
  }

  lacksClient({ id }: JobRecord): boolean {
    return this.byId.get(id)?.isConnected === false;
  }

  private awaitClient({ before, after }: TableChange): void {
    const { jobs, runner, stopping } = this.parts;
    const hasArrived =
      after.submission.attached && isQueued(after) && jobs.isHere(after) && !(before && jobs.isHere(before));
    if (!hasArrived || this.byId.has(after.id)) return;
    const attachment = new Attachment({
      connected: () => this.emit("connected", after.id),
      abandoned: () => {
        if (stopping.signal.aborted) return;
        runner.apply([after.id], { kind: "end", fate: "cancelled", reason: { kind: "client-gone" } });
      },
    });
    this.byId.set(after.id, attachment);
  }
}
