import { readdir } from "node:fs/promises";
import type { Logger } from "pino";
import type { Home } from "../host/home.js";
import { diskOf, logBytesOf, removeLog, trimLog } from "../host/log-folders.js";
import { endedAtMsOf, latestRunOf } from "../jobs/record.js";
import { groupBy, mostBy, sumOf } from "../model/statistics.js";
import { formatSize, KIB } from "../model/units.js";
import type { JobTable } from "../queue/job-table.js";

/** Removing a smaller log frees next to nothing, so those are left to `--keep-logs`. */
const LEAST_COUNTED_BYTES = 16 * KIB;

export interface LogLimits {
  logLimitBytes: number;
  /** Null is half of the home's disk. */
  totalLogLimitBytes: number | null;
  /** Null is the whole total. */
  userLogLimitBytes: number | null;
}

interface KeptLog {
  id: string;
  user: string;
  bytes: number;
  /** Infinity while it may grow. */
  endedAtMs: number;
}

/** Keeps all the logs, and each user's, within their limits. Whoever has most loses their oldest first. */
export class LogKeeper {
  private readonly logs: Map<string, KeptLog> = new Map();
  private readonly unmeasured: Set<string> = new Set();
  private hasListed: boolean = false;
  private isTidying: boolean = false;

  constructor(private readonly parts: { config: LogLimits; home: Home; jobs: JobTable; log: Logger }) {
    parts.jobs.on("changed", (changes) => {
      for (const { before, after } of changes)
        if (before && latestRunOf(after) && after.phase.kind !== "running") this.unmeasured.add(after.id);
    });
  }

  /** Call it every few seconds. */
  async tidy(): Promise<void> {
    if (this.isTidying) return;
    this.isTidying = true;
    try {
      await this.measureEnded();
      await this.keepToLimits();
    } finally {
      this.isTidying = false;
    }
  }

  private async measureEnded(): Promise<void> {
    if (!this.hasListed) for (const id of await readdir(this.parts.home.logs)) this.unmeasured.add(id);
    this.hasListed = true;
    for (const id of this.unmeasured) {
      this.unmeasured.delete(id);
      await this.measure(id);
    }
  }

  private async measure(id: string): Promise<void> {
    const { home, jobs } = this.parts;
    const bytes = await logBytesOf(home.logDirectory({ id }));
    const job = bytes < LEAST_COUNTED_BYTES ? undefined : jobs.get(id);
    if (job) this.logs.set(id, { id, user: job.submission.user, bytes, endedAtMs: endedAtMsOf(job) ?? Infinity });
    else this.logs.delete(id);
  }

  private async keepToLimits(): Promise<void> {
    const { config, home, jobs } = this.parts;
    const { sizeBytes, freeBytes, reservedBytes } = diskOf(home.path);
    const limitBytes = config.totalLogLimitBytes ?? sizeBytes / 2;
    const userLimitBytes = Math.min(config.userLogLimitBytes ?? Infinity, limitBytes);
    const isShortOfSpace = freeBytes < 1.5 * reservedBytes;
    if (!isShortOfSpace && this.totalBytes() + jobs.placed.size * config.logLimitBytes <= userLimitBytes) return;

    for (const id of jobs.placed.keys()) await this.measure(id);
    if (!isShortOfSpace && this.totalBytes() <= userLimitBytes) return;
    // Owners and `--keep-logs` remove logs too, and nobody may lose one for the sake of those that have gone.
    if (this.isOverLimits(limitBytes, userLimitBytes)) for (const id of this.logs.keys()) await this.measure(id);
    // Where something else has filled the disk, removing the last of the logs would not mend that.
    const roomBytes = Math.max(this.totalBytes() + freeBytes - 1.5 * reservedBytes, reservedBytes / 4);
    const byUser = groupBy(this.logs.values(), ({ user }) => user);
    const bytesOf = (own: readonly KeptLog[]): number => sumOf(own, ({ bytes }) => bytes);
    for (const own of byUser.values()) own.sort((a, b) => a.endedAtMs - b.endedAtMs || b.bytes - a.bytes);
    while (byUser.size > 0) {
      const [user, own] = mostBy([...byUser], ([, logs]) => bytesOf(logs));
      const overBytes = Math.max(bytesOf(own) - userLimitBytes, this.totalBytes() - Math.min(limitBytes, roomBytes));
      if (overBytes <= 0) return;
      if (!(await this.shrink(own, overBytes))) byUser.delete(user);
    }
  }

  /** Removes or cuts the first of a user's logs that can give anything back, and says whether one could. */
  private async shrink(own: readonly KeptLog[], wantedBytes: number): Promise<boolean> {
    const { home, log } = this.parts;
    for (const kept of own.filter(({ bytes }) => bytes > 0)) {
      const folder = home.logDirectory(kept);
      const isOver = Number.isFinite(kept.endedAtMs);
      if (isOver)
        await removeLog(
          folder,
          `this log of ${formatSize(kept.bytes)} was removed to keep all the logs within their limits`,
        );
      const freedBytes = isOver ? kept.bytes : await trimLog(folder, Math.min(wantedBytes, kept.bytes / 4));
      if (freedBytes === 0) continue;
      kept.bytes -= freedBytes;
      if (kept.bytes <= 0) this.logs.delete(kept.id);
      log.info({ jobId: kept.id, freedBytes }, "freed some of a log, to keep the logs within their limits");
      return true;
    }
    return false;
  }

  private isOverLimits(limitBytes: number, userLimitBytes: number): boolean {
    const byUser = [...groupBy(this.logs.values(), ({ user }) => user).values()];
    return this.totalBytes() > limitBytes || byUser.some((own) => sumOf(own, ({ bytes }) => bytes) > userLimitBytes);
  }

  private totalBytes(): number {
    return sumOf([...this.logs.values()], ({ bytes }) => bytes);
  }
}

/** Before the database is opened, which needs some room: frees the largest logs that no supervisor is writing. */
export async function makeRoomToStart(home: Home, log: Logger): Promise<void> {
  const isFull = (): boolean => {
    const { freeBytes, reservedBytes } = diskOf(home.path);
    return freeBytes < reservedBytes / 8;
  };
  if (!isFull()) return;
  const running = new Set((await readdir(home.runs)).map((name) => name.replace(/\.\d+$/, "")));
  const logs = [];
  for (const id of await readdir(home.logs)) logs.push({ id, bytes: await logBytesOf(home.logDirectory({ id })) });
  for (const { id, bytes } of logs.sort((a, b) => b.bytes - a.bytes)) {
    if (bytes < LEAST_COUNTED_BYTES || !isFull()) return;
    log.warn({ jobId: id }, "the home's disk is full, so a log is given up to make room for the database");
    if (running.has(id)) await trimLog(home.logDirectory({ id }), bytes);
    else
      await removeLog(
        home.logDirectory({ id }),
        `this log of ${formatSize(bytes)} was removed because the disk was full`,
      );
  }
}
