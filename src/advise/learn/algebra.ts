import { CholeskyDecomposition, Matrix } from "ml-matrix";

export type Vector = ArrayLike<number>;

export function dot(a: Vector, b: Vector): number {
  let total = 0;
  for (let at = 0; at < a.length; at++) total += a[at]! * b[at]!;
  return total;
}

export function squaredDistance(a: Vector, b: Vector): number {
  let total = 0;
  for (let at = 0; at < a.length; at++) {
    const gap = a[at]! - b[at]!;
    total += gap * gap;
  }
  return total;
}

/** target += scale * addend */
export function addScaled(target: Float64Array, addend: Vector, scale: number): void {
  for (let at = 0; at < target.length; at++) target[at]! += scale * addend[at]!;
}

export function vectorOf(size: number, entry: (at: number) => number): Float64Array {
  const vector = new Float64Array(size);
  for (let at = 0; at < size; at++) vector[at] = entry(at);
  return vector;
}

export function weightedMean(values: Vector, weights: Vector): number {
  let totalWeight = 0;
  for (let at = 0; at < values.length; at++) totalWeight += weights[at]!;
  return totalWeight > 0 ? dot(values, weights) / totalWeight : 0;
}

export function sigmoid(value: number): number {
  return 1 / (1 + Math.exp(-value));
}

/** At most `limit` items, evenly spaced. */
export function thinned<T>(items: readonly T[], limit: number): readonly T[] {
  if (items.length <= limit) return items;
  return Array.from({ length: limit }, (_, at) => items[Math.floor(((at + 0.5) * items.length) / limit)]!);
}

/** A positive definite matrix, factored once so that each solve is cheap. */
export class Factored {
  private readonly lower: Float64Array[];

  /** `entry` is asked only for the lower triangle. */
  constructor(size: number, entry: (row: number, column: number) => number) {
    const matrix = new Matrix(size, size);
    for (let row = 0; row < size; row++) {
      for (let column = 0; column <= row; column++) {
        const value = entry(row, column);
        matrix.set(row, column, value);
        matrix.set(column, row, value);
      }
    }
    const lower = new CholeskyDecomposition(matrix).lowerTriangularMatrix;
    this.lower = Array.from({ length: size }, (_, row) => vectorOf(row + 1, (column) => lower.get(row, column)));
  }

  /** With A = L Lᵀ, gives L⁻¹ b, so that whiten(a) · whiten(b) = aᵀ A⁻¹ b. */
  whiten(right: Vector): Float64Array {
    const result = new Float64Array(right.length);
    for (let row = 0; row < right.length; row++) {
      const entries = this.lower[row]!;
      let rest = right[row]!;
      for (let column = 0; column < row; column++) rest -= entries[column]! * result[column]!;
      result[row] = rest / entries[row]!;
    }
    return result;
  }

  solve(right: Vector): Float64Array {
    const result = this.whiten(right);
    for (let row = result.length - 1; row >= 0; row--) {
      const entries = this.lower[row]!;
      const value = result[row]! / entries[row]!;
      result[row] = value;
      for (let column = 0; column < row; column++) result[column]! -= entries[column]! * value;
    }
    return result;
  }
}
