// What a batch job gets from its submitter, where --export-file, --get-user-env or --propagate change that.
import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { textOf } from "../../model/bytes.js";
import { messageOf } from "../../model/errors.js";
import type { Inheritance, ResourceLimitName } from "../../model/resource-limits.js";
import { MIB } from "../../model/units.js";
import { SlurmError } from "../failure.js";
import { printDiagnostic } from "../output.js";

const LOGIN_TIMEOUT_MS = 8000;
/** A limit that is not passed on is as high as it may be, apart from these, where that would do harm. */
const USUAL_SOFT_LIMITS: Partial<Record<ResourceLimitName, number>> = { stack: 8 * MIB, core: 0, nofile: 1024 };
const SHELLS_OWN = /^(_|PWD|OLDPWD|SHLVL)=/;

function variablesIn(entries: readonly string[]): Record<string, string> {
  return Object.fromEntries(entries.filter((entry) => entry.includes("=")).map((entry) => entry.split(/=(.*)/s)));
}

/** `source` is a path or a descriptor's number. It holds NAME=VALUE entries, with a NUL after each. */
export function readExportFile(source: string): Record<string, string> {
  try {
    return variablesIn(textOf(readFileSync(/^\d+$/.test(source) ? Number(source) : source)).split("\0"));
  } catch (error) {
    throw new SlurmError(`sbatch: error: Could not open user environment file at ${source}`, messageOf(error));
  }
}

/** What the user's profile sets in a fresh login, such as the function `module`. */
export function loginVariables(): Record<string, string> {
  const { username, homedir, shell } = userInfo();
  const program = process.env.SHELL || shell || "/bin/sh";
  const env = { HOME: process.env.HOME ?? homedir, USER: username, LOGNAME: username, PATH: "/usr/bin:/bin" };
  // A profile may print a greeting, so the variables follow a NUL. The dash makes any shell a login shell.
  const { stdout, status } = spawnSync(program, ["-c", "/usr/bin/printf '\\0'; /usr/bin/env -0"], {
    argv0: `-${program.split("/").at(-1)}`,
    env,
    stdio: ["ignore", "pipe", "ignore"],
    timeout: LOGIN_TIMEOUT_MS,
    killSignal: "SIGKILL",
  });
  if (status !== 0) {
    printDiagnostic(`sbatch: warning: ${program} gave no login environment, so the job has only what is exported`);
    return {};
  }
  const entries = textOf(stdout).split("\0").slice(1);
  return variablesIn(entries.filter((entry) => !SHELLS_OWN.test(entry)));
}

export function propagatedLimits(limits: Inheritance["limits"], names: readonly string[]): Inheritance["limits"] {
  const entries = Object.entries(limits ?? {}).map(([name, limit]) => {
    const usual = USUAL_SOFT_LIMITS[name as ResourceLimitName];
    const soft = usual === undefined ? limit.hard : Math.min(usual, limit.hard ?? usual);
    return [name, names.includes("all") || names.includes(name) ? limit : { ...limit, soft }];
  });
  return Object.fromEntries(entries);
}
