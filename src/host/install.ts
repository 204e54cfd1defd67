import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

/** A file or folder of the installed package, by its path from the package's root. */
export function packagePath(relativePath: string): string {
  return fileURLToPath(new URL(`../../${relativePath}`, import.meta.url));
}

export function packageVersion(): string {
  return (JSON.parse(readFileSync(packagePath("package.json"), "utf8")) as { version: string }).version;
}
