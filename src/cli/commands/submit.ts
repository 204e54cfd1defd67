import { readFileSync, statSync } from "node:fs";
import { type Command, Option } from "commander";
import { bytesOf } from "../../model/bytes.js";
import { InputError, messageOf } from "../../model/errors.js";
import type { JobRequest } from "../../model/job.js";
import type { NodeStatus } from "../../model/lab.js";
import { plural, quoted } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { isText, MAX_SCRIPT_BYTES, readScriptBytes } from "../../slurm/submission/script.js";
import { Client } from "../client.js";
import { printAtOnce, printResult, printWarning } from "../output.js";
import { addJobFlags, JOB_FLAG_NAMES, type JobOptions } from "../submission/job-flags.js";
import { asBytes, buildRequest, commandWords, trailingWords } from "../submission/request.js";
import { printDryRun, submitJobs, withDaemon } from "../submission/send.js";
import { exitAs, failIfCutShort, waitForEnd } from "../waiting.js";

const NOTHING_TO_RUN = "Give one thing to run: `-- CMD ARG…`, a batch script, a YAML mix, --each FILE or --wrap LINE.";

interface Options {
  json?: boolean;
  dryRun?: boolean;
  wait?: boolean;
  wrap?: string;
  each?: string;
}

export function define(command: Command): void {
  const flags = addJobFlags(command, JOB_FLAG_NAMES);
  command
    .usage("[options] -- CMD [ARG…] | SCRIPT [ARG…] | - | MIX.yaml | --each FILE")
    .argument("[words...]")
    .option("--wrap <line>", "run this shell line as a batch script")
    .option("--each <file>", "queue one job for each shell line of this file, or of standard input for -")
    .option("-W, --wait", "wait for the job, and return its exit status")
    .option("--dry-run", "say what would happen, and submit nothing")
    .option("--json", "print the job, or for an array, a mix or --each the jobs, as JSON")
    .addOption(new Option("--parsable").hideHelp())
    .passThroughOptions()
    .action(async (words: string[], options: Options) => {
      const client = new Client();
      const { requests, single } = await readRequests(client, words, flags, options);
      if (options.dryRun) return printDryRun(client, requests, options);

      let jobs = await submitJobs(client, requests);
      if (!options.json) printAtOnce(jobs.map(({ id }) => `${id}\n`).join(""));
      const [withoutGpu, ...others] = jobs.filter(({ cause }) => cause === "no-gpu");
      const rest = others.length > 0 ? ` and ${plural(others.length, "other")}` : "";
      if (withoutGpu) printWarning(`Job ${withoutGpu.id}${rest}: ${withoutGpu.reason}`);
      if (options.wait) {
        failIfCutShort();
        jobs = await waitForEnd(client, ...new Set(jobs.map(({ id, arrayId }) => arrayId ?? id)));
        exitAs(jobs);
      }
      if (options.json) printResult(options, single ? jobs[0] : jobs, String);
    });
}

async function readRequests(
  client: Client,
  words: string[],
  flags: JobOptions,
  { wrap, each }: Options,
): Promise<{ requests: JobRequest[]; single: boolean }> {
  // As with sbatch, a script that is piped in needs no name.
  const first = words[0] ?? (wrap === undefined && each === undefined && !process.stdin.isTTY ? "-" : undefined);
  if ([first, wrap, each].filter((given) => given !== undefined).length !== 1) {
    throw new InputError(NOTHING_TO_RUN);
  }
  if (each !== undefined) {
    const { readEach } = await import("../submission/each.js");
    return { requests: readEach(each, flags), single: false };
  }
  const one = (request: JobRequest): { requests: JobRequest[]; single: boolean } => ({
    requests: [request],
    single: !request.array,
  });
  if (first === undefined) {
    return one(buildRequest({ words: [asBytes("wrap")], script: bytesOf(`#!/bin/sh\n${wrap}\n`) }, flags));
  }

  const afterDashes = words.length > 0 && process.argv.at(-words.length - 1) === "--";
  if (!afterDashes && /\.(ya?ml|json)$/i.test(first)) {
    if (words.length > 1) throw new InputError(`A mix takes no arguments. Put flags before ${quoted(first)}.`);
    const { readMix } = await import("../submission/mix.js");
    return { requests: readMix(first, flags), single: false };
  }
  const isPiped = !afterDashes && (first === "-" || first === "/dev/stdin");
  const saved = isPiped ? await readScriptBytes(process.stdin) : afterDashes ? null : readScript(first);
  if (!saved) return one(buildRequest({ words: commandWords(words) }, flags));
  if (saved.length === 0)
    throw new InputError(words.length === 0 ? NOTHING_TO_RUN : "The script on standard input is empty.");

  const { readBatchScript, settleScript } = await import("../submission/sbatch.js");
  const { source, options, variables, warnings } = readBatchScript(saved, isPiped ? "standard input" : first);
  warnings.forEach(printWarning);
  const machines = await withDaemon(client, async () => client.callAndBlock<NodeStatus[]>("GET", "/nodes"));
  const given = trailingWords(words.length);
  const program = { words: isPiped ? ["sbatch", ...given.slice(1)] : given, script: source, variables };
  return one(buildRequest(program, settleScript(options, flags, machines, printWarning)));
}

/** Null for a program's name, so that the dashes can be left out of `submit sleep 5`. */
function readScript(path: string): Buffer | null {
  const looksLikeFile = /\/|\.(sh|bash|sbatch|slurm)$/i.test(path);
  const status = statSync(bytesOf(path), { throwIfNoEntry: false });
  if (!status?.isFile() && !looksLikeFile) return null;
  if (status && status.size > MAX_SCRIPT_BYTES) {
    throw new InputError(
      `${quoted(path)} is over ${formatSize(MAX_SCRIPT_BYTES)}, the limit for a script. To run a program, put -- before it.`,
    );
  }
  let saved: Buffer;
  try {
    saved = readFileSync(bytesOf(path));
  } catch (error) {
    throw new InputError(`Cannot read the script ${quoted(path)}: ${messageOf(error)}.`);
  }
  if (saved.length === 0) throw new InputError(`The script ${quoted(path)} is empty.`);
  if (!isText(saved)) {
    throw new InputError(`${quoted(path)} is not a script in plain text. To run a program, put -- before it.`);
  }
  return saved;
}
