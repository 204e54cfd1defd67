import type { Logger } from "pino";

const RETRY_MS = 500;

/** Work that brings something up to date. It never overlaps itself, and is tried again if it fails. */
export class Chore {
  private timer: NodeJS.Timeout | undefined;
  private dueAtMs: number = Infinity;
  private running: boolean = false;
  private closed: boolean = false;

  constructor(
    private readonly work: () => Promise<void>,
    private readonly log: Logger,
  ) {}

  /** The earliest of several requests counts. */
  request(afterMs: number = 0): void {
    const atMs = performance.now() + afterMs;
    if (atMs >= this.dueAtMs) return;
    this.dueAtMs = atMs;
    this.arm();
  }

  close(): void {
    this.closed = true;
    clearTimeout(this.timer);
  }

  private arm(): void {
    clearTimeout(this.timer);
    if (this.running || this.closed || this.dueAtMs === Infinity) return;
    this.timer = setTimeout(() => this.run(), Math.max(0, this.dueAtMs - performance.now()));
  }

  private async run(): Promise<void> {
    this.dueAtMs = Infinity;
    this.running = true;
    try {
      await this.work();
    } catch (error) {
      if (!this.closed) this.log.warn({ err: error }, "a write to the pool failed, and will be tried again");
      this.request(RETRY_MS);
    }
    this.running = false;
    this.arm();
  }
}
