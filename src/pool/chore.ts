import type { Logger } from "pino";
import type { PoolClock } from "./clock.js";

const RETRY_MS = 500;

/** Work that brings something up to date. It never overlaps itself, and is tried again if it fails. */
export class Chore {
  private callOff: (() => void) | undefined;
  private dueAtMs: number = Infinity;
  private running: boolean = false;
  private closed: boolean = false;

  constructor(
    private readonly work: () => Promise<void>,
    private readonly parts: { clock: PoolClock; log: Logger },
  ) {}

  /** The earliest of several requests counts. */
  request(afterMs: number = 0): void {
    const atMs = this.parts.clock.uptimeMs() + afterMs;
    if (atMs >= this.dueAtMs) return;
    this.dueAtMs = atMs;
    this.arm();
  }

  close(): void {
    this.closed = true;
    this.callOff?.();
  }

  private arm(): void {
    const { clock } = this.parts;
    this.callOff?.();
    if (this.running || this.closed || this.dueAtMs === Infinity) return;
    this.callOff = clock.after(Math.max(0, this.dueAtMs - clock.uptimeMs()), () => this.run());
  }

  private async run(): Promise<void> {
    this.dueAtMs = Infinity;
    this.running = true;
    try {
      await this.work();
    } catch (error) {
      if (!this.closed) this.parts.log.warn({ err: error }, "a call to the pool failed, and will be tried again");
      this.request(RETRY_MS);
    }
    this.running = false;
    this.arm();
  }
}
