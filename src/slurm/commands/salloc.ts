import { isatty } from "node:tty";
import type { Backend } from "../backend.js";
import { SlurmError } from "../failure.js";
import { attendJob } from "../submission/foreground.js";
import { overlay } from "../submission/options.js";
import { readCommandLine, readVariables } from "../submission/read.js";
import { requestFor } from "../submission/submit.js";

export async function main(backend: Backend, words: string[]): Promise<number> {
  const { asked: typed, operands } = readCommandLine("salloc", words);
  const asked = overlay(
    operands.length === 0 ? { name: "interactive" } : {},
    readVariables("salloc", process.env),
    typed,
  );
  if (asked.noShell) {
    throw new SlurmError(
      "salloc: error: --no-shell is not supported",
      "A step can be started only from inside its job.",
    );
  }
  const shell = Buffer.from(process.env.SHELL || "/bin/sh").toString("latin1");
  const program = { words: operands.length === 0 ? [shell] : backend.trailingWords(operands.length) };
  const request = await requestFor(backend, "salloc", program, asked);
  return attendJob(backend, "salloc", request, { ...asked, pty: isatty(0) && isatty(1) });
}
