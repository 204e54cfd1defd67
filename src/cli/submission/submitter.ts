// What this process had from whoever started it, before Node changed it.
import { readFileSync, realpathSync } from "node:fs";
import { isAbsolute, resolve } from "node:path";
import { inheritanceOf } from "../../host/inheritance.js";
import { textOf } from "../../model/bytes.js";
import type { FullInheritance } from "../../model/resource-limits.js";

/** bin/fairwarp.js numbers these from 0: its PID, its soft limit on open files, and its environment in base64. */
export const LAUNCHER_PREFIX = "FAIRWARP_LAUNCHER_";

function launcherWords(): string[] {
  const words: string[] = [];
  while (process.env[LAUNCHER_PREFIX + words.length]) words.push(process.env[LAUNCHER_PREFIX + words.length]!);
  return words[0] === String(process.pid) ? words.slice(1) : [];
}

/** NAME=VALUE entries, as byte strings: one byte a character. */
export function submittersEnvironment(): string[] {
  const saved = launcherWords().slice(1).join("");
  const bytes = saved ? Buffer.from(saved, "base64") : readFileSync("/proc/self/environ");
  const entries = bytes.toString("latin1").split("\0").slice(0, -1);
  return entries.filter((entry) => !entry.startsWith(LAUNCHER_PREFIX));
}

/** As `resolve`, which would lose the stray bytes of the current folder. */
export function absolutePath(path: string): string {
  return isAbsolute(path) ? resolve(path) : resolve(textOf(realpathSync.native(".", "buffer")), path);
}

let inheritance: FullInheritance | undefined;

/** Read once, since starting a daemon changes ours. */
export function submittersInheritance(): FullInheritance {
  if (inheritance) return inheritance;
  inheritance = inheritanceOf("self")!;
  const { nofile } = inheritance.limits;
  // Node raises the soft limit on open files before any code of ours runs. The launcher notes it. If Node was started
  // directly, our parent's is the best guess.
  const noted = Number(launcherWords()[0]);
  const parents = Number.isNaN(noted) ? inheritanceOf(process.ppid)?.limits.nofile : undefined;
  if (!Number.isNaN(noted)) nofile.soft = noted;
  else if (parents?.hard === nofile.hard) nofile.soft = parents.soft;
  return inheritance;
}
