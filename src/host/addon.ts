import { cannotLoadNative, packagePath } from "./install.js";

let addon: { exports: unknown } | undefined;

/** The native addon, loaded on first use. `Exports` describes the part of it that the caller needs. */
export function loadAddon<Exports>(): Exports {
  if (!addon) {
    const loaded = { exports: {} };
    try {
      process.dlopen(loaded, packagePath("build/Release/fairwarp.node"));
    } catch (error) {
      throw cannotLoadNative("Fairwarp's native addon", error);
    }
    addon = loaded;
  }
  return addon.exports as Exports;
}
