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
