import { createRequire } from "node:module";
import { messageOf, RefusedError } from "../model/errors.js";
import { packagePath } from "./install.js";

let addon: unknown;

/** The native addon, loaded on first use. `Exports` describes the part of it that the caller needs. */
export function loadAddon<Exports>(): Exports {
  const path = packagePath("build/Release/fairwarp.node");
  try {
    addon ??= createRequire(import.meta.url)(path);
  } catch (error) {
    throw new RefusedError(
      `Fairwarp's native addon could not be loaded (${messageOf(error).split("\n")[0]}). ` +
        "It is missing after an install with --ignore-scripts or with no C++ compiler. " +
        `Install g++, make and python3, then run "npm run install" in ${packagePath("")}`,
    );
  }
  return addon as Exports;
}
