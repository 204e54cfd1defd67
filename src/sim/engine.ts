/** An event that has been scheduled. Keep it to cancel it. */
export interface ScheduledEvent {
  readonly timeSeconds: number;
  cancelled: boolean;
}

interface QueuedEvent extends ScheduledEvent {
  readonly rank: number;
  readonly sequence: number;
  readonly action: () => void;
}

function precedes(a: QueuedEvent, b: QueuedEvent): boolean {
  if (a.timeSeconds !== b.timeSeconds) return a.timeSeconds < b.timeSeconds;
  return a.rank === b.rank ? a.sequence < b.sequence : a.rank < b.rank;
}

/**
 * The discrete-event engine under every simulation. Events run in order of time, then of rank, then of scheduling,
 * so the same inputs always give the same run.
 */
export class Engine {
  private readonly heap: QueuedEvent[] = [];
  private scheduledCount = 0;
  private clockSeconds = 0;

  /** `afterEvent` is the place to check invariants. */
  constructor(
    startSeconds: number = 0,
    private readonly afterEvent?: () => void,
  ) {
    this.clockSeconds = startSeconds;
  }

  get nowSeconds(): number {
    return this.clockSeconds;
  }

  /** Among events at one instant, the lowest rank runs first. */
  at(timeSeconds: number, action: () => void, rank: number = 0): ScheduledEvent {
    if (!(timeSeconds >= this.clockSeconds)) {
      throw new RangeError(`Time cannot run from ${this.clockSeconds} s to ${timeSeconds} s`);
    }
    const event = { timeSeconds, rank, sequence: this.scheduledCount++, action, cancelled: false };
    this.push(event);
    return event;
  }

  after(delaySeconds: number, action: () => void, rank: number = 0): ScheduledEvent {
    return this.at(this.clockSeconds + delaySeconds, action, rank);
  }

  cancel(event: ScheduledEvent): void {
    event.cancelled = true;
  }

  /** Runs every event up to and including `untilSeconds` and leaves the clock there, or runs until none is left. */
  run(untilSeconds: number = Number.POSITIVE_INFINITY): void {
    while (this.heap.length > 0 && this.heap[0]!.timeSeconds <= untilSeconds) {
      const event = this.pop();
      if (event.cancelled) continue;
      this.clockSeconds = event.timeSeconds;
      event.action();
      this.afterEvent?.();
    }
    if (Number.isFinite(untilSeconds)) this.clockSeconds = Math.max(this.clockSeconds, untilSeconds);
  }

  private push(event: QueuedEvent): void {
    const { heap } = this;
    let slot = heap.length;
    while (slot > 0) {
      const parent = (slot - 1) >> 1;
      if (!precedes(event, heap[parent]!)) break;
      heap[slot] = heap[parent]!;
      slot = parent;
    }
    heap[slot] = event;
  }

  private pop(): QueuedEvent {
    const { heap } = this;
    const first = heap[0]!;
    const last = heap.pop()!;
    if (heap.length === 0) return first;
    let slot = 0;
    for (let child = 1; child < heap.length; child = 2 * slot + 1) {
      if (child + 1 < heap.length && precedes(heap[child + 1]!, heap[child]!)) child++;
      if (!precedes(heap[child]!, last)) break;
      heap[slot] = heap[child]!;
      slot = child;
    }
    heap[slot] = last;
    return first;
  }
}
