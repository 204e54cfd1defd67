import { mean, standardDeviation } from "../model/statistics.js";

export interface Interval {
  mean: number;
  low: number;
  high: number;
  /** Half the interval's width. */
  margin: number;
}

const NORMAL_975 = 1.959964;
/** Student's t at 97.5%, from one degree of freedom up to where the series below is good to three decimals. */
const T_975 = [12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.306, 2.2622];

/** The Cornish-Fisher expansion about the normal quantile. */
function studentT(degrees: number): number {
  const z = NORMAL_975;
  const first = (z ** 3 + z) / 4;
  const second = (5 * z ** 5 + 16 * z ** 3 + 3 * z) / 96;
  const third = (3 * z ** 7 + 19 * z ** 5 + 17 * z ** 3 - 15 * z) / 384;
  return T_975[degrees - 1] ?? z + first / degrees + second / degrees ** 2 + third / degrees ** 3;
}

/** The mean and its 95% t-interval. One value tells nothing of the spread, and gets a margin of 0. */
export function meanInterval(values: readonly number[]): Interval {
  const centre = mean(values);
  const count = values.length;
  const margin = count < 2 ? 0 : (studentT(count - 1) * standardDeviation(values)) / Math.sqrt(count);
  return { mean: centre, low: centre - margin, high: centre + margin, margin };
}

export interface IntervalFormat {
  /** What the quantity cannot pass, such as 0 and 1 for a fraction. */
  min?: number;
  max?: number;
  /** For the mean and the ends, where they are written otherwise than a margin is, as with a sign. */
  formatValue?(value: number): string | null;
}

/**
 * "33% ± 2%", or "33% (0% to 100%)" where a margin would mislead: when it passes what the quantity can be, or is over
 * half of the mean. A margin too small to show is left out. Null where there is no mean.
 */
export function formatInterval(
  { mean, low, high, margin }: Interval,
  format: (value: number) => string,
  { min = -Infinity, max = Infinity, formatValue = format }: IntervalFormat = {},
): string | null {
  if (Number.isNaN(mean)) return null;
  if (!Number.isFinite(mean)) return "unbounded";
  if (!Number.isFinite(margin) || format(margin) === format(0)) return formatValue(mean);
  if (low >= min && high <= max && margin <= Math.abs(mean) / 2) return `${formatValue(mean)} ± ${format(margin)}`;
  return `${formatValue(mean)} (${formatValue(Math.max(min, low))} to ${formatValue(Math.min(max, high))})`;
}
