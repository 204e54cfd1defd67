import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { CLI } from "./lab.js";

const PARTS = ["package.json", "bin", "dist", "build", "build-hooks", "node_modules"];

function othersCanEnter(folder: string): boolean {
  return (statSync(folder).mode & 0o001) !== 0 && (folder === "/" || othersCanEnter(dirname(folder)));
}

/** The command at a path that every user can read: a copy, if the checkout lies in a private folder. */
export function cliForOtherUsers(scratchFolder: string): string {
  const checkout = dirname(dirname(CLI));
  if (othersCanEnter(checkout)) return CLI;
  const copy = join(scratchFolder, "package");
  mkdirSync(copy);
  execFileSync("cp", ["-rH", ...PARTS.map((part) => join(checkout, part)).filter(existsSync), copy]);
  return join(copy, "bin/fairwarp.js");
}
