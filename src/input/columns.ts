import { InputError } from "../model/errors.js";
import { printable, quoted } from "../model/text.js";
import { plainName, suggestName } from "./spelling.js";

/** For each column that a reader knows, the other names that it commonly has, best first. */
export type Aliases = Readonly<Record<string, readonly string[]>>;

interface Pair {
  ours: string;
  theirs: string;
}

/** The names that a user gave with `--column OURS=THEIRS`. They may be meant for any file that the command reads. */
export class ColumnNames {
  private readonly pairs: Pair[];
  private readonly used = new Set<Pair>();

  constructor(written: readonly string[] = [], known: readonly string[] = []) {
    this.pairs = written.map((text) => {
      const [, name, theirs] = /^([^=]+)=\s*(.*\S)\s*$/s.exec(text) ?? [];
      if (name === undefined) {
        throw new InputError(`--column ${quoted(text)} is not OURS=THEIRS. Write it as ${known[0]}=NAME.`);
      }
      const ours = known.find((candidate) => plainName(candidate) === plainName(name));
      if (ours) return { ours, theirs: theirs! };
      throw new InputError(`--column: Fairwarp reads no column ${quoted(name)} here. ${suggestName(name, known)}`);
    });
  }

  get isEmpty(): boolean {
    return this.pairs.length === 0;
  }

  givenFor(ours: string): string[] {
    return this.pairs.filter((pair) => pair.ours === ours).map(({ theirs }) => theirs);
  }

  /**
   * The header under the reader's names. The user's choice comes first, then a column's own name, then its aliases.
   * A column that loses its name to the user's choice is left with none.
   */
  rename(header: readonly string[], expected: readonly string[], aliases: Aliases = {}): string[] {
    const plain = header.map(plainName);
    const names = [...header];
    const settled = new Set<number>();
    for (const pair of this.pairs.filter(({ ours }) => expected.includes(ours))) {
      const at = plain.indexOf(plainName(pair.theirs));
      if (at < 0 || settled.has(at)) continue;
      const namesake = plain.indexOf(plainName(pair.ours));
      if (namesake >= 0 && !settled.has(namesake)) names[namesake] = "";
      names[at] = pair.ours;
      settled.add(at);
      this.used.add(pair);
    }
    for (const ours of expected) {
      const candidates = names.map(plainName);
      const places = [ours, ...(aliases[ours] ?? [])].map((name) => candidates.indexOf(plainName(name)));
      const at = places.find((place) => place >= 0);
      if (at !== undefined) names[at] = ours;
    }
    return names;
  }

  /** Call it once every file has been read, since a misspelt name would otherwise drop its column in silence. */
  checkAllFound(): void {
    const missed = this.pairs.find((pair) => !this.used.has(pair));
    if (!missed) return;
    throw new InputError(
      `--column ${missed.ours}=${printable(missed.theirs)}: no file that was read has a column ${quoted(missed.theirs)}. ` +
        "Check its spelling against the header.",
    );
  }
}
