import { printable } from "../../../src/model/text.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)/g;

/** A log much as a terminal would leave it: without colour codes, and with only the last state of a progress bar. */
export function readableLog(raw: string): string {
  return raw
    .replace(TERMINAL_CODES, "")
    .split("\n")
    .map((line) => (line.split("\r").findLast(Boolean) ?? "").split("\t").map(printable).join("\t"))
    .join("\n");
}
