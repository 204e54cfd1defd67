import { type Floats, floatsFor, NO_FLOATS } from "./buffers.js";

/** No gap or price loses more than this part of itself in one step. */
const MOST_LOST: number = 0.99;

/**
 * A family of constraints in an interior-point method. Each has a gap that must stay positive, and a price.
 * Steps steer gap × price towards softness × weight, and a constraint of weight 0 is absent.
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

  start(at: number, weight: number, gap: number, softness: number): void {
    this.weight[at] = weight;
    this.gap[at] = weight > 0 ? gap : 1;
    this.price[at] = (softness * weight) / this.gap[at]!;
  }

  /** The price that the present gap calls for. */
  push(at: number, softness: number): number {
    return (softness * this.weight[at]!) / this.gap[at]!;
  }

  stiffness(at: number): number {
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

  /** What a step adds to that sum. */
  gain(length: number): number {
    let gain = 0;
    for (let at = 0; at < this.count; at++)
      gain += this.weight[at]! * Math.log1p((length * this.change[at]!) / this.gap[at]!);
    return gain;
  }

  advance(length: number, softness: number): void {
    for (let at = 0; at < this.count; at++) {
      const predicted = this.push(at, softness) - this.stiffness(at) * this.change[at]!;
      this.price[at] = Math.max(predicted, (1 - MOST_LOST) * this.price[at]!);
      if (this.weight[at]! > 0) this.gap[at]! += length * this.change[at]!;
    }
  }
}
