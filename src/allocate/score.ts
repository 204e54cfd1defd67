import { clamp } from "../model/statistics.js";
import { type Floats, total } from "./buffers.js";
import type { DemandTable } from "./table.js";

/** Nearer to 1 than this, the power mean is computed as its limit, the geometric mean. */
const NEAR_ONE: number = 1e-8;

/**
 * The log of the weighted power mean, with exponent 1 - beta, of share / weight, for weights that add up to 1.
 * It passes over rows that others' floors shut out, so that the rest can still be told apart.
 */
export function logMeanShare(table: DemandTable, weight: Floats, share: Floats, beta: number = table.beta): number {
  const { rowCount, ceiling } = table;
  const exponent = 1 - beta;
  let sum = 0;
  if (exponent === -1) {
    for (let row = 0; row < rowCount; row++) if (ceiling[row]! > 0) sum += weight[row]! ** 2 / share[row]!;
    return -Math.log(sum);
  }
  if (Math.abs(exponent) < NEAR_ONE) {
    for (let row = 0; row < rowCount; row++) {
      if (ceiling[row]! > 0) sum += weight[row]! * Math.log(share[row]! / weight[row]!);
    }
    return sum;
  }
  // Terms are taken relative to the largest, so that none overflows.
  const extreme = exponent < 0 ? Math.min : Math.max;
  let reference = exponent < 0 ? Infinity : 0;
  for (let row = 0; row < rowCount; row++)
    if (ceiling[row]! > 0) reference = extreme(reference, share[row]! / weight[row]!);
  if (reference === 0) return -Infinity;
  for (let row = 0; row < rowCount; row++) {
    if (ceiling[row]! > 0) sum += weight[row]! * (share[row]! / weight[row]! / reference) ** exponent;
  }
  return Math.log(reference) + Math.log(sum) / exponent;
}

/** log(mean share) + efficiency × log(total share): concave in the shares, and greatest where the score is. */
export function objective(table: DemandTable, weight: Floats, share: Floats): number {
  const fairness = logMeanShare(table, weight, share);
  return table.efficiency === 0 ? fairness : fairness + table.efficiency * Math.log(total(share, table.rowCount));
}

/** The score that a value of the objective stands for. */
export function scoreFrom(table: DemandTable, value: number): number {
  if (table.rowCount === 0) return 0;
  if (table.beta > 1 - NEAR_ONE) for (let row = 0; row < table.rowCount; row++) if (table.ceiling[row] === 0) return 0;
  return Math.exp(value / (1 + table.efficiency)) / table.totalWeight;
}

/** How far a value of the objective may be from the best, as a fraction of the score, given a bound on the best. */
export function gapBetween(table: DemandTable, value: number, bound: number): number {
  return Math.max(0, -Math.expm1((value - bound) / (1 + table.efficiency)));
}

/**
 * An upper bound on the objective at an efficiency above 0. It holds for any prices, and is tight for the optimal ones.
 * Each row takes its best share at the prices, less a reward b for each unit of share. The mean share is concave, so it
 * lies below its tangent T at those shares. The prices then bound T + b × total share, and the objective is greatest
 * when that bound is split between the two terms as 1 to `efficiency`. `share` only sets the scale and b.
 */
export function boundWithEfficiency(table: DemandTable, weight: Floats, share: Floats, price: Floats): number {
  const { rowCount, resourceCount, beta, efficiency, floor, ceiling } = table;
  const bonus = efficiency / total(share, rowCount);
  const logScale = (1 - beta) * logMeanShare(table, weight, share);
  const answer = new Float64Array(rowCount);
  let budget = total(price, resourceCount);
  for (let row = 0; row < rowCount; row++) {
    const netPrice = table.weighRow(row, price) - bonus;
    const wanted = netPrice > 0 ? weight[row]! * Math.exp(-(Math.log(netPrice) + logScale) / beta) : Infinity;
    answer[row] = clamp(wanted, floor[row]!, ceiling[row]!);
    budget -= netPrice * answer[row]!;
  }
  const logMean = logMeanShare(table, weight, answer);
  const logTangent = (1 - beta) * logMean - logScale;
  const part = (budget + Math.exp(logTangent)) / (1 + efficiency);
  return logMean - logTangent + Math.log(part) + efficiency * Math.log((efficiency * part) / bonus);
}
