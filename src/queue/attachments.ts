import { EventEmitter } from "node:events";
import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Home } from "../host/home.js";
import { readExit } from "../host/process/run-files.js";
import { connectToStream, dismissClient } from "../host/stream/connect.js";
import { hasEnded, isPlaced, isQueued, type JobRecord } from "../jobs/record.js";
import type { JobTable } from "./job-table.js";
import type { Runner } from "./runner.js";

/** How long a job waits for its client to come, or to come back to a new daemon. */
const ARRIVAL_PATIENCE_MS = 30_000;
/** How long it waits when the daemon that relayed its client has gone. Its supervisor keeps the output for as long. */
const RELAY_PATIENCE_MS = 600_000;

export interface AttachmentsParts {
  home: Home;
  jobs: JobTable;
  runner: Runner;
  stopping: AbortController;
}

interface Audience {
  clients: Set<{ id: number; wake(): void }>;
  /** Runs while a client is needed and none is there. */
  timer?: NodeJS.Timeout;
  /** The last client has gone for good, so no supervisor should wait for one. */
  isOver: boolean;
}

/** A foreground job cannot do without its client, except that one on a terminal can be detached once it has begun. */
function needsClient(job: JobRecord): boolean {
  return job.submission.attached && !job.part && !(job.settings.pty && (isPlaced(job) || job.pastRuns.length > 0));
}

/** The attempt of the job's latest run whose stream has been opened, or 0. */
function joinableRunOf(job: JobRecord): number {
  return isPlaced(job) && job.phase.run.pid !== null ? job.phase.run.attempt : (job.pastRuns.at(-1)?.attempt ?? 0);
}

/**
 * Who attends this machine's jobs. A foreground job starts only while its client is there, and is cancelled when that
 * client goes. The job's bytes do not pass through here: clients get them from its supervisor.
 */
export class Attachments extends EventEmitter<{ changed: [id: string] }> {
  private readonly audiences: Map<string, Audience> = new Map();

  constructor(private readonly parts: AttachmentsParts) {
    super();
    const { jobs } = parts;
    jobs.on("changed", (changes) => {
      for (const { before, after } of changes) {
        const hasArrived =
          isQueued(after) && jobs.isHere(after) && !(before && isQueued(before) && jobs.isHere(before));
        if (hasArrived) this.awaitClient(after, ARRIVAL_PATIENCE_MS, "client-gone");
        this.onChanged(after);
      }
    });
  }

  /** Call it once clients can reach this daemon. A running job whose client does not return carries on into its log. */
  async recover(): Promise<void> {
    const { home, jobs } = this.parts;
    for (const job of jobs.active.values()) {
      if (isQueued(job) && jobs.isHere(job)) this.awaitClient(job, ARRIVAL_PATIENCE_MS, "client-lost");
    }
    // A supervisor that is killed leaves its socket behind.
    for (const name of readdirSync(home.streams).filter((file) => !jobs.hasActive(file.split(".")[0]!))) {
      const socket = await connectToStream(join(home.streams, name)).catch(() => undefined);
      if (socket === null) rmSync(join(home.streams, name), { force: true });
      socket?.destroy();
    }
  }

  lacksClient(job: JobRecord): boolean {
    // The jobs of a dry run are not in the table.
    return needsClient(job) && this.parts.jobs.active.has(job.id) && !this.isAttended(job.id);
  }

  isAttended(id: string): boolean {
    return (this.audiences.get(id)?.clients.size ?? 0) > 0;
  }

  /**
   * Counts a client as present, and yields the run that it should join each time that changes. It stops on the signal,
   * when the job leaves this machine, or after it has yielded the ended job.
   */
  async *attend(id: string, clientId: number, closed: AbortSignal): AsyncGenerator<{ run: number; job: JobRecord }> {
    const { jobs } = this.parts;
    const client = { id: clientId, wake: (): void => {} };
    const onClosed = (): void => client.wake();
    const audience = jobs.active.has(id) && !closed.aborted ? this.admit(id, client) : null;
    closed.addEventListener("abort", onClosed);
    try {
      for (let told = -1; !closed.aborted; ) {
        const job = jobs.get(id)!;
        const run = joinableRunOf(job);
        if (hasEnded(job)) return yield { run, job };
        if (!jobs.isHere(job)) return;
        if (run !== told) yield { run, job };
        else await new Promise<void>((resolve) => void Object.assign(client, { wake: resolve }));
        told = run;
      }
    } finally {
      closed.removeEventListener("abort", onClosed);
      audience?.clients.delete(client);
      const job = jobs.active.get(id);
      if (job && jobs.isHere(job) && !audience?.isOver) this.awaitClient(job, RELAY_PATIENCE_MS, "client-gone");
      if (job) this.emit("changed", id);
    }
  }

  /** A client has gone for good. */
  dismiss(id: string, clientId: number, reason: "client-gone" | "client-lost" = "client-gone"): void {
    const { jobs, runner, stopping } = this.parts;
    const job = jobs.active.get(id);
    if (!job || !jobs.isHere(job) || stopping.signal.aborted) return;
    const audience = this.audienceOf(id);
    for (const client of audience.clients) if (client.id === clientId) audience.clients.delete(client);
    if (audience.clients.size > 0) return;
    clearTimeout(audience.timer);
    audience.isOver = true;
    this.releaseSupervisor(job, clientId);
    if (needsClient(job) && !this.hasExited(job))
      runner.apply([id], { kind: "end", fate: "cancelled", reason: { kind: reason } });
  }

  /** A client can hear of its job's exit, and leave, before a daemon that has just started does. */
  private hasExited(job: JobRecord): boolean {
    return isPlaced(job) && readExit(this.parts.home.runDirectory(job.id, job.phase.run.attempt)) !== null;
  }

  private audienceOf(id: string): Audience {
    const audience = this.audiences.get(id) ?? { clients: new Set(), isOver: false };
    this.audiences.set(id, audience);
    return audience;
  }

  private admit(id: string, client: { id: number; wake(): void }): Audience {
    const audience = this.audienceOf(id);
    clearTimeout(audience.timer);
    audience.isOver = false;
    audience.clients.add(client);
    this.emit("changed", id);
    return audience;
  }

  private awaitClient(job: JobRecord, patienceMs: number, reason: "client-gone" | "client-lost"): void {
    if (!this.lacksClient(job)) return;
    const audience = this.audienceOf(job.id);
    clearTimeout(audience.timer);
    audience.timer = setTimeout(() => this.dismiss(job.id, 0, reason), patienceMs).unref();
  }

  private onChanged(job: JobRecord): void {
    const audience = this.audiences.get(job.id);
    if (!audience) return;
    for (const client of audience.clients) client.wake();
    if (audience.isOver) this.releaseSupervisor(job, 0);
    if (!hasEnded(job) && this.parts.jobs.isHere(job)) return;
    clearTimeout(audience.timer);
    this.audiences.delete(job.id);
  }

  private releaseSupervisor(job: JobRecord, clientId: number): void {
    // If this fails, the supervisor gives the client up by itself in the end.
    dismissClient(this.parts.home.streamSocket(job.id, joinableRunOf(job)), clientId).catch(() => {});
  }
}
