import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inspect } from "node:util";
import { codeOf, FairwarpError, messageOf } from "../model/errors.js";
import { sentence } from "../model/text.js";
import { printError } from "./output.js";

const REMEDIES: Record<string, string> = {
  ENOSPC: "Free some space on that disk.",
  EDQUOT: "Free some space within your quota.",
  EACCES: "Check the owner and mode of that path.",
  EROFS: "Choose a place that can be written.",
  EMFILE: "Raise the limit on open files (ulimit -n).",
  EIO: "The disk or the file server may be failing.",
  SQLITE_FULL: "Free some space on the disk that holds Fairwarp's home.",
  SQLITE_CORRUPT: "Stop the daemon, and put back a copy of fairwarp.db.",
};

/** Says what went wrong in a sentence or two, never with a stack trace, and returns the exit status. */
export function reportFault(error: unknown): number {
  if (error instanceof FairwarpError) {
    printError(error.message);
    return error.exitCode;
  }
  const code = String(codeOf(error));
  const comesFromOutside = /^(E[A-Z0-9]+|SQLITE_\w+)$/.test(code);
  const remedy = comesFromOutside ? REMEDIES[code] : saveTrace(error);
  printError([sentence(messageOf(error)), remedy].filter(Boolean).join(" "));
  return 1;
}

/** The fault may be Fairwarp's own, and a daemon's may never come again, so its trace is kept for a report. */
function saveTrace(error: unknown): string {
  try {
    const path = join(mkdtempSync(join(tmpdir(), "fairwarp-fault-")), "trace.txt");
    writeFileSync(path, `${inspect(error)}\n`);
    return `This was not foreseen. If you report it, attach ${path}`;
  } catch {
    return "This was not foreseen.";
  }
}

/** Ends the process cleanly after a fault that nothing caught, and when its output can no longer be written. */
export function handleStrayFaults(): void {
  process.on("uncaughtException", (error) => process.exit(reportFault(error)));
  onFirstUse("stdout", (error) => printError(`Cannot write the output: ${messageOf(error)}.`));
  onFirstUse("stderr", () => {});
}

/** Node takes several milliseconds to make each of these streams, so they are not made just to be listened to. */
function onFirstUse(name: "stdout" | "stderr", complain: (error: Error) => void): void {
  const original = Object.getOwnPropertyDescriptor(process, name)!;
  const get = (): NodeJS.WriteStream =>
    Object.defineProperty(process, name, original)[name].on("error", (error: Error) => {
      // A closed pipe, as in `fairwarp ps | head`, is the reader's choice and not a failure.
      if (codeOf(error) === "EPIPE") process.exit();
      complain(error);
      process.exit(1);
    });
  Object.defineProperty(process, name, { ...original, get });
}
