import { PERIOD_SECONDS } from "../control/loop.js";

const PERIOD_MS = PERIOD_SECONDS * 1000;
/**
 * Early steps are at least this far apart, so that a burst of short jobs does not cause one for every start and end.
 */
const SHORTEST_GAP_MS = 25;
/**
 * An early step waits this many times as long as the last step took, which leaves the thread time to start and end
 * jobs.
 */
const REST_PER_STEP = 4;

/** Times the control loop's steps: one in every period, and early ones where they do not delay that one. */
export class Metronome {
  private period: NodeJS.Timeout;
  private early: NodeJS.Timeout | null = null;
  private dueAtMs: number = performance.now() + PERIOD_MS;
  private restsUntilMs: number = 0;
  private stepCostMs: number = 0;
  private stopped: boolean = false;

  /** `step` is told how late the period has begun, or null for an early step. */
  constructor(private readonly step: (slipSeconds: number | null) => void) {
    this.period = setTimeout(() => this.onPeriod(), PERIOD_MS);
  }

  /** Asks for a step ahead of the period, because the runs or their terms have changed. */
  hurry(): void {
    if (this.stopped) return;
    this.early ??= setTimeout(() => this.onEarly(), Math.max(0, this.restsUntilMs - performance.now()));
  }

  stop(): void {
    this.stopped = true;
    clearTimeout(this.period);
    this.cancelEarly();
  }

  private onPeriod(): void {
    const nowMs = performance.now();
    const slipMs = Math.max(0, nowMs - this.dueAtMs);
    // After a long delay the missed periods are not made up for.
    this.dueAtMs = (slipMs < PERIOD_MS / 2 ? this.dueAtMs : nowMs) + PERIOD_MS;
    this.period = setTimeout(() => this.onPeriod(), this.dueAtMs - nowMs);
    this.takeStep(slipMs / 1000);
  }

  private onEarly(): void {
    this.early = null;
    if (performance.now() + 2 * this.stepCostMs < this.dueAtMs) this.takeStep(null);
  }

  private takeStep(slipSeconds: number | null): void {
    this.cancelEarly();
    const beganAtMs = performance.now();
    this.restsUntilMs = beganAtMs + SHORTEST_GAP_MS;
    this.step(slipSeconds);
    this.stepCostMs = performance.now() - beganAtMs;
    this.restsUntilMs = Math.max(this.restsUntilMs, beganAtMs + (1 + REST_PER_STEP) * this.stepCostMs);
  }

  private cancelEarly(): void {
    if (this.early) clearTimeout(this.early);
    this.early = null;
  }
}
