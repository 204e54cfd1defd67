import { element } from "./markup.js";
import { type Canvas, drawPlot, type LegendEntry, type PlotOptions, swatchEnds } from "./plot-frame.js";
import { placeLabels, stepped, thinned } from "./plot-layout.js";
import {
  colourOf,
  errorBar,
  filled,
  hatchPattern,
  INK,
  marker,
  type Pixel,
  rectangle,
  seriesLine,
  shortened,
  through,
} from "./plot-marks.js";
import { type Axis, canShow, categoryScale, fitScale, type Scale } from "./plot-scale.js";

export type { Reference } from "./plot-frame.js";
export type { Axis } from "./plot-scale.js";

/** A value and, optionally, its interval. NaN stands for no value. */
export interface Bar {
  y: number;
  low?: number | undefined;
  high?: number | undefined;
}

export interface Point extends Bar {
  x: number;
}

export interface ScatterPoint extends Point {
  label?: string | undefined;
  xLow?: number | undefined;
  xHigh?: number | undefined;
}

export interface Series<P = Point> {
  /** A series whose name is empty stays out of the legend. */
  name: string;
  points: readonly P[];
}

export interface LineSeries extends Series {
  step?: boolean;
}

export interface ScatterSeries extends Series<ScatterPoint> {
  /** Draws a line through the points in their order, as for a frontier. */
  joined?: boolean;
}

export interface BarSeries {
  name: string;
  /** One for each category. */
  bars: readonly Bar[];
}

export interface XyPlot<S> extends PlotOptions {
  x: Axis;
  series: readonly S[];
}

export interface BarPlot extends PlotOptions {
  categories: readonly string[];
  series: readonly BarSeries[];
}

const MAX_MARKED_POINTS = 25;
/** How much of a category's band its bars fill. */
const GROUP_WIDTH = 0.78;
const MAX_BAR_PIXELS = 64;

function isShown(plot: XyPlot<unknown>, point: Point): boolean {
  return canShow(plot.x, point.x) && canShow(plot.y, point.y);
}

function hasInterval({ low, high }: Bar): boolean {
  return Number.isFinite(low) && Number.isFinite(high);
}

function xScaleOf(plot: XyPlot<unknown>, points: readonly ScatterPoint[], tight: boolean): Scale {
  const references = (plot.references ?? []).map(({ x }) => x);
  return fitScale(plot.x, [...points.flatMap(({ x, xLow, xHigh }) => [x, xLow, xHigh]), ...references], tight);
}

function yScaleOf(plot: PlotOptions, values: readonly Bar[]): Scale {
  const references = (plot.references ?? []).map(({ y }) => y);
  return fitScale(plot.y, [...values.flatMap(({ y, low, high }) => [y, low, high]), ...references]);
}

/** The stretches between the points that fail a test. */
function runsOf(points: readonly Point[], keeps: (point: Point) => boolean): Point[][] {
  const runs: Point[][] = [[]];
  for (const point of points) {
    if (keeps(point)) runs.at(-1)!.push(point);
    else if (runs.at(-1)!.length > 0) runs.push([]);
  }
  return runs.filter((run) => run.length > 0);
}

function trace(canvas: Canvas, run: readonly Point[], key: keyof Bar, step: boolean = false): Pixel[] {
  const points = run.map((point) => canvas.at(point.x, point[key]!));
  return thinned(step ? stepped(points) : points);
}

function hasMarkers({ points, step }: LineSeries): boolean {
  return !step && points.length <= MAX_MARKED_POINTS;
}

function drawBand(plot: XyPlot<LineSeries>, { points, step }: LineSeries, index: number, canvas: Canvas): string[] {
  return runsOf(points, (point) => isShown(plot, point) && hasInterval(point)).map((run) => {
    const outline = [...trace(canvas, run, "high", step), ...trace(canvas, run, "low", step).reverse()];
    if (run.length === 1) return errorBar(outline[0]!, outline[1]!, colourOf(index));
    return element("path", { d: `${through(outline)}Z`, fill: colourOf(index), "fill-opacity": 0.2 });
  });
}

function drawLine(plot: XyPlot<LineSeries>, series: LineSeries, index: number, canvas: Canvas): string[] {
  return runsOf(series.points, (point) => isShown(plot, point)).map((run) => {
    const points = trace(canvas, run, "y", series.step);
    const marked = hasMarkers(series) || run.length === 1 ? points : [];
    return seriesLine(points, index) + marked.map((point) => marker(point, index)).join("");
  });
}

