import { printable } from "../model/text.js";
import { type Attributes, element, escapeMarkup, pixels } from "./markup.js";
import { displayWidth, truncate } from "./table.js";

export type Pixel = readonly [x: number, y: number];

export const INK = "#222";
export const FONT_SIZE = 13;

/** Okabe and Ito's colours, which readers with any common colour blindness can tell apart. */
const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#444444"];
// Each list's length is coprime with that of the colours, so many series go by before a look repeats.
const DASHES = [undefined, "7 3", "2 2.5", "9 3 2 3", "4 4", "13 3"];
const MARKERS = [
  "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z",
  "m-3.2-3.2h6.4v6.4h-6.4z",
  "m0-4.6l4.3 7.6h-8.6z",
  "m0-4.6l4.2 4.6l-4.2 4.6l-4.2-4.6z",
  "m0 4.6l4.3-7.6h-8.6z",
  "m-1.5-4.3h3v2.8h2.8v3h-2.8v2.8h-3v-2.8h-2.8v-3h2.8z",
];
const HATCHES = ["", "M-1 1l2-2M0 8l8-8M7 9l2-2", "M3 4h2", "M-1 7l2 2M0 0l8 8M7-1l2 2", "M0 4h8", "M0 0l8 8M0 8l8-8"];

function nth<T>(choices: readonly T[], series: number): T {
  return choices[series % choices.length] as T;
}

export function colourOf(series: number): string {
  return nth(COLOURS, series);
}

export function shortened(text: string, maxCharacters: number): string {
  return truncate(printable(text), maxCharacters);
}

/** An estimate for Helvetica and Arial, on the wide side. */
export function textWidth(text: string, fontSize: number = FONT_SIZE): number {
  const count = (letters: RegExp): number => text.match(letters)?.length ?? 0;
  const ems = 0.58 * displayWidth(text) + 0.15 * count(/[A-Z]/g) + 0.3 * count(/[mwMW%@…]/g);
  return (ems - 0.25 * count(/[ijlft.,:() ]/g)) * fontSize;
}

export function label([x, y]: Pixel, text: string, attributes: Attributes = {}): string {
  return element("text", { x, y, ...attributes }, escapeMarkup(text));
}

export function through(points: readonly Pixel[]): string {
  return points.map(([x, y], at) => `${at === 0 ? "M" : "L"}${pixels(x)} ${pixels(y)}`).join("");
}

export function stroke(points: readonly Pixel[], attributes: Attributes): string {
  return element("path", { d: through(points), fill: "none", ...attributes });
}

export function seriesLine(points: readonly Pixel[], series: number): string {
  const dashes = nth(DASHES, series);
  return stroke(points, { stroke: colourOf(series), "stroke-width": 1.8, "stroke-dasharray": dashes });
}

export function marker(at: Pixel, series: number, tooltip?: string): string {
  const look = { fill: colourOf(series), stroke: "#fff", "stroke-width": 0.6 };
  const title = tooltip ? element("title", {}, escapeMarkup(tooltip)) : undefined;
  return element("path", { d: through([at]) + nth(MARKERS, series), ...look }, title);
}

/** A horizontal or vertical line with a cap at each end. */
export function errorBar(from: Pixel, to: Pixel, colour: string): string {
  if (Math.hypot(from[0] - to[0], from[1] - to[1]) < 0.5) return "";
  const cap = from[0] === to[0] ? "m-3 0h6" : "m0-3v6";
  const d = through([from, to]) + cap + through([from]) + cap;
  return element("path", { d, fill: "none", stroke: colour });
}

/** Defines the fill that `filled` uses for a series. The hatching keeps series apart in greyscale. */
export function hatchPattern(series: number): string {
  const ground = element("rect", { width: 8, height: 8, fill: colourOf(series) });
  const d = nth(HATCHES, series);
  const lines = d && element("path", { d, stroke: "#fff", "stroke-opacity": 0.7, "stroke-width": 1.1 });
  return element(
    "pattern",
    { id: `fill${series}`, width: 8, height: 8, patternUnits: "userSpaceOnUse" },
    ground + lines,
  );
}

export function filled(outline: readonly Pixel[], series: number): string {
  const edge = { stroke: colourOf(series), "stroke-width": 0.6 };
  return element("path", { d: `${through(outline)}Z`, fill: `url(#fill${series})`, ...edge });
}

export function rectangle([left, top]: Pixel, [right, bottom]: Pixel): Pixel[] {
  return [
    [left, top],
    [right, top],
    [right, bottom],
    [left, bottom],
  ];
}
