import { InputError, messageOf } from "../../model/errors.js";
import { sumOf } from "../../model/statistics.js";
import { plural, printable } from "../../model/text.js";
import { integerFlag } from "../flags.js";
import { JOB_FLAGS, type JobFlag, type JobOptions } from "./job-flags.js";

export interface BatchScript {
  /** The script as it will run. */
  source: Buffer;
  options: JobOptions;
  warnings: string[];
}

type Directives = JobOptions & { memoryPerCpuBytes?: number | null; tasks?: number };
type Directive = Omit<JobFlag, "read"> & { read(text: string): Directives };

const OTHER_LANGUAGE = /\.(py|ipynb|r|jl|m|js|pl|rb|lua)$/i;
const GPU_RESOURCE = /^(gres[:/])?gpu/i;
const TASKS: Directive = { value: "n", read: (text) => ({ tasks: integerFlag(1, 1e5)(text) }) };

const MAX_DIRECTIVE_LENGTH = 100_000;
const MAX_WARNINGS = 20;

const SAME_AS_OUR_FLAGS = [
  "job-name",
  "gres",
  "gpus",
  "cpus-per-task",
  "mem",
  "time",
  "array",
  "dependency",
  "output",
  "error",
  "open-mode",
  "chdir",
  "signal",
  "begin",
  "reservation",
  "exclusive",
  "export",
  "priority",
  "requeue",
] as const;

const DIRECTIVES: ReadonlyMap<string, Directive> = new Map([
  ...SAME_AS_OUR_FLAGS.map((name): [string, JobFlag] => [name, JOB_FLAGS[name]]),
  ["job-name", JOB_FLAGS.name],
  ["gpus-per-node", { ...JOB_FLAGS.gpus, short: undefined }],
  [
    "mem-per-cpu",
    { value: "size", read: (text): Directives => ({ memoryPerCpuBytes: JOB_FLAGS.mem.read(text).memoryBytes }) },
  ],
  ["ntasks", { ...TASKS, short: "n" }],
  ["ntasks-per-node", TASKS],
  ["no-requeue", { read: (): Directives => ({ preempt: "suspend" }) }],
]);

/** Reads the #SBATCH lines that stand before a script's first command, as sbatch does. */
export function readBatchScript(saved: Buffer, fileName: string): BatchScript {
  const source = withUnixLineEnds(saved);
  if (OTHER_LANGUAGE.test(fileName) && source.toString("latin1", 0, 2) !== "#!") {
    throw new InputError(
      `${printable(fileName)} has no #! line, so the shell would run it. Add one, or name its interpreter, as in \`-- python3 train.py\`.`,
    );
  }
  const directives: Directives = {};
  const warnings: string[] = [];
  let pastHeader = false;

  for (const [index, line] of source.toString().split("\n").entries()) {
    if (!/^\s*#sbatch(\s|$)/i.test(line)) {
      pastHeader ||= !/^\s*(#|$)/.test(line);
      continue;
    }
    const place = `${printable(fileName)}, line ${index + 1}`;
    const ignore = (why: string): number => warnings.push(`${place}: ${why}`);
    if (!line.startsWith("#SBATCH")) {
      if (/sbatch\s+-/i.test(line))
        ignore("ignored, as sbatch would: write #SBATCH in capitals, at the start of the line");
    } else if (pastHeader) {
      ignore("#SBATCH after the first command is ignored");
    } else if (line.length > MAX_DIRECTIVE_LENGTH) {
      throw new InputError(`${place}: an #SBATCH line can have at most ${plural(MAX_DIRECTIVE_LENGTH, "character")}.`);
    } else {
      readDirective(splitWords(line.slice("#SBATCH".length), place), directives, place, ignore);
    }
  }

  const unlisted = warnings.splice(MAX_WARNINGS).length;
  if (unlisted > 0) warnings.push(`${printable(fileName)}: …and ${plural(unlisted, "more warning")}`);
  const { memoryPerCpuBytes, tasks = 1, ...options } = directives;
  if (memoryPerCpuBytes) options.memoryBytes ??= memoryPerCpuBytes * tasks * (options.maxCpus ?? 1);
  return { source, options, warnings };
}

/** A script saved on Windows would fail on its first line. Any other is left byte for byte. */
function withUnixLineEnds(saved: Buffer): Buffer {
  const bytes = saved.toString("latin1").replace(/^\xef\xbb\xbf/, "");
  return Buffer.from(/^[^\n]*\r/.test(bytes) ? bytes.replace(/\r\n?/g, "\n") : bytes, "latin1");
}

/** Words as sbatch splits them: quotes group, a backslash escapes, and an unquoted # starts a comment. */
function splitWords(text: string, place: string): string[] {
  const word = /\s*((?:"[^"]*"|'[^']*'|\\.|[^\s"'\\#])+)/gy;
  const matches = [...text.matchAll(word)];
  const rest = text.slice(sumOf(matches, ([whole]) => whole.length));
  if (/^\s*["']/.test(rest)) throw new InputError(`${place}: a quote is not closed.`);
  return matches.map((match) => match[1]!.replace(/"([^"]*)"|'([^']*)'|\\(.)/g, "$1$2$3"));
}

/** sbatch takes any unambiguous start of a name, and `--depend` and `--out` are often written so. */
function fullName(typed: string): string {
  const names = [...DIRECTIVES.keys()].filter((name) => name.startsWith(typed));
  return names.length === 1 ? names[0]! : typed;
}

function readDirective(written: string[], into: Directives, place: string, ignore: (why: string) => void): void {
  const words = written.toReversed();
  const shown = (word: string): string => printable(word.slice(0, 80));
  for (let word = words.pop(); word !== undefined; word = words.pop()) {
    const [, typed, longValue, short, shortValue] = /^--([^=]+)(?:=(.*))?$|^-([^-])=?(.+)?$/.exec(word) ?? [];
    const long = typed && fullName(typed);
    const directive = long
      ? DIRECTIVES.get(long)
      : [...DIRECTIVES.values()].find((known) => short && known.short === short);
    const attached = longValue ?? shortValue;
    if (!directive) {
      if (attached === undefined && words.at(-1)?.startsWith("-") === false) words.pop();
      ignore(`${shown(long ? `--${long}` : short ? `-${short}` : word)} is not supported, and is ignored`);
      continue;
    }
    let value = directive.value ? (attached ?? words.pop()) : "";
    if (value === undefined) throw new InputError(`${place}: ${shown(word)} needs a value.`);
    if (long === "gres") {
      const resources = value.split(",");
      const gpus = resources.filter((resource) => GPU_RESOURCE.test(resource));
      if (gpus.length < resources.length) ignore("what --gres names other than GPUs is ignored");
      if (gpus.length === 0) continue;
      value = gpus.join();
    }
    try {
      const read = directive.read(value);
      if (read.gpus !== undefined && /[a-z]/i.test(value.replace(GPU_RESOURCE, "")))
        ignore("the GPU's type is ignored");
      if ((read.tasks ?? 1) > 1) ignore("the script runs once, and its tasks count only towards --mem-per-cpu");
      Object.assign(into, read);
    } catch (error) {
      throw new InputError(`${place}: ${shown(word)}: ${messageOf(error)}`);
    }
  }
}
