import { InputError } from "../model/errors.js";
import { quoted } from "../model/text.js";
import { splitList } from "./getopt.js";

const MAX_HOSTS = 65_536;

/** Expands `gpu[01-03,7],login`. */
export function expandHostlist(text: string): string[] {
  const malformed = new InputError(`${quoted(text)} is not a list of at most ${MAX_HOSTS} hosts.`);
  const hosts: string[] = [];
  for (const item of splitList(text.trim().replace(/\s+/g, ","))) {
    let names = [""];
    for (const [at, part] of item.split(/\[([^[\]]*)\]/).entries()) {
      const endings = at % 2 === 0 ? [part] : numbersOf(part, malformed);
      if (/[[\]]/.test(part) || hosts.length + names.length * endings.length > MAX_HOSTS) throw malformed;
      names = names.flatMap((name) => endings.map((ending) => name + ending));
    }
    for (const name of names) hosts.push(name);
  }
  return hosts;
}

function numbersOf(ranges: string, malformed: InputError): string[] {
  const numbers: string[] = [];
  for (const range of ranges.split(",")) {
    const [, first, last = first] = /^(\d{1,9})(?:-(\d{1,9}))?$/.exec(range) ?? [];
    if (first === undefined || Number(last) < Number(first)) throw malformed;
    for (let number = Number(first); number <= Number(last); number++) {
      if (numbers.push(String(number).padStart(first.length, "0")) > MAX_HOSTS) throw malformed;
    }
  }
  return numbers;
}

/** Writes numbers as `0-5,7`. They may be text, to keep leading zeros. */
export function formatRanges(numbers: ReadonlyArray<number | string>): string {
  const ranges: Array<[string, string]> = [];
  for (const number of numbers.map(String)) {
    const last = ranges.at(-1);
    if (last && String(Number(last[1]) + 1).padStart(last[0].length, "0") === number) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

/** The reverse of `expandHostlist`. Only neighbours are joined, so the order is kept. */
export function formatHostlist(hosts: readonly string[]): string {
  const groups: Array<{ stem: string; numbers: string[] }> = [];
  for (const host of hosts) {
    const number = /\d{1,9}$/.exec(host)?.[0];
    const stem = number ? host.slice(0, -number.length) : host;
    const last = groups.at(-1);
    if (number && last?.stem === stem && last.numbers.length > 0) last.numbers.push(number);
    else groups.push({ stem, numbers: number ? [number] : [] });
  }
  return groups
    .map(({ stem, numbers }) => (numbers.length > 1 ? `${stem}[${formatRanges(numbers)}]` : stem + numbers.join("")))
    .join(",");
}
