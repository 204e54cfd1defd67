import { InputError } from "./errors.js";
import { quoted } from "./text.js";

export const KIB: number = 1024;
export const MIB: number = 1024 * KIB;
export const GIB: number = 1024 * MIB;
export const MINUTE_SECONDS: number = 60;
export const HOUR_SECONDS: number = 3600;
export const DAY_SECONDS: number = 86_400;

const SECONDS_BY_UNIT: ReadonlyArray<readonly [RegExp, number]> = [
  [/^(us|µs|μs)$/, 1e-6],
  [/^(ms|msecs?|milliseconds?)$/, 1e-3],
  [/^(s|secs?|seconds?)$/, 1],
  [/^(m|mins?|minutes?)$/, MINUTE_SECONDS],
  [/^(h|hrs?|hours?)$/, HOUR_SECONDS],
  [/^(d|days?)$/, DAY_SECONDS],
  [/^(w|weeks?)$/, 7 * DAY_SECONDS],
];
const NUMBER = String.raw`(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?`;
const BARE_NUMBER = new RegExp(`^${NUMBER}$`);
const DURATION_PART = new RegExp(String.raw`(${NUMBER})\s*([a-zµμ]+)\s*`, "gy");
const SIZE = new RegExp(String.raw`^(${NUMBER})\s*(?:([kmgtp])(?:i?b|i)?|(b))?$`);

function noUnit(text: string, amount: string, ...units: string[]): InputError {
  const examples = units.map((unit) => `${Number(amount)}${unit}`).join(" or ");
  return new InputError(`${quoted(text)} has no unit. Write it as, for example, ${examples}.`);
}

/** Slurm's clock forms: M:S, H:M:S, D-H, D-H:M and D-H:M:S. */
function clockSeconds(text: string): number | null {
  const match = /^(?:(\d+)-)?(\d+(?::\d+){0,2})$/.exec(text);
  if (!match) return null;
  const fields = match[2]!.split(":").map(Number);
  const startsWithHours = match[1] !== undefined || fields.length === 3;
  const scales = startsWithHours ? [HOUR_SECONDS, MINUTE_SECONDS, 1] : [MINUTE_SECONDS, 1];
  return fields.reduce((sum, field, at) => sum + field * scales[at]!, Number(match[1] ?? 0) * DAY_SECONDS);
}

/** One or more numbers with units, such as 250ms or 1h30m. */
function unitSeconds(text: string): number | null {
  let seconds = 0;
  let readLength = 0;
  for (const [part, amount, unit] of text.matchAll(DURATION_PART)) {
    const scale = SECONDS_BY_UNIT.find(([spelling]) => spelling.test(unit!))?.[1];
    if (scale === undefined) return null;
    seconds += Number(amount) * scale;
    readLength += part.length;
  }
  return readLength > 0 && readLength === text.length ? seconds : null;
}

/** Reads a duration as seconds. A bare number other than 0 is ambiguous unless the caller gives its unit. */
export function parseDuration(text: string, bareUnitSeconds?: number): number {
  const written = text.trim().toLowerCase();
  if (BARE_NUMBER.test(written) && Number(written) > 0 && bareUnitSeconds === undefined) {
    throw noUnit(text, written, "s", "m");
  }
  const seconds = BARE_NUMBER.test(written)
    ? Number(written) * (bareUnitSeconds ?? 0)
    : (clockSeconds(written) ?? unitSeconds(written));
  if (seconds === null || !Number.isFinite(seconds)) {
    throw new InputError(`${quoted(text)} is not a duration. Write it as 250ms, 90s, 2h or 1-12:00:00.`);
  }
  return seconds;
}

/** Reads a size as bytes. K, M, G and T are powers of 1024 however they are spelt, as in Slurm. */
export function parseSize(text: string, bareUnitBytes?: number): number {
  const match = SIZE.exec(text.trim().toLowerCase());
  if (!match) throw new InputError(`${quoted(text)} is not a size. Write it as 512M, 8G or 1.5GiB.`);
  const [, amount, prefix, plainBytes] = match;
  if (!prefix && !plainBytes && Number(amount) > 0 && bareUnitBytes === undefined) {
    throw noUnit(text, amount!, "M", "G");
  }
  const scale = prefix ? KIB ** ("kmgtp".indexOf(prefix) + 1) : plainBytes ? 1 : (bareUnitBytes ?? 0);
  const bytes = Math.round(Number(amount) * scale);
  if (!Number.isSafeInteger(bytes)) throw new InputError(`${quoted(text)} is too large a size.`);
  return bytes;
}

export function formatDuration(seconds: number): string {
  if (seconds > 0 && seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(3))}ms`;
  if (seconds < 9.95) return `${Number(seconds.toFixed(1))}s`;
  const whole = Math.round(seconds);
  const pair = (large: number, largeUnit: string, small: number, smallUnit: string): string => {
    const rest = Math.floor((whole % large) / small);
    return `${Math.floor(whole / large)}${largeUnit}${rest > 0 ? `${rest}${smallUnit}` : ""}`;
  };
  if (whole < MINUTE_SECONDS) return `${whole}s`;
  if (whole < HOUR_SECONDS) return pair(MINUTE_SECONDS, "m", 1, "s");
  if (whole < DAY_SECONDS) return pair(HOUR_SECONDS, "h", MINUTE_SECONDS, "m");
  return pair(DAY_SECONDS, "d", HOUR_SECONDS, "h");
}

export function formatSize(bytes: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const step = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const amount = bytes / KIB ** step;
  return `${Number(amount.toFixed(amount < 100 ? 1 : 0))} ${units[step]}`;
}

export function formatPercent(fraction: number, decimals: number = 0): string {
  return `${(fraction * 100).toFixed(decimals)}%`;
}

export function isoTimeOrNull(timeMs: number | null | undefined): string | null {
  return timeMs === null || timeMs === undefined ? null : new Date(timeMs).toISOString();
}
