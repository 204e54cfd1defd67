import uPlot from "uplot";
import type { LabEvent } from "../../../src/model/lab.js";
import type { Sample } from "../../../src/model/sample.js";
import type { Timeline } from "../data/timeline.js";
import { formatTick, TICK_SECONDS } from "../format.js";
import type { Series } from "./series.js";

/** A sample may come late without the line breaking. */
const LONGEST_BRIDGE_SECONDS = 3;
/** Nor does the line break if a busy daemon has missed up to this part of a longer step. */
const MOST_UNOBSERVED = 0.25;

export interface Scale {
  format(value: number): string;
  /** The top of the axis. Without it, the axis fits the data. */
  max?: number;
  /** The distances that marks may lie apart. */
  steps?: number[];
}

export interface PlotEvents {
  point(index: number | null): void;
  select(sinceMs: number, untilMs: number): void;
  events(): readonly LabEvent[];
}

export interface Points {
  seconds: number[];
  /** Null marks a gap. */
  samples: Array<Sample | null>;
}

function isBand({ look }: Series): boolean {
  return look === "band" || look === "hatched-band";
}

function cssValue(property: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(property);
}

/** Breaks the line where the daemon was not running. The sample before a gap is drawn for as long as was observed. */
export function pointsOf({ samples, stepSeconds }: Timeline): Points {
  const points: Points = { seconds: [], samples: [] };
  const add = (seconds: number, sample: Sample | null): void => {
    points.seconds.push(seconds);
    points.samples.push(sample);
  };
  const times = samples.map(({ at }) => Date.parse(at) / 1000);
  for (const [index, sample] of samples.entries()) {
    const [at, next = Infinity] = [times[index]!, times[index + 1]];
    add(at, sample);
    const end = at + sample.seconds;
    if (next - end <= Math.max(LONGEST_BRIDGE_SECONDS, stepSeconds * MOST_UNOBSERVED)) continue;
    add(end, sample);
    add(end + 0.001, null);
  }
  return points;
}

/** Bands are painted from the highest down, each over the one above it. */
function paintOrder<T>(series: readonly Series[], items: readonly T[]): T[] {
  const [bands, others] = [true, false].map((wanted) => items.filter((_, at) => isBand(series[at]!) === wanted));
  return [...bands!.reverse(), ...others!];
}

export function dataOf(points: Points, series: readonly Series[]): uPlot.AlignedData {
  const stack = points.samples.map(() => 0);
  const columns = series.map((one) =>
    points.samples.map((sample, at) => {
      const figure = sample && one.figureOf(sample);
      if (figure === null || !isBand(one)) return figure;
      stack[at]! += figure;
      return stack[at]!;
    }),
  );
  return [points.seconds, ...paintOrder(series, columns)];
}

function hatching(colour: string): CanvasPattern {
  const size = Math.round(6 * devicePixelRatio);
  const context = new OffscreenCanvas(size, size).getContext("2d")!;
  context.strokeStyle = colour;
  context.lineWidth = 1.5 * devicePixelRatio;
  for (const shift of [-size, 0, size])
    context.stroke(new Path2D(`M${shift - 1} ${size + 1}l${size + 2} ${-size - 2}`));
  return context.createPattern(context.canvas, "repeat")!;
}

function styleOf({ look, colour }: Series): uPlot.Series {
  const paint = cssValue(colour);
  const styles: Record<Series["look"], uPlot.Series> = {
    // The thin seam keeps neighbours apart for those who cannot tell their colours.
    band: { fill: paint, stroke: cssValue("--panel"), width: 0.75 },
    "hatched-band": { fill: () => hatching(paint), width: 0 },
    area: { fill: `${paint}30`, stroke: paint, width: 1.75 },
    line: { stroke: paint, width: 1.75 },
    dashed: { stroke: paint, width: 1.25, dash: [4 * devicePixelRatio, 3 * devicePixelRatio] },
  };
  return { ...styles[look], points: { show: false }, pxAlign: 0 };
}

/** A diamond and a line for a change of policy, a triangle for a preemption, and a dot for anything else. */
function drawEvents(plot: uPlot, events: readonly LabEvent[]): void {
  const { ctx, bbox } = plot;
  ctx.save();
  ctx.fillStyle = ctx.strokeStyle = cssValue("--text");
  ctx.scale(devicePixelRatio, devicePixelRatio);
  const [top, height] = [bbox.top / devicePixelRatio, bbox.height / devicePixelRatio];
  ctx.lineWidth = 1;
  ctx.setLineDash([2, 3]);
  for (const { at, kind } of events) {
    const pixel = plot.valToPos(Date.parse(at) / 1000, "x", true);
    if (pixel < bbox.left || pixel > bbox.left + bbox.width) continue;
    const x = Math.round(pixel / devicePixelRatio) + 0.5;
    const shape =
      kind === "policy" ? "l4.5-4.5-4.5-4.5-4.5 4.5z" : kind === "preemption" ? "l4.5-8h-9z" : "a3 3 0 1 0-.01 0z";
    ctx.globalAlpha = kind === "policy" ? 1 : 0.55;
    ctx.fill(new Path2D(`M${x} ${top - 1}${shape}`));
    if (kind === "policy") ctx.stroke(new Path2D(`M${x} ${top}v${height}`));
  }
  ctx.restore();
}

export function createPlot(host: HTMLElement, series: readonly Series[], scale: Scale, on: PlotEvents): uPlot {
  const axis: uPlot.Axis = {
    stroke: cssValue("--muted"),
    font: `11px ${cssValue("--font")}`,
    ticks: { show: false },
    grid: { stroke: cssValue("--grid"), width: 1 },
  };
  const options: uPlot.Options = {
    width: host.clientWidth,
    height: host.clientHeight,
    padding: [12, 2, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: true, setScale: false, dist: 8 } },
    scales: {
      x: { auto: false },
      y: { range: (_plot, _low, high) => [0, scale.max ?? (high > 0 ? uPlot.rangeNum(0, high, 0.1, true)[1] : 1)] },
    },
    axes: [
      {
        ...axis,
        size: 22,
        space: 58,
        incrs: TICK_SECONDS,
        grid: { show: false },
        values: (plot, marks, _axis, _space, everySeconds) =>
          marks.map((mark) =>
            plot.valToPos(mark, "x") > plot.over.clientWidth - 24 ? "" : formatTick(mark * 1000, everySeconds),
          ),
      },
      { ...axis, size: 56, space: 28, incrs: scale.steps, values: (_plot, marks) => marks.map(scale.format) },
    ],
    series: [{}, ...paintOrder(series, series).map(styleOf)],
    hooks: {
      draw: [(plot) => drawEvents(plot, on.events())],
      setCursor: [({ cursor }) => on.point(cursor.idx ?? null)],
      setSelect: [
        (plot) => {
          const { left, width } = plot.select;
          plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
          if (width > 0) on.select(1000 * plot.posToVal(left, "x"), 1000 * plot.posToVal(left + width, "x"));
        },
      ],
    },
  };
  return new uPlot(options, [[], ...series.map(() => [])], host);
}
