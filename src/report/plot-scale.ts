import { max, min, range, tickStep } from "d3-array";
import { clamp } from "../model/statistics.js";

export interface Axis {
  /** With its unit, such as "Time (s)". */
  title: string;
  /** Values of zero or less are left out. */
  log?: boolean;
  min?: number;
  max?: number;
  /** The values are fractions, and the ticks show them as percentages. */
  percent?: boolean;
}

export interface Tick {
  value: number;
  label: string;
}

export interface Scale {
  low: number;
  high: number;
  log: boolean;
  ticks: Tick[];
}

const USUAL_STEPS = 5;
const MAX_MAGNITUDE = 1e150;

export function canShow(axis: { log?: boolean }, value: number | undefined): value is number {
  return typeof value === "number" && Math.abs(value) < MAX_MAGNITUDE && (!axis.log || value > 1 / MAX_MAGNITUDE);
}

/** How far along the scale a value lies, from 0 to 1. Far outliers are drawn nearer, where they are still clipped. */
export function fractionOf({ low, high, log }: Scale, value: number): number {
  const fraction = log ? Math.log(Math.max(0, value) / low) / Math.log(high / low) : (value - low) / (high - low);
  return clamp(fraction, -1000, 1000);
}

function tidy(value: number): number {
  return Number(value.toPrecision(12)) + 0;
}

/** Round values from at or below `low` to at or above `high`. */
function linearSteps(low: number, high: number, leastStep: number): number[] {
  const step = Math.max(leastStep, tickStep(low, high, USUAL_STEPS));
  return range(Math.floor(tidy(low / step)), Math.ceil(tidy(high / step)) + 1).map((count) => tidy(count * step));
}

function logSteps(low: number, high: number): number[] {
  const decades = Math.log10(high / low);
  if (decades < 0.7) return linearSteps(low, high, 0);
  const powers = linearSteps(Math.log10(low), Math.log10(high), 1).map((exponent) => 10 ** exponent);
  const steps = (decades < 2.7 ? powers.flatMap((power) => [power, 2 * power, 5 * power]) : powers).map(tidy);
  return steps.filter((_, at) => (steps[at + 1] ?? Infinity) > low && (steps[at - 1] ?? 0) < high);
}

function ticksAt(values: readonly number[], percent: boolean): Tick[] {
  const shown = values.map((value) => tidy(percent ? value * 100 : value));
  const isExtreme = shown.some((value) => value !== 0 && (Math.abs(value) >= 1e7 || Math.abs(value) < 1e-4));
  return shown.map((value, at) => {
    const plain = value.toLocaleString("en-US", { maximumSignificantDigits: 12 });
    const digits = isExtreme && value !== 0 ? value.toExponential().replace("e+", "e") : plain;
    return { value: values[at]!, label: digits.replaceAll("-", "−") + (percent ? "%" : "") };
  });
}

function rangeOf(axis: Axis, values: readonly number[]): [number, number] {
  const fixedLow = canShow(axis, axis.min) ? axis.min : undefined;
  const fixedHigh = canShow(axis, axis.max) ? axis.max : undefined;
  const high = fixedHigh ?? max([fixedLow, ...values], (value) => value) ?? (axis.log ? 1 : 0);
  const low = fixedLow ?? min([high, ...values])!;
  if (high - low > Math.max(Math.abs(high) * 1e-9, 1 / MAX_MAGNITUDE)) return [low, high];
  if (axis.log) return [low / 2, low * 2];
  return Math.abs(low) < 1 / MAX_MAGNITUDE ? [0, 1] : [low - Math.abs(low) / 10, low + Math.abs(low) / 10];
}

/** Covers the values with round ticks. A tight scale ends at the data instead of at the next tick. */
export function fitScale(axis: Axis, values: readonly (number | undefined)[], tight: boolean = false): Scale {
  const { log = false, percent = false } = axis;
  const shown = values.filter((value) => canShow(axis, value));
  const [least, most] = rangeOf(axis, shown);
  const countsWholeThings = !percent && most - least > 1 && shown.every(Number.isInteger);
  const steps = log ? logSteps(least, most) : linearSteps(least, most, countsWholeThings ? 1 : 0);
  const ending = (end: number, step: number, fixed: number | undefined): number => {
    const isNearStep = Math.abs(fractionOf({ low: least, high: most, log, ticks: [] }, step) - 0.5) < 0.53;
    return end === fixed || (tight && !isNearStep) ? end : step;
  };
  const low = ending(least, steps[0]!, axis.min);
  const high = ending(most, steps.at(-1)!, axis.max);
  const inRange = steps.filter((step) => step >= low && step <= high);
  return { low, high, log, ticks: ticksAt(inRange, percent) };
}

/** Category number `n` has the band from n - 0.5 to n + 0.5. */
export function categoryScale(categories: readonly string[]): Scale {
  const ticks = categories.map((label, value) => ({ value, label }));
  return { low: -0.5, high: Math.max(1, categories.length) - 0.5, log: false, ticks };
}
