import { duplicateKey, type Parsed, type Source, tooDeep } from "./syntax.js";
import type { FieldPath } from "./validate.js";

function closingQuote(text: string, opening: number): number {
  let at = opening + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at;
}

/**
 * Visits each key and list item, since JSON.parse tells neither positions nor duplicate keys, and has no limit on depth.
 * It stops at the first sign that the text is YAML.
 */
function walk(source: Source, maxDepth: number, visit?: (path: FieldPath, offset: number) => void): void {
  const { text } = source;
  const path: (string | number)[] = [];
  const keysOfOpen: (Set<string> | null)[] = [];
  let expectsEntry = false;
  for (let at = 0; at < text.length; at++) {
    const character = text[at]!;
    if (character <= " ") continue;
    if (character === "}" || character === "]") {
      path.pop();
      keysOfOpen.pop();
      expectsEntry = false;
      continue;
    }
    if (character === "'" || character === "#" || (path.length === 0 && character !== "{" && character !== "[")) return;
    const end = character === '"' ? closingQuote(text, at) : at;
    if (expectsEntry) {
      const keys = keysOfOpen.at(-1);
      if (keys) {
        if (character !== '"') return;
        const written = text.slice(at + 1, end);
        const key: string = written.includes("\\") ? JSON.parse(`"${written}"`) : written;
        if (keys.has(key)) throw duplicateKey(source, at, key);
        keys.add(key);
        path[path.length - 1] = key;
      } else {
        path[path.length - 1] = Number(path.at(-1)) + 1;
      }
      visit?.(path, at);
    }
    expectsEntry = character === "," || character === "{" || character === "[";
    if (character === "{" || character === "[") {
      if (path.push(-1) > maxDepth) throw tooDeep(source, at, maxDepth);
      keysOfOpen.push(character === "{" ? new Set() : null);
    }
    at = end;
  }
}

/** Throws a SyntaxError when the text is not JSON. */
export function parseJson(source: Source, maxDepth: number): Parsed {
  walk(source, maxDepth);
  const value: unknown = JSON.parse(source.text);
  const offsetOf = (wanted: FieldPath): number => {
    let nearest = 0;
    walk(source, maxDepth, (path, offset) => {
      if (path.every((step, depth) => step === wanted[depth])) nearest = offset;
    });
    return nearest;
  };
  return { value, offsetOf };
}
