import { createRequire } from "node:module";
import { cannotLoadNative, packagePath } from "./install.js";

let addon: unknown;

/** The native addon, loaded on first use. `Exports` describes the part of it that the caller needs. */
export function loadAddon<Exports>(): Exports {
  const path = packagePath("build/Release/fairwarp.node");
  try {
    addon ??= createRequire(import.meta.url)(path);
  } catch (error) {
    throw cannotLoadNative("Fairwarp's native addon", error);
  }
  return addon as Exports;
}
