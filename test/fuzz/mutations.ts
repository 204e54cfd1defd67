import fc from "fast-check";

/** Pieces that mean something to one of the parsers, or to JavaScript. */
const TOKENS = [
  ...` \t\n\r\0"'\\#,;:|-+.%=?*&![]{}<>/@_`,
  ..."019aemGT",
  ...["\r\n", "\x1b[2J", "\u2028", "\u202e", "\ud800", "\ufeff", "\u00a0", "µ", "İ", "😀"],
  ...["-1", "0.0", "1e9", "1e308", "1e999", "9".repeat(20), "9".repeat(400), "NaN", "Infinity", "null", "0x10"],
  ...["__proto__", "constructor", "toString", "--", "---", "<<", "*a", "&a ", "!!binary ", "? ", "- ", ": "],
  ...["0-9999,", "#SBATCH ", "gpu:", "afterok:", "singleton", "now", " ago", "Unknown", "UNLIMITED"],
];

const token = fc.constantFrom(...TOKENS);
const edit = fc.record({ at: fc.nat(999), removed: fc.nat(6), added: fc.oneof(token, fc.string({ maxLength: 3 })) });

function splice(text: string, at: number, removed: number, added: string): string {
  const from = at % (text.length + 1);
  return text.slice(0, from) + added + text.slice(from + removed);
}

/** Good examples with a few slips each, which get much further into a parser than noise does. */
export function slips(examples: readonly string[]): fc.Arbitrary<string> {
  return fc
    .tuple(fc.constantFrom(...examples), fc.array(edit, { minLength: 1, maxLength: 4 }))
    .map(([example, edits]) =>
      edits.reduce((text, { at, removed, added }) => splice(text, at, removed, added), example),
    );
}

/** Good examples with a piece repeated to `length`, which finds slow patterns and deep recursion. */
export function floods(examples: readonly string[], length: number): fc.Arbitrary<() => string> {
  const piece = fc.oneof(
    fc.array(token, { minLength: 1, maxLength: 2 }).map((tokens) => tokens.join("")),
    fc.integer({ min: 1, max: 8 }),
  );
  return fc.tuple(fc.constantFrom(...examples), fc.nat(999), piece, token).map(([example, at, chosen, last]) => {
    const from = at % (example.length + 1);
    const repeated = typeof chosen === "string" ? chosen : example.slice(from, from + chosen) || last;
    const text = () => splice(example, from, 0, repeated.repeat(length / repeated.length) + last);
    // A failure is reported by its recipe, as the text is too long to read.
    return Object.assign(text, { [fc.toStringMethod]: () => JSON.stringify({ example, from, repeated, last }) });
  });
}
