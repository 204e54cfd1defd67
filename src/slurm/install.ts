// Puts Slurm's commands in a folder, as one-line scripts that all start the same program.
import { chmodSync, lstatSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { COMMAND_NAMES } from "./site.js";

const MARK = "# Fairwarp's stand-in for a Slurm command, made by `fairwarp slurm install`.";
/** What older kernels read of a #! line. */
const MAX_FIRST_LINE_BYTES = 127;
const MAX_STAND_IN_BYTES = 10_000;

/** It names this very Node, since a job's PATH may have another or none. */
function standInScript(entry: string): string {
  // A shell in between would drop exported functions, such as `module`, from the environment that a job inherits.
  const direct = `#!${process.execPath} ${entry}`;
  if (!/\s/.test(process.execPath) && Buffer.byteLength(direct) <= MAX_FIRST_LINE_BYTES) return `${direct}\n${MARK}\n`;
  const words = [process.execPath, entry].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  return `#!/bin/bash\n${MARK}\nexec ${words.join(" ")} "$0" "$@"\n`;
}

/** Whether there is a file there, and it is not one of ours. */
export function isForeign(path: string): boolean {
  const status = lstatSync(path, { throwIfNoEntry: false });
  if (!status) return false;
  return !status.isFile() || status.size > MAX_STAND_IN_BYTES || !readFileSync(path, "utf8").includes(MARK);
}

/** `entry` is the path of bin/slurm.js. Each file is replaced in one step, because a running job may be starting it. */
export function writeCommands(folder: string, entry: string): string[] {
  mkdirSync(folder, { recursive: true });
  return COMMAND_NAMES.map((name) => {
    const [path, draft] = [join(folder, name), join(folder, `.${name}.${process.pid}`)];
    writeFileSync(draft, standInScript(entry), { flag: "wx" });
    chmodSync(draft, 0o755);
    renameSync(draft, path);
    return path;
  });
}
