import { expect } from "vitest";

/** `tolerance` is a fraction of `expected`. */
export function expectNear(actual: number | null | undefined, expected: number, tolerance: number = 0.03): void {
  expect(actual).toBeGreaterThanOrEqual(expected - Math.abs(expected) * tolerance);
  expect(actual).toBeLessThanOrEqual(expected + Math.abs(expected) * tolerance);
}
