import { execFile, spawnSync } from "node:child_process";
import type { Logger } from "pino";

const GATHER_MS = 250;
const MOST_AT_ONCE = 500;

/** The folders of runs that are over. They go by the batch in another process: one by one here, they slow short jobs. */
export class SpentFolders {
  private readonly folders: Set<string> = new Set();
  private sweptAtMs: number = -Infinity;

  constructor(private readonly log: Logger) {}

  add(folder: string): void {
    this.folders.add(folder);
  }

  has(folder: string): boolean {
    return this.folders.has(folder);
  }

  /** Call it often. What a killed daemon leaves, the next one removes. */
  sweep(): void {
    if (this.folders.size === 0 || performance.now() - this.sweptAtMs < GATHER_MS) return;
    this.sweptAtMs = performance.now();
    const args = this.nextArguments();
    const warn = (error: unknown): void =>
      void (error && this.log.warn({ err: error }, "cannot remove a run's folder"));
    try {
      // The supervisor of a run that was given up may still be writing there, so try twice.
      execFile("/bin/sh", ["-c", '/bin/rm "$@" || { /bin/sleep 1; /bin/rm "$@"; }', "sh", ...args], warn);
    } catch (error) {
      warn(error);
    }
  }

  sweepAllNow(): void {
    while (this.folders.size > 0) spawnSync("/bin/rm", this.nextArguments());
  }

  private nextArguments(): string[] {
    const batch = [...this.folders].slice(0, MOST_AT_ONCE);
    for (const folder of batch) this.folders.delete(folder);
    return ["-rf", "--", ...batch];
  }
}
