import type { z } from "zod";
import { InputError } from "../model/errors.js";
import { plural, printable, quoted } from "../model/text.js";
import { respell } from "./letter-case.js";
import { listNames, suggestName } from "./spelling.js";

export type FieldPath = readonly PropertyKey[];

/** Names the place of a field, such as its file and line. */
export type Locate = (path: FieldPath) => string;

interface Mistake {
  path: FieldPath;
  message: string;
  isUnknownKey?: boolean;
}

const MAX_MISTAKES_SHOWN = 5;
/** In a value with more parts than this the search ends at the first fault, since listing them all could take minutes. */
const MAX_PARTS_SEARCHED = 10_000;
const MAX_SPELLINGS_SOUGHT = 100;
const MAX_RESPELLINGS = 8;
const KINDS: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  tuple: "a list",
  object: "keys with values",
  record: "keys with values",
  map: "keys with values",
};

function describeValue(value: unknown): string {
  if (typeof value === "string") return `the text ${quoted(value)}`;
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" && value !== null ? "keys with values" : String(value);
}

function wrongKind(expected: string, value: unknown): string {
  if (value === undefined) return `is missing. Give ${expected}.`;
  if (value === null) return `is empty. Give ${expected}.`;
  let remedy = "";
  if (expected === KINDS.string && typeof value !== "object") remedy = " Put it in quotes.";
  if (expected === KINDS.number && typeof value === "string") remedy = " Write it as 2 or 1.5, with no quotes or unit.";
  return `must be ${expected}, not ${describeValue(value)}.${remedy}`;
}

function outOfBounds(origin: string, relation: string, bound: number, value: unknown): string {
  if (origin === "string" || origin === "array") {
    if (relation === "at least" && bound === 1) return "must not be empty.";
    return `must have ${relation} ${plural(bound, origin === "string" ? "character" : "item")}.`;
  }
  return `must be ${relation} ${bound}, not ${describeValue(value)}.`;
}

function notAChoice(choices: readonly unknown[], value: unknown): string {
  const names = choices.map(String);
  if (typeof value === "string") return `cannot be ${quoted(value)}. ${suggestName(value, names)}`;
  return wrongKind(names.length === 1 ? names[0]! : `one of ${listNames(names)}`, value);
}

/** One line for each unknown key that can be shown. */
function unknownKeys(keys: readonly string[], schema: unknown): string {
  const known = Object.keys((schema as z.ZodObject).shape ?? {});
  const remedy = (key: string): string => (known.length > 0 ? suggestName(key, known) : "Remove it.");
  return keys
    .slice(0, MAX_MISTAKES_SHOWN)
    .map((key) => `is an unknown key. ${remedy(key)}`)
    .join("\n");
}

function noAlternative(issue: z.core.$ZodRawIssue<z.core.$ZodIssueInvalidUnion>): string {
  if (issue.discriminator && Array.isArray(issue.options)) {
    return notAChoice(issue.options, (issue.input as Record<string, unknown>)[issue.discriminator]);
  }
  const kinds = issue.errors.flat().flatMap((inner) => {
    if (inner.code === "invalid_value") return inner.values.map(String);
    return inner.code === "invalid_type" ? [KINDS[inner.expected] ?? inner.expected] : [];
  });
  return wrongKind([...new Set(kinds)].join(", or ") || "in one of the accepted forms", issue.input);
}

/** Words for a fault whose schema gives no message of its own. */
function plainMessage(issue: z.core.$ZodRawIssue): string {
  switch (issue.code) {
    case "invalid_type":
      return wrongKind(KINDS[issue.expected] ?? issue.expected, issue.input);
    case "too_small":
      return outOfBounds(issue.origin, issue.inclusive ? "at least" : "more than", Number(issue.minimum), issue.input);
    case "too_big":
      return outOfBounds(issue.origin, issue.inclusive ? "at most" : "less than", Number(issue.maximum), issue.input);
    case "invalid_value":
      return notAChoice(issue.values, issue.input);
    case "unrecognized_keys":
      return unknownKeys(issue.keys, issue.inst);
    case "invalid_union":
      return noAlternative(issue);
    case "invalid_format":
      if (issue.format === "datetime") return wrongKind("a time such as 2026-12-31T09:00:00Z", issue.input);
      return `must be in the form ${issue.pattern ?? issue.format}, not ${describeValue(issue.input)}.`;
    case "invalid_key":
      return `is not allowed as a key: ${issue.issues[0]?.message}`;
    default:
      return `cannot be ${describeValue(issue.input)}.`;
  }
}

