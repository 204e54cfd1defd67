import type { Guest, HostView } from "./machine.js";

/** The periods that a trend and a spread are taken over. */
const WINDOW = 24;
/** One more than the window, so that the previous period's outlook can be rebuilt. */
export const OUTLOOK_HISTORY_LENGTH: number = WINDOW + 1;
/** A short history counts as if it also held one sample this far from its mean. */
const ASSUMED_SPREAD = 0.1;

/** A machine's load and its recent past, as fractions of capacity. */
export interface Outlook {
  readonly load: number;
  /** How far the load is above its recent mean. */
  readonly trend: number;
  /** The standard deviation of the recent load. */
  readonly spread: number;
}

/** One object is refilled, since millions of outlooks are read. */
export class OutlookReader implements Outlook {
  load = 0;
  trend = 0;
  spread = 0;
  private readonly samples: Float64Array = new Float64Array(OUTLOOK_HISTORY_LENGTH);

  /** As the machine is, or would be with `extra` added (`sign` 1) or taken out (-1). */
  read(machine: HostView, extra?: Guest, sign: 1 | -1 = 1): Outlook {
    const count = machine.utilizationHistory(this.samples, extra, sign);
    const load = (machine.load + sign * (extra?.demand ?? 0)) / machine.kind.capacity;
    return this.describe(load, 0, Math.min(count, WINDOW));
  }

  /** As the guests now on the machine were a period ago. Null when nothing is known of that time. */
  readPrevious(machine: HostView): Outlook | null {
    const count = machine.utilizationHistory(this.samples);
    return count < 2 ? null : this.describe(this.samples[1]!, 1, count);
  }

  private describe(load: number, first: number, end: number): Outlook {
    const { samples } = this;
    const count = Math.max(1, end - first);
    let total = 0;
    let squares = 0;
    for (let age = first; age < end; age++) {
      total += samples[age]!;
      squares += samples[age]! * samples[age]!;
    }
    const mean = total / count;
    const assumed = count < WINDOW ? ASSUMED_SPREAD ** 2 : 0;
    this.load = load;
    this.trend = load - mean;
    this.spread = Math.sqrt(Math.max(0, squares - total * mean + assumed) / count);
    return this;
  }
}
