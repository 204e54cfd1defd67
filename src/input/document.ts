import type { z } from "zod";
import { InputError } from "../model/errors.js";
import { printable } from "../model/text.js";
import { formatSize, MIB } from "../model/units.js";
import { parseJson } from "./json.js";
import { type Parsed, placeAt, type Source, type ValueLimits } from "./syntax.js";
import { readText, sourceNameOf, tooLarge } from "./text.js";
import { validateTyped } from "./validate.js";
import { parseYaml } from "./yaml.js";

export interface DocumentLimits extends ValueLimits {
  maxBytes: number;
  /** YAML takes far more time and memory to read than JSON, so it has a lower limit. */
  maxYamlBytes: number;
  maxDepth: number;
  maxAliases: number;
}

const DEFAULT_LIMITS: DocumentLimits = {
  maxBytes: 64 * MIB,
  maxYamlBytes: 4 * MIB,
  maxDepth: 32,
  maxAliases: 2000,
  // A problem of a million workloads has two objects for each.
  maxCollections: 2_100_000,
  maxValues: 12_000_000,
};
/** In the indentation or after a key, where it looks like a space but YAML takes it for text. */
const PASTED_SPACE = /^[ \t-]*(?:\w[\w-]*:)?\u00a0/m;

function parse(source: Source, limits: DocumentLimits): Parsed {
  const sizeBytes = Buffer.byteLength(source.text);
  if (sizeBytes > limits.maxBytes) throw tooLarge(source.name, limits.maxBytes);
  try {
    return parseJson(source, limits.maxDepth, limits);
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    // YAML also reads JSON that was typed with a trailing comma or single quotes.
    if (sizeBytes <= limits.maxYamlBytes) return parseYaml(source, limits.maxDepth, limits.maxAliases);
    throw new InputError(
      `${source.name} is past the limit of ${formatSize(limits.maxYamlBytes)} for YAML, and is not JSON ` +
        `(${printable(error.message)}). Write it as JSON, up to ${formatSize(limits.maxBytes)}.`,
    );
  }
}

/** Reads YAML or JSON and checks it against a schema. An InputError gives each fault's line and field. */
export function parseDocument<Schema extends z.ZodType>(
  text: string,
  sourceName: string,
  schema: Schema,
  limits: Partial<DocumentLimits> = {},
): z.output<Schema> {
  const source = { name: sourceName, text: text.replace(/\r\n?/g, "\n") };
  try {
    const { value, offsetOf } = parse(source, { ...DEFAULT_LIMITS, ...limits });
    return validateTyped(value, schema, (path) => placeAt(source, offsetOf(path)));
  } catch (error) {
    const pasted = error instanceof InputError && PASTED_SPACE.exec(source.text);
    if (!pasted) throw error;
    const hint = "there is a no-break space, as in text copied from a web page. Type an ordinary one.";
    throw new InputError(`${placeAt(source, pasted.index)}: ${hint}\n${error.message}`);
  }
}

/** As `parseDocument`, from a file or, for `-`, standard input. */
export function readDocument<Schema extends z.ZodType>(
  path: string,
  schema: Schema,
  limits: Partial<DocumentLimits> = {},
): z.output<Schema> {
  const text = readText(path, { maxBytes: limits.maxBytes ?? DEFAULT_LIMITS.maxBytes });
  return parseDocument(text, sourceNameOf(path), schema, limits);
}
