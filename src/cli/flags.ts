import { InvalidArgumentError } from "commander";
import { InputError } from "../model/errors.js";
import { parseDuration, parseSize } from "../model/units.js";

export type FlagParser<T> = (text: string) => T;

/** Lets commander put the flag's name in front of a parser's message. */
export function flag<T>(parse: FlagParser<T>): FlagParser<T> {
  return (text) => {
    try {
      return parse(text);
    } catch (error) {
      throw error instanceof InputError ? new InvalidArgumentError(error.message) : error;
    }
  };
}

function bounded(what: string, accepts: (value: number) => boolean, low: number, high: number): FlagParser<number> {
  return (text) => {
    const value = text.trim() === "" ? Number.NaN : Number(text);
    if (accepts(value) && value >= low && value <= high) return value;
    const range = high === Number.POSITIVE_INFINITY ? `of at least ${low}` : `from ${low} to ${high}`;
    throw new InvalidArgumentError(`Give ${what} ${range}.`);
  };
}

export function numberFlag(low: number, high: number = Number.POSITIVE_INFINITY): FlagParser<number> {
  return bounded("a number", Number.isFinite, low, high);
}

export function integerFlag(low: number, high: number = Number.POSITIVE_INFINITY): FlagParser<number> {
  return bounded("a whole number", Number.isSafeInteger, low, high);
}

export function durationFlag(bareUnitSeconds?: number): FlagParser<number> {
  return flag((text) => parseDuration(text, bareUnitSeconds));
}

export function sizeFlag(bareUnitBytes?: number): FlagParser<number> {
  return flag((text) => parseSize(text, bareUnitBytes));
}

export function listFlag(text: string): string[] {
  return text
    .split(",")
    .map((item) => item.trim())
    .filter((item) => item !== "");
}

/** Lets a limit be taken off again. */
export function orNone<T>(parse: FlagParser<T>): FlagParser<T | null> {
  return (text) => (/^(none|unlimited|infinite)$/i.test(text.trim()) ? null : parse(text));
}

/** One or more of some names, separated by commas, or "all". */
export function choicesFlag<Name extends string>(names: readonly Name[]): FlagParser<Name[]> {
  return (text) => {
    const chosen = [...new Set(listFlag(text.toLowerCase()))];
    if (chosen.join() === "all") return [...names];
    if (chosen.length > 0 && chosen.every((item) => names.includes(item as Name))) return chosen as Name[];
    throw new InvalidArgumentError(`Choose from ${names.join(", ")}, or all.`);
  };
}
