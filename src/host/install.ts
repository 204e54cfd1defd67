import { readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, RefusedError } from "../model/errors.js";

/** A file or folder of the installed package, by its path from the package's root. */
export function packagePath(relativePath: string): string {
  return join(import.meta.dirname, "../../", relativePath);
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string }).version;
}

/** Ends a message about a native part that is missing. It builds whatever can be built, SQLite included. */
export const REBUILD: string = `run "npm run install" in ${packagePath("")}`;

export function cannotLoadNative(part: string, error: unknown): RefusedError {
  return new RefusedError(
    `${part} could not be loaded (${messageOf(error).split("\n")[0]}). ` +
      "That happens when npm skips install scripts, and after a change of Node. " +
      `With g++, make and python3 installed, ${REBUILD}`,
  );
}

/** The built-in GPU workload, which is there only where the CUDA hook was built. */
export const GPU_LOAD: string = packagePath("build-hooks/bin/fairwarp-gpu-load");

/** The program behind each of Slurm's commands. */
export const SLURM_ENTRY: string = packagePath("bin/slurm.js");

/** A daemon's garbage is short-lived, and V8 would let its young generation grow to 48 MiB. bin/fairwarp.js has this too. */
export const DAEMON_NODE_FLAG: string = "--max-semi-space-size=2";
