import { InputError } from "../../model/errors.js";
import { sumOf } from "../../model/statistics.js";
import { plural, printable, quoted } from "../../model/text.js";
import { formatSize, MIB } from "../../model/units.js";

export const MAX_SCRIPT_BYTES: number = 4 * MIB;
const MAX_DIRECTIVE_LENGTH = 100_000;

export interface Directive {
  /** The file and line, for messages. */
  place: string;
  words: string[];
  /** Why sbatch would pass over this line, if it would. */
  ignored: string | null;
}

/** Notepad and PowerShell can save in UTF-16, with a mark in front. */
function wideEncodingOf(saved: Buffer): string | undefined {
  return { fffe: "utf-16le", feff: "utf-16be" }[saved.toString("hex", 0, 2)];
}

export function isText(saved: Buffer): boolean {
  return wideEncodingOf(saved) !== undefined || !saved.subarray(0, 256).includes(0);
}

/** A script saved on Windows would fail on its first line. Any other is left byte for byte. */
export function runnableScript(saved: Buffer, fileName: string): Buffer {
  if (saved.length > MAX_SCRIPT_BYTES) {
    throw new InputError(`${quoted(fileName)} is over ${formatSize(MAX_SCRIPT_BYTES)}, the limit for a script.`);
  }
  if (!isText(saved)) throw new InputError(`${quoted(fileName)} is not a script in plain text.`);
  const encoding = wideEncodingOf(saved);
  const narrow = encoding ? Buffer.from(new TextDecoder(encoding).decode(saved)) : saved;
  const bytes = narrow.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  return Buffer.from(hasForeignLineEnds(bytes) ? bytes.replace(/\r+\n|\r/g, "\n") : bytes, "latin1");
}

/** A script that was edited on both systems has both kinds. A few returns lower down are data, as in a here-document. */
function hasForeignLineEnds(bytes: string): boolean {
  const lines = bytes.split("\n");
  const foreign = lines.filter((line) => line.endsWith("\r"));
  if (lines[0]!.includes("\r") || foreign.some((line) => line.startsWith("#SBATCH"))) return true;
  return !bytes.includes("\0") && foreign.length > 0 && 2 * foreign.length >= lines.length - 1;
}

/** Every line that is, or was probably meant as, an #SBATCH line. Only those before the first command count. */
export function* directivesOf(source: Buffer, fileName: string): Generator<Directive> {
  let pastHeader = false;
  for (const [index, line] of source.toString().split("\n").entries()) {
    if (!/^\s*#sbatch([\s-]|$)/i.test(line)) {
      pastHeader ||= !/^\s*(#|$)/.test(line);
      continue;
    }
    const place = `${printable(fileName)}, line ${index + 1}`;
    if (!line.startsWith("#SBATCH")) {
      const ignored = "ignored, as sbatch would: write #SBATCH in capitals, at the start of the line";
      if (/sbatch\s+-/i.test(line)) yield { place, words: [], ignored };
    } else if (pastHeader) {
      yield { place, words: [], ignored: "#SBATCH after the first command is ignored" };
    } else if (line.length > MAX_DIRECTIVE_LENGTH) {
      throw new InputError(`${place}: an #SBATCH line can have at most ${plural(MAX_DIRECTIVE_LENGTH, "character")}.`);
    } else {
      yield { place, words: splitWords(line.slice("#SBATCH".length), place), ignored: null };
    }
  }
}

/** Words as Slurm splits them: quotes group, a backslash escapes, and an unquoted # starts a comment. */
export function splitWords(text: string, place: string): string[] {
  const word = /\s*((?:"[^"]*"|'[^']*'|\\.|[^\s"'\\#])+)/gy;
  const matches = [...text.matchAll(word)];
  const rest = text.slice(sumOf(matches, ([whole]) => whole.length));
  if (/^\s*["']/.test(rest)) throw new InputError(`${place}: a quote is not closed.`);
  return matches.map((match) => match[1]!.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3"));
}

/** Stops soon after the limit for a script, so that an endless stream is refused and not read for ever. */
export async function readScriptBytes(source: AsyncIterable<Buffer>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let totalBytes = 0;
  for await (const chunk of source) {
    chunks.push(chunk);
    totalBytes += chunk.length;
    if (totalBytes > MAX_SCRIPT_BYTES) break;
  }
  return Buffer.concat(chunks);
}
