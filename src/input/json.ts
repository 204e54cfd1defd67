import { InputError, messageOf } from "../model/errors.js";
import { printable } from "../model/text.js";
import { duplicateKey, type Parsed, type Source, tooDeep, ValueCounter, type ValueLimits } from "./syntax.js";
import type { FieldPath } from "./validate.js";

/** The longest command that Linux runs has fewer words. */
const MAX_REQUEST_VALUES = 250_000;
const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, OPEN_OBJECT] = Buffer.from('"\\,[{');

function closingQuote(text: string, opening: number): number {
  for (let at = text.indexOf('"', opening + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text.charCodeAt(at - 1 - backslashes) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

/** Every value but the first follows a comma or an opening bracket. An empty list or object is counted as holding one. */
function countValues({ name, text }: Source, limits: ValueLimits): void {
  const counter = new ValueCounter(name, limits);
  for (let at = 0; at < text.length; at++) {
    const code = text.charCodeAt(at);
    if (code === QUOTE) at = closingQuote(text, at);
    const opens = code === OPEN_LIST || code === OPEN_OBJECT;
    if (opens || code === COMMA) counter.addValue();
    if (opens) counter.addCollection();
  }
}

/** Reads the body of a request, whose values are counted first. No body stands for an object with no keys. */
export function parseRequestJson(body: Buffer | undefined): unknown {
  const text = new TextDecoder().decode(body);
  countValues({ name: "The request", text }, { maxValues: MAX_REQUEST_VALUES, maxCollections: Infinity });
  try {
    return text === "" ? {} : JSON.parse(text);
  } catch (error) {
    throw new InputError(`The request is malformed: ${printable(messageOf(error))}`);
  }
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
export function parseJson(source: Source, maxDepth: number, limits: ValueLimits): Parsed {
  countValues(source, limits);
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
