// Reads the options of sbatch, srun and salloc as strictly as Slurm does.
import { InputError } from "../../model/errors.js";
import { SlurmError } from "../failure.js";
import { type Arguments, parseArguments } from "../getopt.js";
import { type Asked, addTo, type JobOption, memoryOptionCount, optionsOf, type Submitter } from "./options.js";
import { directivesOf } from "./script.js";

const BAD_OPTION_STATUS = 255;
const COUNTS = ["ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu", "mincpus"];
const SWITCH_ON = /^(yes|-?0*[1-9]\d*)?$/i;
const VARIABLE_PREFIXES: Record<Submitter, string[]> = {
  sbatch: ["SBATCH_"],
  srun: ["SLURM_", "SRUN_"],
  salloc: ["SALLOC_"],
};

function readOption(command: Submitter, name: string, { read, refusal }: JobOption, value: string): Asked {
  if (refusal) throw new SlurmError(`${command}: error: --${name} is not supported`, refusal);
  try {
    return read?.(value) ?? {};
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    if (COUNTS.includes(name)) {
      throw new SlurmError(`${command}: error: Invalid numeric value "${value}" for --${name}.`, error.message);
    }
    const words = name === "nodes" ? `"${value}" is not a valid node count` : `Invalid --${name} specification`;
    throw new SlurmError(`${command}: error: ${words}`, error.message, BAD_OPTION_STATUS);
  }
}

function askedBy(command: Submitter, options: Arguments["options"]): Asked {
  const table = optionsOf(command);
  const asked: Asked = {};
  for (const { name, value } of options) addTo(asked, readOption(command, name, table[name]!, value));
  if (memoryOptionCount(asked) > 1) {
    throw new SlurmError(`${command}: fatal: --mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive.`);
  }
  return asked;
}

export function readCommandLine(command: Submitter, words: readonly string[]): { asked: Asked; operands: string[] } {
  const how = { stopAtOperand: true, usageExitCode: BAD_OPTION_STATUS };
  const { options, operands } = parseArguments(command, words, optionsOf(command), how);
  return { asked: askedBy(command, options), operands };
}

export function readVariables(command: Submitter, environment: NodeJS.ProcessEnv): Asked {
  const prefixes = VARIABLE_PREFIXES[command];
  const options = Object.entries(optionsOf(command)).flatMap(([name, { variable = [], value: takes }]) => {
    const names = typeof variable === "string" ? [prefixes[0] + variable] : variable;
    const own = names.filter((known) => prefixes.some((prefix) => known.startsWith(prefix)));
    const value = own.map((known) => environment[known]).find((text) => text !== undefined);
    const isSet =
      takes === "required" ? value !== "" : takes ? !/^(0|no)$/i.test(value ?? "") : SWITCH_ON.test(value ?? "");
    if (value === undefined || !isSet) return [];
    return [{ name, value: takes === "required" ? value : "" }];
  });
  return askedBy(command, options);
}

export function readDirectives(source: Buffer, fileName: string): Asked {
  const words = [...directivesOf(source, fileName)].flatMap((directive) => directive.words);
  const { asked, operands } = readCommandLine("sbatch", words);
  if (operands.length === 0) return asked;
  const explanation = /^(hetjob|packjob)$/i.test(operands[0]!) ? "There are no heterogeneous jobs." : null;
  throw new SlurmError(
    `sbatch: error: Invalid directive found in batch script: ${operands[0]}`,
    explanation,
    BAD_OPTION_STATUS,
  );
}