/** Lines or steps, with a band where points have an interval. A line breaks at a value that cannot be shown. */
export function linePlot(plot: XyPlot<LineSeries>): string {
  const shown = plot.series.flatMap(({ points }) => points.filter((point) => isShown(plot, point)));
  return drawPlot(plot, {
    x: xScaleOf(plot, shown, true),
    y: yScaleOf(plot, shown),
    legend: plot.series.map((series, index) => ({
      name: series.name,
      swatch: (centre) => seriesLine(swatchEnds(centre), index) + (hasMarkers(series) ? marker(centre, index) : ""),
    })),
    draw: (canvas) =>
      [drawBand, drawLine]
        .flatMap((draw) => plot.series.flatMap((series, index) => draw(plot, series, index, canvas)))
        .join(""),
  });
}

function intervalEnds(point: ScatterPoint, canvas: Canvas): [Pixel, Pixel][] {
  const { x, y, low, high, xLow, xHigh } = point;
  const ends: [Pixel, Pixel][] = [];
  if (hasInterval(point)) ends.push([canvas.at(x, low!), canvas.at(x, high!)]);
  if (hasInterval({ y, low: xLow, high: xHigh })) ends.push([canvas.at(xLow!, y), canvas.at(xHigh!, y)]);
  return ends;
}

function drawIntervals(point: ScatterPoint, colour: string, canvas: Canvas): string {
  return intervalEnds(point, canvas)
    .map(([from, to]) => errorBar(from, to, colour))
    .join("");
}

function drawScatter(series: readonly ScatterSeries[], canvas: Canvas): string {
  const lines = series.flatMap(({ points, joined }, index) => [
    joined && points.length > 1 ? seriesLine(trace(canvas, points, "y"), index) : "",
    ...points.map((point) => drawIntervals(point, colourOf(index), canvas)),
  ]);
  const marks = series.flatMap(({ points }, index) =>
    points.map((point) => ({
      at: canvas.at(point.x, point.y),
      text: point.label,
      bars: intervalEnds(point, canvas),
      index,
    })),
  );
  // Of the markers of one series that land on the same pixel, one is enough.
  const distinct = new Map(marks.map((mark) => [`${mark.index} ${mark.at.map(Math.round)}`, mark]));
  const markers = [...distinct.values()].map(({ at, index, text }) => marker(at, index, text));
  return [...lines, ...markers, ...placeLabels(marks, canvas)].join("");
}

/** Points with optional labels and error bars. Where labels crowd, the earlier ones win. */
export function scatterPlot(plot: XyPlot<ScatterSeries>): string {
  const series = plot.series.map((one) => ({ ...one, points: one.points.filter((point) => isShown(plot, point)) }));
  const shown = series.flatMap(({ points }) => points);
  return drawPlot(plot, {
    x: xScaleOf(plot, shown, false),
    y: yScaleOf(plot, shown),
    legend: series.map(({ name, joined }, index) => ({
      name,
      swatch: (centre) => (joined ? seriesLine(swatchEnds(centre), index) : "") + marker(centre, index),
    })),
    draw: (canvas) => drawScatter(series, canvas),
  });
}

function barLegend(series: readonly BarSeries[]): { legend: LegendEntry[]; definitions: string } {
  return {
    legend: series.map(({ name }, index) => ({
      name,
      swatch: ([x, y]) => filled(rectangle([x - 12, y - 6], [x + 12, y + 6]), index),
    })),
    definitions: series.map((_, index) => hatchPattern(index)).join(""),
  };
}

function drawBars({ categories, series, y: axis }: BarPlot, base: number, canvas: Canvas): string {
  const bandPixels = (canvas.right - canvas.left) / categories.length;
  const width = Math.min(GROUP_WIDTH / series.length, MAX_BAR_PIXELS / bandPixels);
  const shapes = series.flatMap(({ bars }, index) =>
    bars.slice(0, categories.length).map((bar, category) => {
      if (!canShow(axis, bar.y)) return "";
      const x = category + (index - (series.length - 1) / 2) * width;
      const outline = rectangle(canvas.at(x - 0.45 * width, bar.y), canvas.at(x + 0.45 * width, base));
      return filled(outline, index) + drawIntervals({ ...bar, x }, INK, canvas);
    }),
  );
  return shapes.join("");
}

/** A group of bars for each category. They rise from zero, or from the foot of a log axis. */
export function barPlot(plot: BarPlot): string {
  const bars = plot.series.flatMap((series) => series.bars).filter(({ y }) => canShow(plot.y, y));
  // On a log axis, the halves keep the shortest bar from vanishing.
  const y = yScaleOf(plot, [...bars, ...(plot.y.log ? bars.map((bar) => ({ y: bar.y / 2 })) : [{ y: 0 }])]);
  return drawPlot(plot, {
    x: categoryScale(plot.categories.map((category) => shortened(category, 28))),
    y,
    hasCategories: true,
    ...barLegend(plot.series),
    draw: (canvas) => drawBars(plot, Math.max(0, y.low), canvas),
  });
}
