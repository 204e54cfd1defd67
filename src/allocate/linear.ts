import { type Floats, floatsFor, NO_FLOATS } from "./buffers.js";

/**
 * A dense system with an equation for each resource, solved by elimination without pivoting: the matrices here are
 * positive definite up to scaling, or near it. Zeros are skipped, so callers put the most shared resources last.
 */
export class LinearSystem {
  size: number = 0;
  /** Row by row. */
  matrix: Floats = NO_FLOATS;
  /** The right-hand side, and after solve() the solution. */
  vector: Floats = NO_FLOATS;

  clear(size: number): void {
    this.size = size;
    this.matrix = floatsFor(size * size, this.matrix);
    this.vector = floatsFor(size, this.vector);
    for (let cell = 0; cell < size * size; cell++) this.matrix[cell] = 0;
    for (let row = 0; row < size; row++) this.vector[row] = 0;
  }

  solve(): void {
    const { size, matrix, vector } = this;
    for (let pivot = 0; pivot < size; pivot++) {
      const source = pivot * size;
      for (let row = pivot + 1; row < size; row++) {
        const target = row * size;
        if (matrix[target + pivot] === 0) continue;
        const multiple = matrix[target + pivot]! / matrix[source + pivot]!;
        for (let column = pivot + 1; column < size; column++)
          matrix[target + column]! -= multiple * matrix[source + column]!;
        vector[row]! -= multiple * vector[pivot]!;
      }
    }
    for (let row = size - 1; row >= 0; row--) {
      let rest = vector[row]!;
      for (let column = row + 1; column < size; column++) rest -= matrix[row * size + column]! * vector[column]!;
      vector[row] = rest / matrix[row * size + row]!;
    }
  }
}
