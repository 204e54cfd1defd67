const MAX_STEPS: number = 200;
const GROWTH: number = 4;

/**
 * Finds where a falling function comes within `tolerance` of zero. It strides out from `start` until the sign
 * changes, then closes in by false position, bisecting whenever that is slow. The point returned is the last one tried.
 */
export function findRoot(valueAt: (point: number) => number, start: number, stride: number, tolerance: number): number {
  let low = -Infinity;
  let high = Infinity;
  let lowValue = 0;
  let highValue = 0;
  let point = start;
  let lastValue = Infinity;
  for (let step = 0; ; step++) {
    const value = valueAt(point);
    if (Math.abs(value) <= tolerance || step === MAX_STEPS) return point;
    // Shrinking the value at the end that stays put keeps false position from creeping up on the root.
    const shrink = value * lastValue > 0 ? 0.5 : 1;
    if (value > 0) [low, lowValue, highValue] = [point, value, highValue * shrink];
    else [high, highValue, lowValue] = [point, value, lowValue * shrink];

    let next: number;
    if (high - low === Infinity) {
      next = point + Math.sign(value) * stride * GROWTH ** step;
    } else {
      next = low + ((high - low) * lowValue) / (lowValue - highValue);
      const slow = shrink < 1 && Math.abs(value) > 0.5 * Math.abs(lastValue);
      if (slow || !(next > low && next < high)) next = (low + high) / 2;
    }
    if (!(next > low && next < high)) return point;
    point = next;
    lastValue = value;
  }
}
