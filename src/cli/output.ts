import { printable } from "../model/text.js";

function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

/** Prints a command's result: one JSON value with --json, and otherwise the text for people. */
export function printResult<T>(options: { json?: boolean }, value: T, asText: (value: T) => string): void {
  const text = options.json ? JSON.stringify(value, null, 2) : printableLines(asText(value));
  if (text !== "") process.stdout.write(`${text}\n`);
}

export function printWarning(message: string): void {
  process.stderr.write(`fairwarp: warning: ${printableLines(message)}\n`);
}

export function printError(message: string): void {
  process.stderr.write(`fairwarp: ${printableLines(message)}\n`);
}
