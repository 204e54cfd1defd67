import { Composer, CST, type Document, isAlias, isMap, isNode, isScalar, isSeq, Lexer, Parser, visit } from "yaml";
import { InputError, messageOf } from "../model/errors.js";
import { printable, quoted } from "../model/text.js";
import { duplicateKey, errorAt, type Parsed, type Source, tooDeep, ValueCounter, type ValueLimits } from "./syntax.js";
import type { FieldPath } from "./validate.js";

const MAX_EXPANDED_VALUES = 2_000_000;
/** About as many as the largest YAML file holds when its keys and names are as short as people write them. */
const WRITTEN_VALUES: ValueLimits = { maxValues: 1_500_000, maxCollections: 500_000 };
const SCALARS = new Set(["scalar", "single-quoted-scalar", "double-quoted-scalar", "alias"]);
const OPENINGS = new Set(["flow-map-start", "flow-seq-start", "seq-item-ind", "explicit-key-ind", "doc-start"]);
const REMEDIES: Record<string, string> = {
  TAB_AS_INDENT: "Indent with spaces.",
  BLOCK_AS_IMPLICIT_KEY: 'Check the indentation, and put quotes round text that holds ": ".',
};
/** What comes along with pasted text, and would get a baffling message from the parser. */
const STRAYS: [start: string, message: string][] = [
  ["```", "a code fence is not part of the file. Remove the lines that start with ```."],
  ["//", "a comment cannot start with //. Remove it, or start it with #."],
];

/** Splitting the text costs a small part of what parsing it does. Keys count as values, and list items as objects. */
function countValues({ name, text }: Source): void {
  const counter = new ValueCounter(name, WRITTEN_VALUES);
  for (const lexeme of new Lexer().lex(text)) {
    const type = CST.tokenType(lexeme) ?? "";
    if (SCALARS.has(type)) counter.addValue();
    if (OPENINGS.has(type)) counter.addCollection();
  }
}

/** Watches the depth as it parses, so that endless brackets are refused at once. */
function* tokensOf(source: Source, maxDepth: number): Generator<CST.Token> {
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(source.text)) {
    for (const token of parser.next(lexeme)) {
      yield token;
      // Only the first fault is reported, and each further one would cost an Error.
      if (token.type === "error") return;
    }
    // Besides the open collections, the stack holds the document and the current scalar.
    if (parser.stack.length > maxDepth + 2) throw tooDeep(source, parser.offset, maxDepth);
  }
  yield* parser.end();
}

function onlyDocument(source: Source, maxDepth: number): Document.Parsed {
  // The library's own check for duplicate keys takes quadratic time.
  const composer = new Composer({ merge: true, uniqueKeys: false, stringKeys: true, logLevel: "error" });
  const documents = [...composer.compose(tokensOf(source, maxDepth), true, source.text.length)];
  const [fault] = documents.flatMap((document) => document.errors);
  if (fault) {
    const stray = STRAYS.find(([start]) => source.text.startsWith(start, fault.pos[0]));
    if (stray) throw errorAt(source, fault.pos[0], stray[1]);
    const remedy = REMEDIES[fault.code] ?? "Check the indentation, quotes, commas and brackets.";
    throw errorAt(source, fault.pos[0], `${printable(fault.message.slice(0, 200))}. ${remedy}`);
  }
  const [first, second] = documents.filter(({ contents }) => contents && !(isScalar(contents) && !contents.source));
  if (!first) throw new InputError(`${source.name} is empty.`);
  if (second) throw errorAt(source, second.range[0], "a second document starts here. Give it a file of its own.");
  return first;
}

function startOf(node: unknown): number {
  return (isNode(node) ? node.range?.[0] : undefined) ?? 0;
}

function checkKeysAndAliases(source: Source, document: Document, maxAliases: number): void {
  const anchors = new Set<string>();
  let aliases = 0;
  visit(document, {
    Node(_, node) {
      if (node.anchor) anchors.add(node.anchor);
      if (isAlias(node) && !anchors.has(node.source)) {
        const message = `the alias ${quoted(node.source)} has no anchor above it. Put quotes round text that starts with *.`;
        throw errorAt(source, startOf(node), message);
      }
      if (isAlias(node) && ++aliases > maxAliases) {
        throw errorAt(source, startOf(node), `there are more aliases than the limit of ${maxAliases}.`);
      }
      if (!isMap(node)) return;
      const keys = new Set<string>();
      for (const { key } of node.items) {
        if (keys.has(String(key))) throw duplicateKey(source, startOf(key), String(key));
        keys.add(String(key));
      }
    },
  });
}

/** A few aliases can stand for a huge value, or for an endless one. */
function expand(source: Source, document: Document, maxDepth: number, maxAliases: number): unknown {
  const tooMany = new InputError(`${source.name}: its aliases expand past the limit. Write the values out.`);
  let values = 0;
  const count = (value: unknown, depth: number): void => {
    if (++values > MAX_EXPANDED_VALUES || depth > maxDepth + 1) throw tooMany;
    if (typeof value === "object" && value !== null) for (const inner of Object.values(value)) count(inner, depth + 1);
  };
  let value: unknown;
  try {
    value = document.toJS({ maxAliasCount: maxAliases + 1 });
  } catch (error) {
    if (error instanceof ReferenceError || error instanceof RangeError) throw tooMany;
    throw new InputError(`${source.name}: ${printable(messageOf(error).slice(0, 200))}.`);
  }
  count(value, 0);
  return value;
}

function offsetIn(document: Document, path: FieldPath): number {
  let node: unknown = document.contents;
  let offset = startOf(node);
  for (const step of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node) ? node.items.find(({ key }) => String(key) === String(step)) : undefined;
    const entry = isSeq(node) ? node.items[Number(step)] : pair?.key;
    if (!entry) break;
    offset = startOf(entry);
    node = pair ? pair.value : entry;
  }
  return offset;
}

export function parseYaml(source: Source, maxDepth: number, maxAliases: number): Parsed {
  if (source.text.length > WRITTEN_VALUES.maxCollections) countValues(source);
  const document = onlyDocument(source, maxDepth);
  checkKeysAndAliases(source, document, maxAliases);
  return { value: expand(source, document, maxDepth, maxAliases), offsetOf: (path) => offsetIn(document, path) };
}
