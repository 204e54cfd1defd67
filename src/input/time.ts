import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { parseDuration } from "../model/units.js";
import { instantOfLocal, localOffsetMs } from "./zone.js";

export interface TimeOptions {
  /** Which way to look from now for a time without a day, or a day without a year. By default, today and this year. */
  prefer?: "future" | "past";
}

interface Day {
  year: number;
  month: number;
  day: number;
}

interface TimeOfDay {
  sinceMidnightMs: number;
  /** Absent for local time. */
  zoneMinutes?: number | undefined;
}

const MONTHS = "january february march april may june july august september october november december".split(" ");
const DAYS_FROM_TODAY = new Map(Object.entries({ yesterday: -1, today: 0, tomorrow: 1 }));
const RELATIVE = /^(?:(?:now ?)?(?<sign>[+-]) ?(?<signed>.+)|in (?<ahead>.+)|(?<behind>.+) ago)$/;
const CLOCK =
  /(?:^|,? (?:at )?|(?<=\d)[t_])(\d{1,2})(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?|(?= ?[ap]m))(?: ?([ap])m)? ?(z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$/;
const WEEKDAY = /^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? /;
const YEAR_FIRST = /^(\d{4})(?:[-/.](\d{1,2})[-/.](\d{1,2})|(\d\d)(\d\d))$/;
const YEAR_LAST = /^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d\d)$/;
const NAMED_MONTH = /^(?:(\d{1,2})[ -]([a-z]{3,})\.?|([a-z]{3,})\.?[ -](\d{1,2}))(?:,?[ -](\d{4}))?$/;
/** A month with no day, which stands for its first. A point is no separator here, since 2026.5 is a number. */
const MONTH_ALONE = /^(?:(\d{4})[-/](\d{1,2})|(\d{1,2})[-/](\d{4})|([a-z]{3,})\.?,?[ -](\d{4}))$/;
const MAX_LENGTH = 100;

function notATime(text: string): InputError {
  return new InputError(`${quoted(text)} is not a time. Write it as 2026-03-01T14:30, 14:30, tomorrow, +2h or 7d ago.`);
}

function clockOf(match: RegExpExecArray, text: string): TimeOfDay {
  const [, hourText, minutes = "0", secondText = "0", half, utc, sign, zoneHours = "0", zoneRest = "0"] = match;
  const hours = half ? (Number(hourText) % 12) + (half === "p" ? 12 : 0) : Number(hourText);
  const seconds = Number(secondText.replace(",", "."));
  if (Number(hourText) > (half ? 12 : 23) || Number(minutes) > 59 || seconds >= 61 || Number(zoneHours) > 14) {
    throw notATime(text);
  }
  const zoneMinutes = (sign === "-" ? -1 : 1) * (Number(zoneHours) * 60 + Number(zoneRest));
  return {
    sinceMidnightMs: Math.round(((hours * 60 + Number(minutes)) * 60 + seconds) * 1000),
    zoneMinutes: utc || sign ? zoneMinutes : undefined,
  };
}

function instantOf({ year, month, day }: Day, { sinceMidnightMs, zoneMinutes }: TimeOfDay): number {
  const shownMs = Date.UTC(year, month - 1, day) + sinceMidnightMs;
  return zoneMinutes === undefined ? instantOfLocal(shownMs) : shownMs - zoneMinutes * 60_000;
}

function dayAt(nowMs: number, { zoneMinutes }: TimeOfDay): Day {
  const shifted = new Date(nowMs + (zoneMinutes === undefined ? localOffsetMs(nowMs) : zoneMinutes * 60_000));
  return { year: shifted.getUTCFullYear(), month: shifted.getUTCMonth() + 1, day: shifted.getUTCDate() };
}

function exists({ year, month, day }: Day): boolean {
  return year >= 1000 && month >= 1 && month <= 12 && new Date(Date.UTC(year, month - 1, day)).getUTCDate() === day;
}

