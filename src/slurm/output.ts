// Node's own process.stdout makes a pipe non-blocking for everyone who shares it, and a step's tasks share ours.
import { writeSync } from "node:fs";
import { codeOf } from "../model/errors.js";
import { printable } from "../model/text.js";

const FULL_PIPE_WAIT_MS = 5;

/** Returns false if the reader has gone. */
export function writeAll(descriptor: number, bytes: Buffer): boolean {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(descriptor, bytes, written);
    } catch (error) {
      if (codeOf(error) === "EPIPE") return false;
      if (codeOf(error) !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, FULL_PIPE_WAIT_MS);
    }
  }
  return true;
}

export function printLines(lines: readonly string[]): void {
  if (lines.length > 0 && !writeAll(1, Buffer.from(`${lines.join("\n")}\n`))) process.exit();
}

export function printDiagnostic(text: string): void {
  writeAll(2, Buffer.from(`${text.split("\n").map(printable).join("\n")}\n`));
}
