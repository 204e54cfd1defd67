// Reads the values of Slurm's options. Fairwarp's own flags share some of them.
import { parseTime, type TimeOptions } from "../input/time.js";
import { InputError } from "../model/errors.js";
import { sumOf } from "../model/statistics.js";
import { quoted } from "../model/text.js";
import { MINUTE_SECONDS, parseDuration } from "../model/units.js";

const MAX_GPUS = 64;
const NAMED_HOURS: Record<string, string> = { elevenses: "11:00", fika: "15:00", teatime: "16:00" };

export function readInteger(text: string, low: number, high: number): number {
  const value = text.trim() === "" ? Number.NaN : Number(text);
  if (Number.isSafeInteger(value) && value >= low && value <= high) return value;
  throw new InputError(`Give a whole number from ${low} to ${high}.`);
}

export function readChoice<Choice extends string>(choices: readonly Choice[], text: string): Choice {
  const choice = choices.find((known) => known === text.trim().toLowerCase());
  if (!choice) throw new InputError(`Give one of ${choices.join(", ")}.`);
  return choice;
}

/** Slurm allows a type before the count, and a list of types, as in a100:2,v100:1. */
export function readGpuCount(text: string): number {
  const count = (written: string): number => readInteger(written, 0, MAX_GPUS);
  const items = text.includes(":") ? text.split(",") : [text];
  return count(String(sumOf(items, (item) => count(item.slice(item.lastIndexOf(":") + 1)))));
}

/** The GPUs of `gpu:2` or `gpu:a100:2,gpu:v100`. */
export function readGresCount(text: string): number {
  const items = text.split(",").map((item) => {
    const match = /^(?:gres[:/])?gpu(?::\d*[^\d:][^:]*)?(?::(\d+))?$/i.exec(item.trim());
    if (!match) throw new InputError(`${quoted(item)} is not a GPU request. Write it as gpu:2.`);
    return `gpu:${match[1] ?? 1}`;
  });
  return readGpuCount(items.join());
}

export function meansNoLimit(text: string): boolean {
  return /^(none|unlimited|infinite|-1)$/i.test(text.trim());
}

/** In seconds. A bare number is minutes, and 0 is no limit. */
export function readTimeLimit(text: string): number | null {
  return meansNoLimit(text) ? null : parseDuration(text, MINUTE_SECONDS) || null;
}

/** As `parseTime`, with Slurm's own spellings: the month comes first in MM/DD[/YY], MM.DD[.YY] and MMDD[YY]. */
export function readMoment(text: string, nowMs: number, options: TimeOptions = {}): number {
  const written = text.trim().toLowerCase();
  const [, month, , day, year, clock = ""] =
    /^(\d\d)([/.]?)(\d\d)(?:\2(\d\d))?(?:[-t ](\d\d?:\d\d(?::\d\d)?))?$/.exec(written) ?? [];
  if (month === undefined) {
    const usual = written.replace(/elevenses|fika|teatime/, (name) => NAMED_HOURS[name]!);
    return parseTime(usual.replace(/^(\d{4}-\d\d-\d\d)-/, "$1T"), nowMs, options);
  }
  return parseTime(`${year ? `20${year}` : new Date(nowMs).getFullYear()}-${month}-${day} ${clock}`, nowMs);
}
