import type { Box } from "./plot-frame.js";
import { label, type Pixel, shortened, textWidth } from "./plot-marks.js";

export interface Mark {
  at: Pixel;
  text?: string | undefined;
  /** The error bars, which a label avoids when it can. */
  bars?: readonly (readonly [Pixel, Pixel])[];
}

const LABEL_SIZE = 11;
const MAX_LABELS = 200;
const MARKER_RADIUS = 4;

/** Keeps the ends and extremes of each column of pixels, so that a long series is light but loses no peak. */
export function thinned(points: readonly Pixel[]): Pixel[] {
  const kept: Pixel[] = [];
  for (let first = 0, last = 0; first < points.length; first = ++last) {
    let [lowest, highest] = [first, first];
    while (points[last + 1] && Math.floor(points[last + 1]![0]) === Math.floor(points[first]![0])) {
      last++;
      if (points[last]![1] < points[lowest]![1]) lowest = last;
      if (points[last]![1] > points[highest]![1]) highest = last;
    }
    for (const at of new Set([first, lowest, highest, last].sort((a, b) => a - b))) kept.push(points[at]!);
  }
  return kept;
}

/** Holds each value until the next point. */
export function stepped(points: readonly Pixel[]): Pixel[] {
  return points.flatMap((point, at): Pixel[] => (at === 0 ? [point] : [[point[0], points[at - 1]![1]], point]));
}

function overlaps(a: Box, b: Box): boolean {
  return a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
}

function contains(outer: Box, inner: Box): boolean {
  return (
    inner.left >= outer.left && inner.right <= outer.right && inner.top >= outer.top && inner.bottom <= outer.bottom
  );
}

/** Corners come first, since error bars run straight out from a point. */
function boxesAround([x, y]: Pixel, width: number): Box[] {
  const gap = MARKER_RADIUS + 1;
  const lefts = [x + gap, x - gap - width];
  const tops = [y - gap - LABEL_SIZE, y + gap, y - LABEL_SIZE / 2];
  return tops.flatMap((top) => lefts.map((left) => ({ left, top, right: left + width, bottom: top + LABEL_SIZE })));
}

/** Puts each label beside its point, earliest first. One with no free place is left to its marker's tooltip. */
export function placeLabels(points: readonly Mark[], canvas: Box): string[] {
  const taken = points.map(({ at: [x, y] }) => ({
    left: x - MARKER_RADIUS,
    top: y - MARKER_RADIUS,
    right: x + MARKER_RADIUS,
    bottom: y + MARKER_RADIUS,
  }));
  const bars = points
    .flatMap((point) => point.bars ?? [])
    .map(([[left, bottom], [right, top]]) => ({ left: left - 1, top: top - 1, right: right + 1, bottom: bottom + 1 }));
  const labelled = points.filter(({ text }) => text).slice(0, MAX_LABELS);
  return labelled.map(({ at, text }) => {
    const shown = shortened(text!, 32);
    const isFree = (box: Box): boolean => contains(canvas, box) && !taken.some((other) => overlaps(box, other));
    const free = boxesAround(at, textWidth(shown, LABEL_SIZE)).filter(isFree);
    const box = free.find((place) => !bars.some((bar) => overlaps(place, bar))) ?? free[0];
    if (!box) return "";
    taken.push(box);
    const isLeftOfPoint = box.left < at[0];
    const look = { "font-size": LABEL_SIZE, "text-anchor": isLeftOfPoint ? "end" : undefined };
    return label([isLeftOfPoint ? box.right : box.left, box.bottom - 2], shown, look);
  });
}