function isOfAnotherKind(issues: readonly z.core.$ZodIssue[]): boolean {
  return issues.some(({ code, path }) => path.length === 0 && (code === "invalid_type" || code === "invalid_value"));
}

function mistakesOf(issue: z.core.$ZodIssue, above: FieldPath): Mistake[] {
  const path = [...above, ...issue.path];
  if (issue.code === "unrecognized_keys") {
    const messages = issue.message.split("\n");
    return issue.keys.map((key, at) => ({
      path: [...path, key],
      message: messages[at] ?? messages[0]!,
      isUnknownKey: true,
    }));
  }
  if (issue.code === "invalid_union") {
    // The alternative that came nearest is the one that the writer meant.
    const [nearest] = issue.errors.filter((issues) => !isOfAnotherKind(issues)).sort((a, b) => a.length - b.length);
    if (nearest) return nearest.flatMap((inner) => mistakesOf(inner, path));
  }
  return [{ path, message: issue.message }];
}

/** Such as `workloads[2].demand.cpu`. */
function formatPath(path: FieldPath): string {
  const steps = path.map((step) => (typeof step === "number" ? `[${step}]` : `.${String(step).slice(0, 80)}`));
  return printable(steps.join("").replace(/^\./, ""));
}

function hasManyParts(whole: unknown): boolean {
  const parts = [whole];
  for (const part of parts) {
    if (typeof part !== "object" || part === null) continue;
    for (const inner of Array.isArray(part) ? part : Object.values(part)) {
      if (parts.push(inner) > MAX_PARTS_SEARCHED) return true;
    }
  }
  return false;
}

function attempt<Schema extends z.ZodType>(
  value: unknown,
  schema: Schema,
  place: string | Locate,
): z.ZodSafeParseResult<z.output<Schema>> {
  let spellingsSought = 0;
  const context: z.core.ParseContextInternal<z.core.$ZodIssue> = {
    error: (issue) =>
      issue.code === "unrecognized_keys" && ++spellingsSought > MAX_SPELLINGS_SOUGHT
        ? "is an unknown key."
        : plainMessage(issue),
    abortEarly: hasManyParts(value),
  };
  try {
    return schema.safeParse(value, context);
  } catch (error) {
    // The library passes a field's faults up as arguments, and the stack has room for about 100,000.
    if (!(error instanceof RangeError && /call stack/.test(error.message))) throw error;
    const name = (typeof place === "string" ? place : place([])) || "The input";
    throw new InputError(`${name}: there are too many faults to list. Try a small part of it first.`);
  }
}

/** As `validate`, for a value that was read from a file. Its keys and choices may be in any letter case. */
export function validateTyped<Schema extends z.ZodType>(
  value: unknown,
  schema: Schema,
  place: Locate,
): z.output<Schema> {
  // What lies below a respelt key is seen only by the next round.
  for (let round = 1; ; round++) {
    try {
      return validate(value, schema, place);
    } catch (error) {
      if (round > MAX_RESPELLINGS || hasManyParts(value) || !respell(value, schema)) throw error;
    }
  }
}

/**
 * Checks a value against a schema, or throws an InputError that names each faulty field in plain words.
 * Use `z.strictObject` in schemas, so that a misspelt key is reported and not dropped.
 */
export function validate<Schema extends z.ZodType>(
  value: unknown,
  schema: Schema,
  place: string | Locate = "",
): z.output<Schema> {
  const result = attempt(value, schema, place);
  if (result.success) return result.data;

  const mistakes = result.error.issues.flatMap((issue) => mistakesOf(issue, []));
  // A misspelt key is often why another is missing, so it comes first.
  mistakes.sort((a, b) => Number(b.isUnknownKey ?? false) - Number(a.isUnknownKey ?? false));
  const lines = mistakes.slice(0, MAX_MISTAKES_SHOWN).map(({ path, message }) => {
    const continuesSentence = /^(is|must|cannot) /.test(message);
    const field = formatPath(path);
    const parts = continuesSentence ? [`${field || "the input"} ${message}`] : [field, message];
    return [typeof place === "string" ? place : place(path), ...parts].filter((part) => part !== "").join(": ");
  });
  if (mistakes.length > lines.length) lines.push(`…and ${plural(mistakes.length - lines.length, "more problem")}.`);
  throw new InputError(lines.join("\n"));
}
