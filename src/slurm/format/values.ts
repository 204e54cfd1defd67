// Times, durations and sizes as Slurm prints them.
import { DAY_SECONDS, HOUR_SECONDS, KIB, MIB, MINUTE_SECONDS } from "../../model/units.js";

const WEEKDAYS = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const MONTHS = "January February March April May June July August September October November December".split(" ");

function twoDigits(number: number): string {
  return String(Math.floor(number)).padStart(2, "0");
}

const CONVERSIONS: Record<string, (date: Date) => string | number> = {
  Y: (date) => date.getFullYear(),
  y: (date) => twoDigits(date.getFullYear() % 100),
  m: (date) => twoDigits(date.getMonth() + 1),
  d: (date) => twoDigits(date.getDate()),
  e: (date) => String(date.getDate()).padStart(2),
  H: (date) => twoDigits(date.getHours()),
  M: (date) => twoDigits(date.getMinutes()),
  S: (date) => twoDigits(date.getSeconds()),
  s: (date) => Math.floor(date.getTime() / 1000),
  A: (date) => WEEKDAYS[date.getDay()]!,
  a: (date) => WEEKDAYS[date.getDay()]!.slice(0, 3),
  B: (date) => MONTHS[date.getMonth()]!,
  b: (date) => MONTHS[date.getMonth()]!.slice(0, 3),
  z: (date) => /GMT([+-]\d{4})/.exec(date.toTimeString())![1]!,
  F: (date) => strftime("%Y-%m-%d", date),
  D: (date) => strftime("%m/%d/%y", date),
  T: (date) => strftime("%H:%M:%S", date),
  R: (date) => strftime("%H:%M", date),
  "%": () => "%",
};

export function strftime(format: string, date: Date): string {
  return format.replace(/%(.)/g, (whole, letter: string) => String(CONVERSIONS[letter]?.(date) ?? whole));
}

function relativeFormat(date: Date): string {
  const midnight = (day: Date): number => new Date(day).setHours(0, 0, 0, 0);
  const days = Math.round((midnight(date) - midnight(new Date())) / (DAY_SECONDS * 1000));
  if (Math.abs(days) <= 1) return ["Ystday %R", "%T", "Tomorr %R"][days + 1]!;
  if (Math.abs(days) > 365) return "%e %b %Y";
  return days > 1 && days < 7 ? "%a %R" : "%e %b %R";
}

/** In local time, and as SLURM_TIME_FORMAT says. */
export function formatMoment(time: string | null, otherwise: string): string {
  if (time === null) return otherwise;
  const date = new Date(time);
  const format = process.env.SLURM_TIME_FORMAT ?? "";
  return strftime(format === "relative" ? relativeFormat(date) : format.includes("%") ? format : "%FT%T", date);
}

/** The line that the long listings begin with. */
export function dateLine(): string {
  return strftime("%a %b %d %T %Y", new Date());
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
