import { type JSONVisitor, printParseErrorCode, visit } from "jsonc-parser";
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

/** JSON.parse lets a duplicate key pass, has no limit on depth, and gives no line for a fault. */
function checkStructure(source: Source, maxDepth: number): void {
  const keysOfOpen: Set<string>[] = [];
  const open = (offset: number): void => {
    if (keysOfOpen.push(new Set()) > maxDepth) throw tooDeep(source, offset, maxDepth);
  };
  const close = (): unknown => keysOfOpen.pop();
  visit(source.text, {
    onObjectBegin: open,
    onArrayBegin: open,
    onObjectEnd: close,
    onArrayEnd: close,
    onObjectProperty(key, offset) {
      if (keysOfOpen.at(-1)!.has(key)) throw duplicateKey(source, offset, key);
      keysOfOpen.at(-1)!.add(key);
    },
    onError(code, _offset, _length, line) {
      throw new SyntaxError(`${printParseErrorCode(code)} on line ${line + 1}`);
    },
  });
}

function offsetIn(text: string, wanted: FieldPath): number {
  let nearest = 0;
  const note = (path: FieldPath, offset: number): void => {
    if (path.every((step, depth) => step === wanted[depth])) nearest = offset;
  };
  // An item of a list starts at its value, and a field of an object at its key.
  const noteItem: JSONVisitor["onArrayBegin"] = (offset, _length, _line, _column, pathOf) => {
    if (typeof pathOf().at(-1) === "number") note(pathOf(), offset);
  };
  visit(text, {
    onObjectBegin: noteItem,
    onArrayBegin: noteItem,
    onLiteralValue: (_value, ...place) => noteItem(...place),
    onObjectProperty: (key, offset, _length, _line, _column, pathOf) => note([...pathOf(), key], offset),
  });
  return nearest;
}

/** Throws a SyntaxError when the text is not JSON. */
export function parseJson(source: Source, maxDepth: number, limits: ValueLimits): Parsed {
  countValues(source, limits);
  checkStructure(source, maxDepth);
  return { value: JSON.parse(source.text), offsetOf: (path) => offsetIn(source.text, path) };
}
