import { sumOf } from "../model/statistics.js";

export interface Claim {
  weight: number;
  wanted: number;
}

/**
 * What each unit of weight gets when a total is divided by weight, and whoever wants less leaves the rest to the
 * others. If all can have what they want, it is the level at which the hungriest would get all that is left.
 */
export function waterLevel(claims: readonly Claim[], total: number): number {
  const sorted = claims.toSorted((a, b) => a.wanted / a.weight - b.wanted / b.weight);
  let [left, weightLeft] = [total, sumOf(claims, ({ weight }) => weight)];
  for (const { weight, wanted } of sorted.slice(0, -1)) {
    if (wanted / weight >= left / weightLeft) break;
    left -= wanted;
    weightLeft -= weight;
  }
  return left / weightLeft;
}