function numberedDay(written: string, text: string): Day {
  const iso = YEAR_FIRST.exec(written);
  if (iso) return { year: Number(iso[1]), month: Number(iso[2] ?? iso[4]), day: Number(iso[3] ?? iso[5]) };
  const match = YEAR_LAST.exec(written);
  if (!match) throw notATime(text);
  const [first, second, year] = match.slice(1).map(Number) as [number, number, number];
  if (year < 100 || (first !== second && first <= 12 && second <= 12)) {
    throw new InputError(`${quoted(text)} is ambiguous: the day or the month could be first. Write it as YYYY-MM-DD.`);
  }
  return { year, month: Math.min(first, second), day: Math.max(first, second) };
}

function monthCalled(start: string): number {
  return MONTHS.findIndex((name) => name.startsWith(start)) + 1;
}

function writtenDay(written: string, today: Day, direction: number, text: string): Day {
  const alone = MONTH_ALONE.exec(written);
  if (alone) {
    const month = alone[5] ? monthCalled(alone[5]) : Number(alone[2] ?? alone[3]);
    return { year: Number(alone[1] ?? alone[4] ?? alone[6]), month, day: 1 };
  }
  const named = NAMED_MONTH.exec(written.replace(/(?<=\d)(st|nd|rd|th)\b/, ""));
  if (!named) return numberedDay(written, text);
  const month = monthCalled((named[2] ?? named[3])!);
  const day = Number(named[1] ?? named[4]);
  const isOnWrongSide = (month - today.month || day - today.day) * direction < 0;
  return { year: named[5] ? Number(named[5]) : today.year + (isOnWrongSide ? direction : 0), month, day };
}

function calendarTime(written: string, nowMs: number, direction: number, text: string): number {
  const match = CLOCK.exec(written);
  const clock = match ? clockOf(match, text) : { sinceMidnightMs: 0 };
  const dayText = written.slice(0, match?.index).replace(WEEKDAY, "");
  const today = dayAt(nowMs, clock);
  const inDays = (days: number): number => instantOf({ ...today, day: today.day + days }, clock);

  if (match && dayText === "") return inDays((inDays(0) - nowMs) * direction < 0 ? direction : 0);
  if (DAYS_FROM_TODAY.has(dayText)) return inDays(DAYS_FROM_TODAY.get(dayText)!);
  const day = writtenDay(dayText, today, direction, text);
  if (!exists(day)) throw new InputError(`${quoted(text)} is not a day of the calendar. Write it as YYYY-MM-DD.`);
  return instantOf(day, clock);
}

function normalised(text: string): string {
  const written = text.trim().toLowerCase().replace(/\s+/g, " ");
  return written.replace(/\bnoon$/, "12:00").replace(/\bmidnight$/, "00:00");
}

/** Whether a time names no day, as 14:00 and noon do. */
export function isTimeOfDay(text: string): boolean {
  return CLOCK.exec(normalised(text))?.index === 0;
}

/** Reads a time as milliseconds since 1970. One with no zone is local. */
export function parseTime(text: string, nowMs: number, { prefer }: TimeOptions = {}): number {
  const written = normalised(text);
  if (written.length > MAX_LENGTH) throw notATime(text);
  if (written === "now") return nowMs;
  const relative = RELATIVE.exec(written)?.groups;
  if (!relative) return calendarTime(written, nowMs, prefer === "future" ? 1 : prefer === "past" ? -1 : 0, text);
  // As in Slurm, now+60 counts seconds.
  const bareUnitSeconds = written.startsWith("now") ? 1 : undefined;
  const seconds = parseDuration((relative.signed ?? relative.ahead ?? relative.behind)!, bareUnitSeconds);
  const timeMs = new Date(nowMs + (relative.sign === "-" || relative.behind ? -1000 : 1000) * seconds).getTime();
  if (Number.isNaN(timeMs)) throw new InputError(`${quoted(text)} is too far from now.`);
  return timeMs;
}
