import { CholeskyDecomposition, WrapperMatrix1D } from "ml-matrix";

// The inner loops take Float64Array alone, since one that has seen several kinds of array runs far slower.
export function dot(a: Float64Array, b: Float64Array): number {
  let total = 0;
  for (let at = 0; at < a.length; at++) total += a[at]! * b[at]!;
  return total;
}

export function squaredDistance(a: Float64Array, b: Float64Array): number {
  let total = 0;
  for (let at = 0; at < a.length; at++) {
    const gap = a[at]! - b[at]!;
    total += gap * gap;
  }
  return total;
}

/** target += scale * addend */
export function addScaled(target: Float64Array, addend: Float64Array, scale: number): void {
  for (let at = 0; at < target.length; at++) target[at]! += scale * addend[at]!;
}

export function vectorOf(size: number, entry: (at: number) => number): Float64Array {
  const vector = new Float64Array(size);
  for (let at = 0; at < size; at++) vector[at] = entry(at);
  return vector;
}

/** Vectors of zeros that share one buffer, since getting a buffer costs more than filling a short one. */
export function zeroVectors(count: number, size: number): Float64Array[] {
  const buffer = new ArrayBuffer(count * size * Float64Array.BYTES_PER_ELEMENT);
  const vectors: Float64Array[] = [];
  for (let at = 0; at < count; at++) {
    vectors.push(new Float64Array(buffer, at * size * Float64Array.BYTES_PER_ELEMENT, size));
  }
  return vectors;
}

export function weightedMean(values: ArrayLike<number>, weights: ArrayLike<number>): number {
  let total = 0;
  let totalWeight = 0;
  for (let at = 0; at < values.length; at++) {
    total += values[at]! * weights[at]!;
    totalWeight += weights[at]!;
  }
  return totalWeight > 0 ? total / totalWeight : 0;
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
  /** The lower triangle, row after row. */
  private readonly lower: Float64Array;

  /** `entry` is asked only for the lower triangle. */
  constructor(
    private readonly size: number,
    entry: (row: number, column: number) => number,
  ) {
    this.lower = new Float64Array((size * (size + 1)) / 2);
    if (size === 0) return;
    const entries = new Float64Array(size * size);
    for (let row = 0; row < size; row++) {
      for (let column = 0; column <= row; column++) {
        entries[row * size + column] = entries[column * size + row] = entry(row, column);
      }
    }
    const lower = new CholeskyDecomposition(new WrapperMatrix1D(entries, { rows: size })).lowerTriangularMatrix;
    for (let row = 0, at = 0; row < size; row++) {
      for (let column = 0; column <= row; column++) this.lower[at++] = lower.get(row, column);
    }
  }

  /** With A = L Lᵀ, overwrites b with L⁻¹ b, so that whiten(a) · whiten(b) = aᵀ A⁻¹ b. */
  whiten(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    for (let row = 0, at = 0; row < size; row++) {
      let rest = vector[row]!;
      for (let column = 0; column < row; column++) rest -= lower[at++]! * vector[column]!;
      vector[row] = rest / lower[at++]!;
    }
    return vector;
  }

  /** Overwrites b with A⁻¹ b. */
  solve(vector: Float64Array): Float64Array {
    const { lower, size } = this;
    this.whiten(vector);
    for (let row = size - 1, at = lower.length - 1; row >= 0; row--) {
      const value = vector[row]! / lower[at--]!;
      vector[row] = value;
      for (let column = row - 1; column >= 0; column--) vector[column]! -= lower[at--]! * value;
    }
    return vector;
  }

  /** The lower triangle of A⁻¹, row after row. It is the sum of each row of L⁻¹ times itself. */
  inverse(): Float64Array {
    const { lower, size } = this;
    const inverted = new Float64Array(lower.length);
    const inverse = new Float64Array(lower.length);
    for (let row = 0, start = 0; row < size; start += ++row) {
      const diagonal = lower[start + row]!;
      inverted[start + row] = 1 / diagonal;
      for (let above = 0, at = 0; above < row; above++) {
        const scale = lower[start + above]! / diagonal;
        for (let column = 0; column <= above; column++) inverted[start + column]! -= scale * inverted[at++]!;
      }
      for (let other = 0, at = 0; other <= row; other++) {
        const scale = inverted[start + other]!;
        for (let column = 0; column <= other; column++) inverse[at++]! += scale * inverted[start + column]!;
      }
    }
    return inverse;
  }
}
