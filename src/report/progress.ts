import { clamp } from "../model/statistics.js";
import { printable } from "../model/text.js";
import { formatDuration } from "../model/units.js";
import { truncate } from "./table.js";

export interface ProgressOutput {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

const QUIET_START_MS = 1000;
const TERMINAL_PERIOD_MS = 200;
const LOG_PERIOD_MS = 10_000;
const ERASE_LINE = "\r\x1b[K";

/** Progress on standard error. It uses no timer, so it works from a synchronous loop, and a short run shows none. */
export class Progress {
  private readonly label: string;
  private readonly total: number;
  private readonly output: ProgressOutput;
  private readonly startMs: number = performance.now();
  private dueMs: number = this.startMs + QUIET_START_MS;
  private done: number = 0;
  private isOnScreen: boolean = false;

  constructor(label: string, total: number, output: ProgressOutput = process.stderr) {
    this.label = printable(label);
    this.total = total;
    this.output = output;
  }

  advance(amount: number = 1): void {
    this.update(this.done + amount);
  }

  update(done: number): void {
    this.done = done;
    const nowMs = performance.now();
    if (nowMs < this.dueMs) return;
    const { isTTY = false, columns } = this.output;
    const text = this.describe((nowMs - this.startMs) / 1000);
    this.output.write(isTTY ? ERASE_LINE + truncate(text, (columns || 80) - 1) : `${text}\n`);
    this.isOnScreen = isTTY;
    this.dueMs = nowMs + (isTTY ? TERMINAL_PERIOD_MS : LOG_PERIOD_MS);
  }

  /** Clears the line for whatever is printed next. */
  finish(): void {
    if (this.isOnScreen) this.output.write(ERASE_LINE);
    this.isOnScreen = false;
  }

  private describe(elapsedSeconds: number): string {
    const fraction = this.total > 0 ? clamp(this.done / this.total, 0, 1) : 0;
    const text = `${this.label}: ${Math.floor(fraction * 100)}%`;
    // The first percent is mostly start-up, and would give a wild estimate.
    if (fraction < 0.01 || fraction === 1) return text;
    return `${text}, about ${formatDuration(Math.ceil((elapsedSeconds * (1 - fraction)) / fraction))} left`;
  }
}
