// Slurm's commands read their options as GNU getopt_long does, and clients rely on the details: `-nu NAME`, `-n1`,
// `--job` for `--jobs`, and an optional value that must be attached.
import { SlurmError } from "./failure.js";

export interface OptionSpec {
  short?: string;
  aliases?: readonly string[];
  /** Absent for a switch. */
  value?: "required" | "optional";
}

export type OptionTable = Readonly<Record<string, OptionSpec>>;

export type Token =
  | { kind: "option"; name: string; value: string | undefined; word: string }
  | { kind: "operand"; word: string; at: number }
  | { kind: "unknown"; word: string; message: string; hasValue: boolean }
  | { kind: "no-value"; name: string; word: string; message: string };

function namesStartingWith(typed: string, table: OptionTable): string[] {
  if (Object.hasOwn(table, typed)) return [typed];
  const names = Object.keys(table);
  const exact = names.filter((name) => table[name]!.aliases?.includes(typed));
  if (exact.length > 0) return exact;
  return names.filter((name) => [name, ...(table[name]!.aliases ?? [])].some((known) => known.startsWith(typed)));
}

/** `preferred` settles an abbreviation that would otherwise be ambiguous. */
export function* tokensOf(
  words: readonly string[],
  table: OptionTable,
  preferred: readonly string[] = [],
): Generator<Token> {
  let at = 0;
  const withValue = (name: string, attached: string | undefined, word: string, missing: string): Token => {
    if (attached !== undefined || table[name]!.value !== "required") {
      return { kind: "option", name, value: attached, word };
    }
    if (at === words.length) return { kind: "no-value", name, word, message: missing };
    return { kind: "option", name, value: words[at++], word };
  };

  for (let optionsOver = false; at < words.length; ) {
    const word = words[at++]!;
    if (optionsOver || word === "-" || !word.startsWith("-")) {
      yield { kind: "operand", word, at: at - 1 };
    } else if (word === "--") {
      optionsOver = true;
    } else if (word.startsWith("--")) {
      const [, typed = "", attached] = /^--([^=]*)(?:=(.*))?$/s.exec(word)!;
      const candidates = namesStartingWith(typed, table);
      const favourites = candidates.filter((name) => preferred.includes(name));
      const names = favourites.length === 1 ? favourites : candidates;
      const message =
        names.length === 0
          ? `unrecognized option '${word}'`
          : `option '${word}' is ambiguous; possibilities: ${names.map((name) => `'--${name}'`).join(" ")}`;
      yield names.length === 1
        ? withValue(names[0]!, attached, word, `option '--${names[0]}' requires an argument`)
        : { kind: "unknown", word: `--${typed}`, message, hasValue: attached !== undefined };
    } else {
      for (let offset = 1; offset < word.length; offset++) {
        const [letter, rest] = [word[offset]!, word.slice(offset + 1)];
        const name = Object.keys(table).find((known) => table[known]!.short === letter);
        if (name === undefined) {
          yield {
            kind: "unknown",
            word: `-${letter}`,
            message: `invalid option -- '${letter}'`,
            hasValue: rest !== "",
          };
          break;
        }
        const takesValue = table[name]!.value !== undefined;
        yield withValue(name, (takesValue && rest) || undefined, word, `option requires an argument -- '${letter}'`);
        if (takesValue) break;
      }
    }
  }
}

export class Arguments<Name extends string = string> {
  /** In the order given. A switch has an empty value. */
  readonly options: Array<{ name: Name; value: string }> = [];
  operands: string[] = [];

  has(name: Name): boolean {
    return this.options.some((option) => option.name === name);
  }

  get(name: Name): string | undefined {
    return this.options.findLast((option) => option.name === name)?.value;
  }

  /** The items of every use of an option that takes a list. Undefined if it was not used. */
  list(name: Name): string[] | undefined {
    const values = this.options.filter((option) => option.name === name).map(({ value }) => value);
    return values.length === 0 ? undefined : splitList(values.join(","));
  }
}

/** Splits at commas, but not at those in brackets, as in `7_[1,3]`. Slurm also drops quotes around the items. */
export function splitList(text: string): string[] {
  return (text.match(/(?:\[[^[\]]*\]|[^,])+/g) ?? []).map((item) => item.trim().replace(/^["']|["']$/g, ""));
}

interface ParseOptions {
  /** Everything from the first operand on belongs to a program. */
  stopAtOperand?: boolean;
  usageExitCode?: number;
}

export function parseArguments<Table extends OptionTable>(
  command: string,
  words: readonly string[],
  table: Table,
  { stopAtOperand = false, usageExitCode = 1 }: ParseOptions = {},
): Arguments<keyof Table & string> {
  const misuse = (message: string): SlurmError =>
    new SlurmError(`${command}: ${message}\nTry "${command} --help" for more information`, null, usageExitCode);
  const parsed = new Arguments<keyof Table & string>();
  for (const token of tokensOf(words, table)) {
    if (token.kind === "option") {
      const { name, value } = token;
      if (value !== undefined && !table[name]!.value) throw misuse(`option '--${name}' doesn't allow an argument`);
      if (name === "help" || name === "usage" || name === "version") throw new HelpWanted(name, table);
      parsed.options.push({ name, value: value ?? "" });
    } else if (token.kind !== "operand") {
      throw misuse(token.message);
    } else if (stopAtOperand) {
      parsed.operands = words.slice(token.at);
      break;
    } else {
      parsed.operands.push(token.word);
    }
  }
  return parsed;
}

/** Ends a command early, so that its caller prints the options or the version. */
export class HelpWanted {
  constructor(
    readonly topic: "help" | "usage" | "version",
    readonly table: OptionTable,
  ) {}
}

export const COMMON_OPTIONS = {
  help: {},
  usage: {},
  version: { short: "V" },
  verbose: { short: "v" },
} as const satisfies OptionTable;

/** An option that needs a value. */
export function valued(short?: string, ...aliases: string[]): OptionSpec {
  return { short, aliases, value: "required" };
}
