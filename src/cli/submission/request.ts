import { existsSync, readFileSync, realpathSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { basename } from "node:path";
import { bytesOf, textOf } from "../../model/bytes.js";
import { InputError } from "../../model/errors.js";
import type { JobRequest } from "../../model/job.js";
import { quoted } from "../../model/text.js";
import type { JobProgram } from "../../slurm/backend.js";
import { splitExports } from "../../slurm/syntax.js";
import { printWarning } from "../output.js";
import type { JobOptions } from "./job-flags.js";
import { absolutePath, submittersEnvironment, submittersInheritance } from "./submitter.js";

// What a job is given travels as byte strings, with one byte a character, since it need not be UTF-8.

/** What a job with `--export NONE` still needs to find its programs and files. */
const ESSENTIAL_VARIABLES = ["HOME", "LOGNAME", "PATH", "SHELL", "USER"];

export function asBytes(text: string): string {
  return bytesOf(text).toString("latin1");
}

function asText(bytes: string): string {
  return Buffer.from(bytes, "latin1").toString();
}

function packed(items: string[]): string {
  return Buffer.from(items.map((item) => `${item}\0`).join(""), "latin1").toString("base64");
}

/** The last words of our own command line, byte for byte. */
export function trailingWords(count: number): string[] {
  return count === 0 ? [] : process.argv.slice(-count).map(asBytes);
}

/** As `trailingWords`, with a warning for the habit of quoting a whole shell line. */
export function commandWords(words: readonly string[]): string[] {
  const [program = ""] = words;
  if (words.length === 1 && /\s/.test(program) && !existsSync(bytesOf(program))) {
    printWarning(`${quoted(program)} is taken as one program's name. For a shell line, put \`-- sh -c\` before it.`);
  }
  return trailingWords(words.length);
}

function nameOf(entry: string): string {
  return entry.split("=", 1)[0]!;
}

function entriesOf(variables: Record<string, string>): string[] {
  return Object.entries(variables).map(([name, value]) => asBytes(`${name}=${value}`));
}

function environmentFor(
  exported: string,
  added: Record<string, string>,
  program: JobProgram,
  isSlurms: boolean,
): string[] {
  const items = splitExports(exported).map(asBytes);
  const keepsAll = items.some((item) => item.toUpperCase() === "ALL");
  const assignments = [...items.filter((item) => item.includes("=")), ...entriesOf(added)];
  const replaced = new Set(assignments.map(nameOf));
  const kept = submittersEnvironment().filter((entry) => {
    const name = nameOf(entry);
    const isAlwaysKept = ESSENTIAL_VARIABLES.includes(name) || (isSlurms && name.startsWith("SLURM_"));
    return !replaced.has(name) && (keepsAll || items.includes(name) || isAlwaysKept);
  });
  const given = new Set([...replaced, ...kept.map(nameOf)]);
  const fallbacks = entriesOf(program.fallbackVariables ?? {}).filter((entry) => !given.has(nameOf(entry)));
  return [...kept, ...assignments, ...fallbacks];
}

function folderBytes(path: string): string {
  try {
    if (statSync(bytesOf(path)).isDirectory()) return realpathSync.native(bytesOf(path), "latin1");
  } catch {
    // Reported below, together with a path that is not a folder.
  }
  throw new InputError(
    `Cannot run in ${path === "." ? "the current folder" : quoted(path)}: it is not a folder that exists.`,
  );
}

/** A request that carries the submitter's own folder, umask, limits, nice value and environment. */
export function buildRequest(
  program: JobProgram,
  { chdir, export: exported = "ALL", cpusPerTask, ...options }: JobOptions,
): JobRequest {
  const cwd = folderBytes(chdir ?? ".");
  const variables = {
    ...(chdir === undefined ? {} : { PWD: absolutePath(chdir) }),
    ...(program.script || options.slurm ? { SLURM_SUBMIT_DIR: absolutePath("."), SLURM_SUBMIT_HOST: hostname() } : {}),
    ...program.variables,
  };
  const command = program.words.map(asText);
  const slurmOutput = options.array ? "slurm-%A_%a.out" : "slurm-%j.out";
  return {
    name: basename(command[0] ?? "").slice(0, 200) || "job",
    ...(program.script ? { script: program.script.toString("base64"), output: slurmOutput } : {}),
    ...options,
    ...(cpusPerTask && options.maxCpus === undefined
      ? { maxCpus: cpusPerTask * Math.ceil((options.ntasks ?? 1) / (options.nodes ?? 1)) }
      : {}),
    command,
    cwd: textOf(Buffer.from(cwd, "latin1")),
    ...submittersInheritance(),
    umask: Number.parseInt(/^Umask:\s*(\d+)/m.exec(readFileSync("/proc/self/status", "latin1"))![1]!, 8),
    bytes: {
      command: packed(program.words),
      cwd: packed([cwd]),
      environment: packed(environmentFor(exported, variables, program, Boolean(options.slurm))),
    },
  };
}

/** The same request for another command, given as byte strings. */
export function withWords(request: JobRequest, words: string[]): JobRequest {
  return { ...request, command: words.map(asText), bytes: { ...request.bytes, command: packed(words) } };
}
