import { printable, withTimes } from "../../src/model/text.js";
import { DAY_SECONDS, formatDuration, formatPercent, HOUR_SECONDS, MINUTE_SECONDS } from "../../src/model/units.js";

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const FIGURE = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

const NO_VALUE = "–";

/** The distances at which a time axis may be marked. */
export const TICK_SECONDS: number[] = [
  ...[1, 2, 5, 15, 30],
  ...[1, 2, 5, 10, 15, 30].map((minutes) => minutes * MINUTE_SECONDS),
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR_SECONDS),
  ...[1, 2, 7, 14, 30, 60, 90, 180, 365, 3650].map((days) => days * DAY_SECONDS),
];

/** Local time, with the day unless it is today. */
export function formatTime(time: string | number): string {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(date) : `${DAY.format(date)}, ${CLOCK.format(date)}`;
}

/** The time between two moments, in whole seconds. */
export function formatSpan(fromMs: number, toMs: number): string {
  return formatDuration(Math.max(0, Math.round((toMs - fromMs) / 1000)));
}

/** A mark on a time axis, no more exact than the distance between marks. */
export function formatTick(timeMs: number, everySeconds: number): string {
  const clock = CLOCK.format(timeMs);
  const isMidnight = timeMs === new Date(timeMs).setHours(0, 0, 0, 0);
  if (everySeconds >= DAY_SECONDS || isMidnight) return DAY.format(timeMs);
  return everySeconds >= 60 ? clock.slice(0, 5) : clock;
}

/** One of the daemon's sentences, which may quote a user's text and name times. */
export function formatSentence(text: string): string {
  return withTimes(printable(text), formatTime);
}

export function formatShare(fraction: number | null | undefined): string {
  if (fraction === null || fraction === undefined) return NO_VALUE;
  return fraction > 0 && fraction < 0.005 ? "<1%" : formatPercent(fraction);
}

export function formatFigure(value: number | null): string {
  return value === null ? NO_VALUE : FIGURE.format(value);
}
