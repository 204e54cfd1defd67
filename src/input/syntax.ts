import { InputError } from "../model/errors.js";
import { plural, quoted } from "../model/text.js";
import type { FieldPath } from "./validate.js";

/** A document's text, and what messages call it. */
export interface Source {
  name: string;
  text: string;
}

/** A document as JSON or YAML gives it, before its schema is checked. */
export interface Parsed {
  value: unknown;
  /** Where a field starts in the text or, if it is absent, where its nearest parent does. */
  offsetOf(path: FieldPath): number;
}

/** A value costs far more to parse than its text takes, and a list or an object most of all. */
export interface ValueLimits {
  maxValues: number;
  maxCollections: number;
}

/** Counts a document's values before any is built, and throws as soon as there are too many. */
export class ValueCounter {
  private values: number = 0;
  private collections: number = 0;

  constructor(
    private readonly sourceName: string,
    private readonly limits: ValueLimits,
  ) {}

  addValue(): void {
    if (++this.values > this.limits.maxValues) throw this.tooMany(plural(this.limits.maxValues, "value"));
  }

  addCollection(): void {
    const { maxCollections } = this.limits;
    if (++this.collections > maxCollections) throw this.tooMany(`${plural(maxCollections, "list")} and objects`);
  }

  private tooMany(limit: string): InputError {
    return new InputError(`${this.sourceName} holds more than the limit of ${limit}. Split it or shorten it.`);
  }
}

export function placeAt({ name, text }: Source, offset: number): string {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return `${name}, line ${line}`;
}

export function errorAt(source: Source, offset: number, message: string): InputError {
  return new InputError(`${placeAt(source, offset)}: ${message}`);
}

export function duplicateKey(source: Source, offset: number, key: string): InputError {
  return errorAt(source, offset, `the key ${quoted(key)} is a duplicate. Keep only one.`);
}

export function tooDeep(source: Source, offset: number, maxDepth: number): InputError {
  return errorAt(source, offset, `nesting is deeper than the limit of ${maxDepth} levels. Check the brackets.`);
}
