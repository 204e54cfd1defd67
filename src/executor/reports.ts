import type { ExecutorReport } from "./executor.js";

/** Takes an ended run out of the latest report, where its totals could be mistaken for those of the job's next run. */
export function forgetRun(report: ExecutorReport | null, id: string): void {
  for (const byRun of [report?.usage, report?.gpuDetails]) (byRun as Map<string, unknown> | undefined)?.delete(id);
}

/** Sends one report at a time. While the reader is busy, each new report replaces the one that is waiting. */
export class ReportOutbox {
  private waiting: ExecutorReport | null = null;
  private readerIsBusy: boolean = false;

  constructor(private readonly send: (report: ExecutorReport) => void) {}

  offer(report: ExecutorReport): void {
    const { elapsedSeconds = 0, slipsSeconds = [] } = this.waiting ?? {};
    slipsSeconds.push(...report.slipsSeconds);
    this.waiting = { ...report, elapsedSeconds: elapsedSeconds + report.elapsedSeconds, slipsSeconds };
    if (!this.readerIsBusy) this.onRead();
  }

  onEnded(id: string): void {
    forgetRun(this.waiting, id);
  }

  /** The reader has dealt with the last report. */
  onRead(): void {
    const report = this.waiting;
    this.waiting = null;
    this.readerIsBusy = report !== null;
    if (report) this.send(report);
  }
}
