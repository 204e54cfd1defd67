import editDistance from "damerau-levenshtein";
import { printable, quoted } from "../model/text.js";

const MAX_LISTED = 24;
/** Comparing two names takes the product of their lengths. */
const LONGEST_COMPARED = 80;

/** A name without its letter case and word separators, so that `Max rate`, `max_rate` and `maxRate` are equal. */
export function plainName(name: string): string {
  return name.toLowerCase().replace(/[\s_-]+/g, "");
}

/** The known name that was most likely meant, if any is close. */
export function closestName(written: string, known: Iterable<string>): string | undefined {
  const plain = plainName(written);
  if (plain.length > LONGEST_COMPARED) return undefined;
  let closest: string | undefined;
  let distanceToBeat = plain.length < 6 ? 2 : 3;
  for (const name of known) {
    const candidate = plainName(name);
    if (Math.abs(candidate.length - plain.length) >= distanceToBeat) continue;
    const distance = editDistance(plain, candidate).steps;
    if (distance < distanceToBeat) [closest, distanceToBeat] = [name, distance];
  }
  return closest;
}

export function listNames(names: readonly string[]): string {
  const listed = names.slice(0, MAX_LISTED).map((name) => printable(name.slice(0, 40)));
  return listed.join(", ") + (names.length > MAX_LISTED ? ` and ${names.length - MAX_LISTED} more` : "");
}

/** The remedy for a name that is not among the known ones. */
export function suggestName(written: string, known: readonly string[]): string {
  const closest = closestName(written, known);
  return closest === undefined ? `Use one of: ${listNames(known)}.` : `Did you mean ${quoted(closest)}?`;
}
