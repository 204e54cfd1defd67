import { z } from "zod";
import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { parseDuration, parseSize } from "../model/units.js";

/** A field written as text or a number, and read by a parser that throws InputError. */
export function parsedField<T>(parse: (text: string) => T, example: string): z.ZodType<T, string | number> {
  const error = ({ input }: { input?: unknown }): string =>
    input === undefined ? `is missing. Give ${example}.` : `must be ${example}.`;
  return z.union([z.string(), z.number()], { error }).transform((written, context) => {
    try {
      return parse(String(written));
    } catch (failure) {
      if (!(failure instanceof InputError)) throw failure;
      context.addIssue({ code: "custom", message: failure.message });
      return z.NEVER;
    }
  });
}

/** Gives seconds. A bare number other than 0 is refused unless its unit is given. */
export function durationField(bareUnitSeconds?: number): z.ZodType<number, string | number> {
  return parsedField((text) => parseDuration(text, bareUnitSeconds), "a duration such as 250ms, 90s or 2h");
}

/** Gives bytes. A bare number other than 0 is refused unless its unit is given. */
export function sizeField(bareUnitBytes?: number): z.ZodType<number, string | number> {
  return parsedField((text) => parseSize(text, bareUnitBytes), "a size such as 512M or 8G");
}

/** Values under names of the user's choosing. It gives a Map because `z.record` drops a key called `__proto__`. */
export function namedValues<Value extends z.ZodType>(value: Value): z.ZodType<Map<string, z.output<Value>>> {
  const isKeyed = (input: unknown): input is object =>
    typeof input === "object" && input !== null && !Array.isArray(input) && !(input instanceof Map);
  return z.preprocess((input) => (isKeyed(input) ? new Map(Object.entries(input)) : input), z.map(z.string(), value));
}

/** For a list's `superRefine`: reports each item whose name an earlier one has. */
export function uniqueNames(items: readonly { name?: string | undefined }[], context: z.RefinementCtx): void {
  const seen = new Set<string>();
  for (const [at, { name }] of items.entries()) {
    if (name === undefined) continue;
    if (seen.has(name)) {
      const message = `${quoted(name)} is a duplicate. Give each a name of its own.`;
      context.addIssue({ code: "custom", path: [at, "name"], message });
    }
    seen.add(name);
  }
}
