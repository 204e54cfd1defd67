import { writeSync } from "node:fs";
import { printable } from "../model/text.js";

function printableLines(text: string): string {
  return text.split("\n").map(printable).join("\n");
}

/** Prints a command's result: one JSON value with --json, and otherwise the text for people. */
export function printResult<T>(options: { json?: boolean }, value: T, asText: (value: T) => string): void {
  const text = options.json ? JSON.stringify(value, null, 2) : printableLines(asText(value));
  if (text !== "") process.stdout.write(`${text}\n`);
}

/** For a command's first output. It spares a quick command the making of `process.stdout`, which takes what is left. */
export function printAtOnce(text: string): void {
  let bytes = Buffer.from(text);
  try {
    bytes = bytes.subarray(writeSync(1, bytes));
  } catch {
    // The stream waits for a full pipe, and reports any other failure.
  }
  if (bytes.length > 0) process.stdout.write(bytes);
}

export function printWarning(message: string): void {
  process.stderr.write(`fairwarp: warning: ${printableLines(message)}\n`);
}

export function printError(message: string): void {
  process.stderr.write(`fairwarp: ${printableLines(message)}\n`);
}
