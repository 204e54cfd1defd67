import { element, escapeMarkup, pixels } from "./markup.js";
import { FONT_SIZE, INK, label, type Pixel, shortened, stroke, textWidth } from "./plot-marks.js";
import { type Axis, canShow, fractionOf, type Scale } from "./plot-scale.js";

/** A line across the plot at one x or one y. Its label goes in the legend, where it covers nothing. */
export interface Reference {
  x?: number;
  y?: number;
  label?: string;
}

export interface PlotOptions {
  title?: string;
  x?: Axis;
  y: Axis;
  references?: readonly Reference[];
}

export interface Box {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

/** The part of the picture that holds the data. */
export interface Canvas extends Box {
  at(x: number, y: number): Pixel;
}

export interface LegendEntry {
  name: string;
  /** A sample of the series, centred on a point. */
  swatch(centre: Pixel): string;
}

/** What one kind of plot puts in the frame. */
export interface Drawing {
  x: Scale;
  y: Scale;
  hasCategories?: boolean;
  legend: readonly LegendEntry[];
  definitions?: string;
  /** Gives "" when there is nothing to show. */
  draw(canvas: Canvas): string;
}

const SWATCH_RADIUS = 13;
const WIDTH = 620;
const CANVAS_HEIGHT = 270;
const MARGIN = 10;
const LINE_HEIGHT = 19;
const TICK_LENGTH = 4;
const MAX_LEGEND_ENTRIES = 30;
const REFERENCE_DASHES = ["5 3", "1 3", "10 3 1 3"];
/** Slanted labels lie at 45 degrees. */
const SLANT = Math.SQRT1_2;

function referenceLine(ends: readonly Pixel[], at: number): string {
  return stroke(ends, { stroke: INK, "stroke-dasharray": REFERENCE_DASHES[at % REFERENCE_DASHES.length] });
}

export function swatchEnds([x, y]: Pixel): Pixel[] {
  return [-SWATCH_RADIUS, SWATCH_RADIUS].map((offset) => [x + offset, y]);
}

function referenceLines(references: readonly Reference[], scales: Drawing, canvas: Canvas): string[] {
  return references.map(({ x, y }, at) => {
    if (canShow(scales.y, y)) return referenceLine([canvas.at(scales.x.low, y), canvas.at(scales.x.high, y)], at);
    return canShow(scales.x, x) ? referenceLine([canvas.at(x, scales.y.low), canvas.at(x, scales.y.high)], at) : "";
  });
}

function legendEntries({ references = [] }: PlotOptions, { legend }: Drawing): LegendEntry[] {
  const series = legend.slice(0, MAX_LEGEND_ENTRIES);
  if (legend.length > series.length)
    series.push({ name: `and ${legend.length - series.length} more`, swatch: () => "" });
  const lines = references.map(({ label: name = "" }, at) => ({
    name,
    swatch: (centre: Pixel) => referenceLine(swatchEnds(centre), at),
  }));
  return [...series, ...lines].filter(({ name }) => name !== "");
}

/** Flows the entries into rows above the canvas. */
function drawLegend(entries: readonly LegendEntry[], left: number, top: number): { svg: string; bottom: number } {
  let [x, y] = [left, top + LINE_HEIGHT / 2];
  let svg = "";
  for (const entry of entries) {
    const name = shortened(entry.name, 56);
    const textOffset = 2 * SWATCH_RADIUS + 6;
    const width = textOffset + textWidth(name);
    if (x > left && x + width > WIDTH - MARGIN) [x, y] = [left, y + LINE_HEIGHT];
    svg += entry.swatch([x + SWATCH_RADIUS, y]) + fitted([x + textOffset, y + 4.5], name, WIDTH - x - textOffset, {});
    x += width + 14;
  }
  return { svg, bottom: entries.length > 0 ? y + LINE_HEIGHT / 2 : top };
}

/** Text in a smaller font when it would not otherwise fit. */
function fitted(at: Pixel, text: string, room: number, look: Record<string, string>, size: number = FONT_SIZE): string {
  const shown = shortened(text, Math.floor(room / 4.5));
  const fontSize = Math.min(size, (size * room) / textWidth(shown, size));
  return label(at, shown, { ...look, "font-size": fontSize === FONT_SIZE ? undefined : fontSize });
}

function widestTick({ ticks }: Scale): number {
  return ticks.reduce((widest, tick) => Math.max(widest, textWidth(tick.label)), 0);
}

function drawYAxis({ x, y }: Drawing, title: string, canvas: Canvas): string[] {
  const ticks = y.ticks.map((tick) => {
    const height = canvas.at(x.low, tick.value)[1];
    const grid = stroke([[canvas.left - TICK_LENGTH, height], canvas.at(x.high, tick.value)], { stroke: "#e2e2e2" });
    return grid + label([canvas.left - TICK_LENGTH - 3, height + 4.5], tick.label, { "text-anchor": "end" });
  });
  const transform = `translate(${MARGIN + 10} ${pixels((canvas.top + canvas.bottom) / 2)}) rotate(-90)`;
  return [...ticks, fitted([0, 0], title, CANVAS_HEIGHT + 2 * MARGIN, { "text-anchor": "middle", transform })];
}

/** Labels that would touch are slanted if they are categories, and thinned out if they still would. */
function drawXTicks({ x, y, hasCategories }: Drawing, canvas: Canvas): { svg: string[]; bottom: number } {
  const widest = widestTick(x);
  const slanted = hasCategories && widest + 6 > (canvas.right - canvas.left) / x.ticks.length;
  let previousX = -Infinity;
  const svg = x.ticks.map((tick) => {
    const foot = canvas.at(tick.value, y.low);
    const mark = stroke([foot, [foot[0], foot[1] + TICK_LENGTH]], { stroke: INK });
    if (foot[0] - previousX < (slanted ? FONT_SIZE / SLANT : widest + 5)) return mark;
    previousX = foot[0];
    if (!slanted) return mark + label([foot[0], foot[1] + LINE_HEIGHT], tick.label, { "text-anchor": "middle" });
    const transform = `translate(${pixels(foot[0] + 4)} ${pixels(foot[1] + 14)}) rotate(-45)`;
    return mark + fitted([0, 0], tick.label, foot[0] / SLANT, { "text-anchor": "end", transform });
  });
  return { svg, bottom: canvas.bottom + LINE_HEIGHT + (slanted ? widest * SLANT : 0) };
}

function canvasOf({ x, y, hasCategories }: Drawing, left: number, top: number): Canvas {
  const right = WIDTH - MARGIN - (hasCategories ? 0 : widestTick(x) / 2);
  const bottom = top + CANVAS_HEIGHT;
  const at = (xValue: number, yValue: number): Pixel => [
    left + fractionOf(x, xValue) * (right - left),
    bottom - fractionOf(y, yValue) * CANVAS_HEIGHT,
  ];
  return { left, top, right, bottom, at };
}

/** The clip leaves room for a marker that sits on the edge. */
function clipTo({ left, top, right, bottom }: Box): string {
  const area = { x: left - 5, y: top - 5, width: right - left + 10, height: bottom - top + 10 };
  return element("clipPath", { id: "canvas" }, element("rect", area));
}

function standalone(description: string, height: number, parts: readonly string[]): string {
  const size = { width: WIDTH, height, viewBox: `0 0 ${WIDTH} ${height}` };
  const font = { "font-family": "Helvetica, Arial, sans-serif", "font-size": FONT_SIZE, fill: INK };
  const start = [
    element("title", {}, escapeMarkup(description)),
    element("rect", { width: WIDTH, height, fill: "#fff" }),
  ];
  const content = `\n${[...start, ...parts].filter((part) => part !== "").join("\n")}\n`;
  return element("svg", { xmlns: "http://www.w3.org/2000/svg", role: "img", ...size, ...font }, content);
}

/** Adds a line of text below a finished plot, such as "Simulated", which then stays with it wherever it is saved. */
export function withFootnote(svg: string, text: string): string {
  const height = Number(/ height="(\d+)"/.exec(svg)![1]);
  const taller = height + FONT_SIZE;
  const look = { "text-anchor": "end", "font-style": "italic", "font-size": 11 };
  return svg
    .replaceAll(`width="${WIDTH}" height="${height}"`, `width="${WIDTH}" height="${taller}"`)
    .replace(`viewBox="0 0 ${WIDTH} ${height}"`, `viewBox="0 0 ${WIDTH} ${taller}"`)
    .replace(/<\/svg>$/, (end) => `${label([WIDTH - MARGIN, taller - 6], text, look)}\n${end}`);
}

/** Lays out the title, legend, axes and data from top to bottom, so that none covers another. */
export function drawPlot(options: PlotOptions, drawing: Drawing): string {
  const { title, references = [] } = options;
  const xTitle = options.x?.title;
  const left = MARGIN + LINE_HEIGHT + widestTick(drawing.y) + TICK_LENGTH + 6;
  const legend = drawLegend(legendEntries(options, drawing), left, MARGIN + (title ? LINE_HEIGHT + 4 : 0));
  const canvas = canvasOf(drawing, left, legend.bottom + MARGIN);
  const xTicks = drawXTicks(drawing, canvas);
  const bottom = xTicks.bottom + (xTitle ? LINE_HEIGHT + 2 : 0);
  const middle = (canvas.left + canvas.right) / 2;
  const centred = { "text-anchor": "middle" };
  const data = drawing.draw(canvas) || label([middle, canvas.top + CANVAS_HEIGHT / 2], "No data", centred);
  const clipped = data + referenceLines(references, drawing, canvas).join("");

  return standalone(title ?? [options.y.title, xTitle].filter(Boolean).join(" by "), Math.ceil(bottom + MARGIN), [
    element("defs", {}, clipTo(canvas) + (drawing.definitions ?? "")),
    title ? fitted([left, MARGIN + 13], title, (WIDTH - left) * 0.92, { "font-weight": "bold" }, 15) : "",
    legend.svg,
    ...drawYAxis(drawing, options.y.title, canvas),
    ...xTicks.svg,
    xTitle ? fitted([middle, bottom], xTitle, canvas.right - canvas.left, centred) : "",
    stroke([[left, canvas.top], canvas.at(drawing.x.low, drawing.y.low), [canvas.right, canvas.bottom]], {
      stroke: INK,
    }),
    element("g", { "clip-path": "url(#canvas)", "stroke-linejoin": "round" }, clipped),
  ]);
}
