// A file may spell a key or a choice in another letter case, such as `IdleAction: WARN`.
import type { z } from "zod";

type Container = Record<PropertyKey, unknown>;

function spellingOf(typed: unknown, known: readonly unknown[]): string | undefined {
  if (typeof typed !== "string") return undefined;
  return known.find((name): name is string => typeof name === "string" && name.toLowerCase() === typed.toLowerCase());
}

function respellKeys(object: Container, keys: readonly string[], known: readonly string[]): boolean {
  const respelt = keys.filter((key) => {
    const spelling = spellingOf(key, known);
    // A file that has both spellings is ambiguous, and keeps its error.
    if (spelling === undefined || Object.hasOwn(object, spelling)) return false;
    object[spelling] = object[key];
    return delete object[key];
  });
  return respelt.length > 0;
}

function respellChoice(whole: unknown, issue: z.core.$ZodIssue, above: readonly PropertyKey[]): boolean {
  const path = [...above, ...issue.path];
  if (issue.code === "invalid_union" && issue.errors.length > 0)
    return issue.errors.flat().some((inner) => respellChoice(whole, inner, path));
  const choices = issue.code === "invalid_value" ? issue.values : "options" in issue ? issue.options : undefined;
  const parent = path.slice(0, -1).reduce((value, key) => (value as Container | undefined)?.[key], whole);
  const typed = (parent as Container | undefined)?.[path.at(-1)!];
  const spelling = spellingOf(typed, (choices as unknown[] | undefined) ?? []);
  if (spelling === undefined || spelling === typed) return false;
  (parent as Container)[path.at(-1)!] = spelling;
  return true;
}

/** Rewrites in place what differs from the schema only by letter case, and says whether there was any. */
export function respell(value: unknown, schema: z.ZodType): boolean {
  let hasChanged = false;
  const { error } = schema.safeParse(value, {
    error: (issue) => {
      if (issue.code !== "unrecognized_keys") return "";
      const known = Object.keys((issue.inst as z.ZodObject).shape ?? {});
      hasChanged = respellKeys(issue.input as Container, issue.keys, known) || hasChanged;
      return "";
    },
  });
  for (const issue of error?.issues ?? []) hasChanged = respellChoice(value, issue, []) || hasChanged;
  return hasChanged;
}
