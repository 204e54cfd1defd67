/** A step of the control loop should be late by no more than a tenth of its period, and this is well under that. */
const SLICE_MS = 3;

/** Does tasks in order, a few milliseconds at a time, so that a burst of them cannot hold up the thread's timers. */
export class Backlog {
  private readonly tasks: Array<() => void> = [];
  private readonly spareTimeTasks: Array<() => void> = [];
  private slice: NodeJS.Immediate | null = null;

  add(task: () => void): void {
    this.tasks.push(task);
    this.schedule();
  }

  /** Adds a task that gives way to all those of `add`. */
  addForSpareTime(task: () => void): void {
    this.spareTimeTasks.push(task);
    this.schedule();
  }

  /** Does the tasks of `add` at once, and drops the others. */
  finish(): void {
    while (this.tasks.length > 0) this.tasks.shift()!();
    this.clear();
  }

  clear(): void {
    this.tasks.length = 0;
    this.spareTimeTasks.length = 0;
    if (this.slice) clearImmediate(this.slice);
    this.slice = null;
  }

  private get isEmpty(): boolean {
    return this.tasks.length + this.spareTimeTasks.length === 0;
  }

  private schedule(): void {
    this.slice ??= setImmediate(() => this.runSlice());
  }

  private runSlice(): void {
    const endsAtMs = performance.now() + SLICE_MS;
    try {
      while (!this.isEmpty && performance.now() < endsAtMs) (this.tasks.shift() ?? this.spareTimeTasks.shift())!();
    } finally {
      this.slice = null;
      if (!this.isEmpty) this.schedule();
    }
  }
}
