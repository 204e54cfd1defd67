import type { Random } from "../../../src/model/random.js";
import { SortedList } from "../../../src/model/sorted-list.js";
import type { PoolClock } from "../../../src/pool/clock.js";

const START_MS = Date.parse("2030-03-04T12:00:00Z");
const realSetImmediate = setImmediate;

interface Timer {
  atMs: number;
  order: number;
  action: (() => void) | null;
}

/** One clock for a whole simulation. The queue beneath a pool reads Node's own, so those are replaced while it lasts. */
export class VirtualTime {
  elapsedMs: number = 0;
  /** The next one is last. */
  private readonly timers: SortedList<Timer> = new SortedList((a, b) => b.atMs - a.atMs || b.order - a.order);
  private count: number = 0;
  private readonly undo: Array<() => void> = [];

  constructor(private readonly random: Random) {
    const start = (action: () => void, delayMs: number = 0): object => {
      const timer = { callOff: this.after(delayMs, action), unref: () => timer };
      return timer;
    };
    const clear = (timer?: { callOff?(): void }): void => timer?.callOff?.();
    this.replace(globalThis, { setTimeout: start, setImmediate: start, clearTimeout: clear, clearImmediate: clear });
    this.replace(Date, { now: () => START_MS + Math.floor(this.elapsedMs) });
    this.replace(performance, { now: () => this.elapsedMs });
    this.replace(process.hrtime, { bigint: () => BigInt(Math.round(this.elapsedMs * 1e6)) });
  }

  after(delayMs: number, action: () => void): () => void {
    const timer: Timer = { atMs: this.elapsedMs + Math.max(0, delayMs), order: this.count++, action };
    this.timers.add(timer);
    return () => {
      timer.action = null;
    };
  }

  /** A clock for one process. Its timers stop for good once that has died. */
  clockWhile(isAlive: () => boolean): PoolClock {
    return {
      wallMs: () => Date.now(),
      uptimeMs: () => this.elapsedMs,
      after: (delayMs, action) => this.after(delayMs, () => isAlive() && action()),
      random: () => this.random.next(),
    };
  }

  async pass(seconds: number): Promise<void> {
    const untilMs = this.elapsedMs + seconds * 1000;
    for (;;) {
      // A turn of the real event loop lets every promise that the last action settled run its course.
      await new Promise((resolve) => realSetImmediate(resolve));
      const action = this.takeNext(untilMs);
      if (!action) break;
      action();
    }
    this.elapsedMs = untilMs;
  }

  /** Lets time pass until the work is done. */
  async finish<T>(work: T | Promise<T>): Promise<T> {
    let isDone = false;
    const result = Promise.resolve(work);
    const note = (): void => {
      isDone = true;
    };
    result.then(note, note);
    for (let waits = 0; !isDone; waits++) {
      if (waits > 6000) throw new Error("it did not finish in five minutes");
      await this.pass(0.05);
    }
    return result;
  }

  close(): void {
    for (const step of this.undo) step();
  }

  private takeNext(untilMs: number): (() => void) | null {
    for (let timer = this.timers.items.at(-1); timer && timer.atMs <= untilMs; timer = this.timers.items.at(-1)) {
      this.timers.delete(timer);
      this.elapsedMs = timer.atMs;
      if (timer.action) return timer.action;
    }
    return null;
  }

  private replace(target: object, fakes: Record<string, unknown>): void {
    const originals = Object.fromEntries(Object.keys(fakes).map((name) => [name, Reflect.get(target, name)]));
    this.undo.push(() => Object.assign(target, originals));
    Object.assign(target, fakes);
  }
}
