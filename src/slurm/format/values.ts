// Times, durations and sizes as Slurm prints them.
import { localOffsetMs } from "../../input/zone.js";
import { DAY_SECONDS, HOUR_SECONDS, KIB, MIB, MINUTE_SECONDS } from "../../model/units.js";

const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS = "January February March April May June July August September October November December".split(" ");

function twoDigits(number: number): string {
  return String(Math.floor(number)).padStart(2, "0");
}

/** Each is given the local clock's reading as if that were UTC, and the true time. */
const CONVERSIONS: Record<string, (date: Date, atMs: number) => string | number> = {
  Y: (date) => date.getUTCFullYear(),
  y: (date) => twoDigits(date.getUTCFullYear() % 100),
  m: (date) => twoDigits(date.getUTCMonth() + 1),
  d: (date) => twoDigits(date.getUTCDate()),
  e: (date) => String(date.getUTCDate()).padStart(2),
  H: (date) => twoDigits(date.getUTCHours()),
  M: (date) => twoDigits(date.getUTCMinutes()),
  S: (date) => twoDigits(date.getUTCSeconds()),
  s: (_, atMs) => Math.floor(atMs / 1000),
  A: (date) => WEEKDAYS[date.getUTCDay()]!,
  a: (date) => WEEKDAYS[date.getUTCDay()]!.slice(0, 3),
  B: (date) => MONTHS[date.getUTCMonth()]!,
  b: (date) => MONTHS[date.getUTCMonth()]!.slice(0, 3),
  z: (date, atMs) => {
    const minutes = Math.abs(date.getTime() - atMs) / 60_000;
    return `${date.getTime() < atMs ? "-" : "+"}${twoDigits(minutes / 60)}${twoDigits(minutes % 60)}`;
  },
  F: (_, atMs) => strftime("%Y-%m-%d", atMs),
  D: (_, atMs) => strftime("%m/%d/%y", atMs),
  T: (_, atMs) => strftime("%H:%M:%S", atMs),
  R: (_, atMs) => strftime("%H:%M", atMs),
  "%": () => "%",
};

function strftime(format: string, atMs: number): string {
  const date = new Date(atMs + localOffsetMs(atMs));
  return format.replace(/%(.)/g, (whole, letter: string) => String(CONVERSIONS[letter]?.(date, atMs) ?? whole));
}

function relativeFormat(atMs: number): string {
  const dayOf = (timeMs: number): number => Math.floor((timeMs + localOffsetMs(timeMs)) / (DAY_SECONDS * 1000));
  const days = dayOf(atMs) - dayOf(Date.now());
  if (Math.abs(days) <= 1) return ["Ystday %R", "%T", "Tomorr %R"][days + 1]!;
  if (Math.abs(days) > 365) return "%e %b %Y";
  return days > 1 && days < 7 ? "%a %R" : "%e %b %R";
}

/** In local time, and as SLURM_TIME_FORMAT says. */
export function formatMoment(time: string | null, otherwise: string): string {
  if (time === null) return otherwise;
  const atMs = Date.parse(time);
  const format = process.env.SLURM_TIME_FORMAT ?? "";
  return strftime(format === "relative" ? relativeFormat(atMs) : format.includes("%") ? format : "%FT%T", atMs);
}

/** The line that the long listings begin with. */
export function dateLine(): string {
  return strftime("%a %b %d %T %Y", Date.now());
}

/** `[D-]HH:MM:SS`, as sacct and scontrol print a duration. */
export function formatClock(seconds: number): string {
  const days = Math.floor(seconds / DAY_SECONDS);
  const parts = [(seconds % DAY_SECONDS) / HOUR_SECONDS, (seconds % HOUR_SECONDS) / MINUTE_SECONDS, seconds % 60];
  return `${days > 0 ? `${days}-` : ""}${parts.map(twoDigits).join(":")}`;
}

/** `M:SS` or longer, as squeue prints a duration. */
export function formatShortClock(seconds: number): string {
  return formatClock(seconds).replace(/^00:0?|^0/, "");
}

/** Under an hour, sacct gives CPU time to the millisecond. */
export function formatCpuTime(seconds: number): string {
  if (seconds === 0 || seconds >= HOUR_SECONDS) return formatClock(seconds);
  return `${formatClock(seconds).slice(3)}.${String(Math.floor((seconds % 1) * 1000)).padStart(3, "0")}`;
}

const UNITS = ["K", "M", "G", "T", "P"] as const;
/** A unit to convert to, or "none" to keep the one that the figure is counted in. */
export type MemoryUnits = (typeof UNITS)[number] | "none";

export function readUnits(text: string): MemoryUnits | undefined {
  return UNITS.find((unit) => unit === text.toUpperCase());
}

/** Slurm moves to a larger unit only while the figure stays a whole or a half. */
export function formatMemory(bytes: number, units?: MemoryUnits, countedInBytes: number = MIB): string {
  let amount = Math.ceil(bytes / countedInBytes);
  if (amount === 0) return "0";
  let step = Math.log2(countedInBytes) / 10 - 1;
  if (units === undefined) {
    for (; amount >= KIB && amount % (KIB / 2) === 0; step++) amount /= KIB;
  } else if (units !== "none") {
    amount /= KIB ** (UNITS.indexOf(units) - step);
    step = UNITS.indexOf(units);
  }
  return `${Number.isInteger(amount) ? amount : amount.toFixed(2)}${UNITS[step]}`;
}
