import { type Floats, floatsFor, NO_FLOATS } from "./buffers.js";

/** One step may shrink a slack or a multiplier by at most this fraction, which keeps both positive. */
const MOST_LOST: number = 0.99;

/**
 * A family of inequality constraints in an interior-point method. Each has a slack (`gap`), which must stay positive,
 * and a Lagrange multiplier (`price`). Steps steer gap × price towards mu × weight, where mu is the barrier parameter.
 * A constraint of weight 0 is absent.
 */
export class Barrier {
  weight: Floats = NO_FLOATS;
  gap: Floats = NO_FLOATS;
  price: Floats = NO_FLOATS;
  /** How each gap changes along the current direction. */
  change: Floats = NO_FLOATS;
  private count: number = 0;

  resize(count: number): void {
    this.count = count;
    this.weight = floatsFor(count, this.weight);
    this.gap = floatsFor(count, this.gap);
    this.price = floatsFor(count, this.price);
    this.change = floatsFor(count, this.change);
  }

  start(at: number, weight: number, gap: number, mu: number): void {
    this.weight[at] = weight;
    this.gap[at] = weight > 0 ? gap : 1;
    this.price[at] = (mu * weight) / this.gap[at]!;
  }

  /** The multiplier that would put this constraint on the central path at its present slack. */
  centralPrice(at: number, mu: number): number {
    return (mu * this.weight[at]!) / this.gap[at]!;
  }

  curvature(at: number): number {
    return this.price[at]! / this.gap[at]!;
  }

  longestStep(): number {
    let longest = 1;
    for (let at = 0; at < this.count; at++) {
      if (this.change[at]! < 0) longest = Math.min(longest, (-MOST_LOST * this.gap[at]!) / this.change[at]!);
    }
    return longest;
  }

  /** The slope, along the direction, of the sum of weight × log(gap). */
  slope(): number {
    let slope = 0;
    for (let at = 0; at < this.count; at++) slope += (this.weight[at]! * this.change[at]!) / this.gap[at]!;
    return slope;
  }

  /** How much a step of this length raises the sum of weight × log(gap). */
  gain(length: number): number {
    let gain = 0;
    for (let at = 0; at < this.count; at++)
      gain += this.weight[at]! * Math.log1p((length * this.change[at]!) / this.gap[at]!);
    return gain;
  }

  advance(length: number, mu: number): void {
    for (let at = 0; at < this.count; at++) {
      const predicted = this.centralPrice(at, mu) - this.curvature(at) * this.change[at]!;
      this.price[at] = Math.max(predicted, (1 - MOST_LOST) * this.price[at]!);
      if (this.weight[at]! > 0) this.gap[at]! += length * this.change[at]!;
    }
  }
}
