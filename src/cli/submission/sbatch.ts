// `fairwarp submit SCRIPT`. Where sbatch refuses what it cannot honour, this warns and runs the script all the same.
import { InputError, messageOf } from "../../model/errors.js";
import { plural, printable } from "../../model/text.js";
import { tokensOf } from "../../slurm/getopt.js";
import { type Asked, addTo, optionsOf, variablesOf } from "../../slurm/submission/options.js";
import { directivesOf, runnableScript } from "../../slurm/submission/script.js";
import { type NodeSize, settle } from "../../slurm/submission/totals.js";
import { parseArray } from "../../slurm/syntax.js";
import type { JobOptions } from "./job-flags.js";

export interface BatchScript {
  /** The script as it will run. */
  source: Buffer;
  options: Asked;
  /** What its lines hand on to the job. */
  variables: Record<string, string>;
  warnings: string[];
}

const OTHER_LANGUAGE = /\.(py|ipynb|r|jl|m|js|pl|rb|lua)$/i;
const MAX_WARNINGS = 20;

/** A bad value of these is an error, and of any other a warning. They also win an abbreviation that fits several. */
const CORE_OPTIONS = `job-name gres gpus gpus-per-node cpus-per-task mem mem-per-cpu ntasks ntasks-per-node time array
  dependency output error open-mode chdir signal begin reservation exclusive export priority requeue no-requeue`.split(
  /\s+/,
);

/** What sbatch does and `submit` does not, since scripts that have these lines have always run at once. */
const LEFT_TO_SBATCH: Record<string, string> = {
  hold: "the job runs. To hold it, use `submit --hold`",
  "test-only": "the job runs. To submit nothing, use `submit --dry-run`",
  wait: "`submit` does not wait. Use `submit --wait`",
  wrap: "the script runs",
  input: "the script's input is empty",
  "export-file": "--export says which variables the job gets",
  "get-user-env": "--export says which variables the job gets",
  propagate: "the job gets all your limits",
};

/** Reads the #SBATCH lines that stand before a script's first command, as sbatch does. */
export function readBatchScript(saved: Buffer, fileName: string): BatchScript {
  const source = runnableScript(saved, fileName);
  if (OTHER_LANGUAGE.test(fileName) && source.toString("latin1", 0, 2) !== "#!") {
    throw new InputError(
      `${printable(fileName)} has no #! line, so the shell would run it. Add one, or name its interpreter, as in \`-- python3 train.py\`.`,
    );
  }
  const options: Asked = {};
  const warnings: string[] = [];
  for (const { place, words, ignored } of directivesOf(source, fileName)) {
    const warn = (why: string): number => warnings.push(`${place}: ${why}`);
    if (ignored) warn(ignored);
    readDirective(words, options, place, warn);
  }
  const unlisted = warnings.splice(MAX_WARNINGS).length;
  if (unlisted > 0) warnings.push(`${printable(fileName)}: …and ${plural(unlisted, "more warning")}`);
  return { source, options, variables: variablesOf(options), warnings };
}

const TABLE = optionsOf("sbatch");

function readDirective(words: string[], into: Asked, place: string, warn: (why: string) => void): void {
  const shown = (word: string): string => printable(word.slice(0, 80));
  let mayBeValue = false;
  for (const token of tokensOf(words, TABLE, CORE_OPTIONS)) {
    const followsUnknown = mayBeValue;
    mayBeValue = token.kind === "unknown" && !token.hasValue;
    if (token.kind === "unknown" || token.kind === "operand") {
      if (!followsUnknown || token.kind === "unknown") warn(`${shown(token.word)} is not supported, and is ignored`);
      continue;
    }
    const { name, word } = token;
    const { read, refusal } = TABLE[name]!;
    const fail = (why: string): void => {
      if (CORE_OPTIONS.includes(name)) throw new InputError(`${place}: ${shown(word)}${why}`);
      warn(`${shown(word)}${why} It is ignored`);
    };
    if (token.kind === "no-value") {
      fail(" needs a value.");
    } else if (refusal || Object.hasOwn(LEFT_TO_SBATCH, name)) {
      warn(refusal ? `--${name} is ignored. ${refusal}` : `--${name} is ignored, and ${LEFT_TO_SBATCH[name]}`);
    } else {
      // In `-J=name` the sign is a slip, and whatever follows --exclusive still means it.
      const value = name === "exclusive" ? "" : (token.value ?? "").replace(/^-[^-]=/.test(word) ? /^=/ : "", "");
      try {
        if (name === "array") parseArray(value);
        addTo(into, read?.(value) ?? {});
      } catch (error) {
        fail(`: ${messageOf(error)}`);
      }
    }
  }
}

/** A script's settings, with the flags of the command line over its own lines. */
export function settleScript(
  written: Asked,
  flags: JobOptions,
  machines: NodeSize[],
  warn: (message: string) => void,
): JobOptions {
  const { cpusPerTask, ntasks, gpus, nodes } = { ...written, ...flags };
  const asked = { ...written, cpusPerTask, ntasks, gpus, nodes, array: flags.array ?? written.array };
  // The flag --mem replaces every line about memory.
  if (flags.memoryBytes !== undefined)
    Object.assign(asked, { memoryBytes: undefined, memoryPerCpuBytes: null, memoryPerGpuBytes: null });
  const settled = settle(
    asked,
    "submit",
    machines,
    (_, explanation) => warn(`${explanation} The job runs all the same.`),
    flags.nodes !== undefined,
  );
  const { cpusPerTask: counted, maxCpus = settled.maxCpus, ...own } = flags;
  return { ...settled, ...own, maxCpus };
}
