const CONTROL_CHARACTERS = /[\p{Cc}\udc80-\udcff\u2028\u2029\u202a-\u202e\u2066-\u2069]/gu;

/** Spells out control and direction characters, so that a user's text cannot steer a terminal, and stray bytes. */
export function printable(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (character) => {
    const code = character.charCodeAt(0) - (character >= "\udc80" ? 0xdc00 : 0);
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  });
}

/** Replaces the stray bytes that text may carry (see bytes.ts), for readers that insist on Unicode. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Cs}/gu, "\ufffd");
}

export function urlSegment(text: string): string {
  return encodeURIComponent(wellFormed(text));
}

/** A user's value as it appears inside a message: quoted, printable and of bounded length. */
export function quoted(text: string): string {
  return `"${printable(text.length > 80 ? `${text.slice(0, 80)}…` : text)}"`;
}

function shellWord(word: string, at: number): string {
  // An equals sign would make the first word an assignment, and zsh expands a word that begins with one.
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) && !(at === 0 && word.includes("="))) return word;
  if (printable(word) === word) return `'${word.replaceAll("'", "'\\''")}'`;
  const octal = (byte: number): string => `\\${byte.toString(8).padStart(3, "0")}`;
  const escaped = (character: string): string =>
    ({ "\n": "\\n", "\t": "\\t" })[character] ?? Array.from(new TextEncoder().encode(character), octal).join("");
  return `$'${word.replace(/['\\]/g, "\\$&").replace(CONTROL_CHARACTERS, escaped)}'`;
}

/** One printable line that gives the same words when it is pasted into bash or zsh. */
export function formatCommand(words: readonly string[]): string {
  return words.map(shellWord).join(" ");
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;
}

export function capitalised(text: string): string {
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}`;
}

/** Gives a phrase its capital and its full stop. */
export function sentence(phrase: string): string {
  return `${capitalised(phrase)}${phrase.endsWith(".") ? "" : "."}`;
}

/** Rewrites each ISO time in one of the daemon's sentences. */
export function withTimes(text: string, format: (time: string) => string): string {
  return text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?Z/g, (time) => format(time));
}
