import { createReadStream, existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import type { Readable } from "node:stream";
import { bytesOf } from "../../model/bytes.js";
import { messageOf } from "../../model/errors.js";
import type { Job } from "../../model/job.js";
import type { Backend, JobProgram } from "../backend.js";
import { SlurmError } from "../failure.js";
import { printLines } from "../output.js";
import { loginVariables, readExportFile } from "../submission/inheritance.js";
import { type Asked, overlay } from "../submission/options.js";
import { readCommandLine, readDirectives, readVariables } from "../submission/read.js";
import { readScriptBytes, runnableScript } from "../submission/script.js";
import { printTestOnly, refusalOf, requestFor } from "../submission/submit.js";
import { INPUT_VARIABLE } from "../variables.js";

const NOT_A_SCRIPT = [
  "This does not look like a batch script.  The first",
  "line must start with #! followed by the path to an interpreter.",
  "For instance: #!/bin/sh",
];

/** Slurm also looks for a script in the folder of --chdir, and along PATH. */
function locateScript(name: string, chdir: string | undefined): string {
  const folders = [chdir ?? ".", ...(name.includes("/") ? [] : (process.env.PATH ?? "").split(":"))];
  const candidates = [name, ...folders.map((folder) => resolve(folder, name))];
  return candidates.find((path) => existsSync(bytesOf(path))) ?? name;
}

async function readScript(path: string | undefined): Promise<Buffer> {
  // A client that is written in Node gives us a socket, which cannot be opened by name.
  const source: Readable =
    path === undefined || path === "/dev/stdin" ? process.stdin : createReadStream(bytesOf(path));
  const saved = await readScriptBytes(source).catch((error: unknown) => {
    throw new SlurmError(`sbatch: error: Unable to open file ${path}`, messageOf(error));
  });
  if (saved.length === 0) throw new SlurmError("sbatch: error: Batch script is empty!");
  const script = runnableScript(saved, path ?? "standard input");
  if (script.toString("latin1", 0, 2) === "#!") return script;
  throw new SlurmError(NOT_A_SCRIPT.map((line) => `sbatch: error: ${line}`).join("\n"));
}

function variablesFor({ export: exported = "ALL", exportFile, getsLoginVariables, input }: Asked): Partial<JobProgram> {
  // As in Slurm, a job that is not given all the submitter's variables starts from those of a login.
  const startsFromLogin = getsLoginVariables || !/(^|,)(all|nil)(,|$)/i.test(exported);
  return {
    variables: { ...(exportFile && readExportFile(exportFile)), ...(input && { [INPUT_VARIABLE]: input }) },
    fallbackVariables: startsFromLogin ? loginVariables() : {},
  };
}

export async function main(backend: Backend, words: string[]): Promise<number> {
  const { asked: typed, operands } = readCommandLine("sbatch", words);
  const path = operands[0] && locateScript(operands[0], typed.chdir);
  if (typed.wrap !== undefined && path !== undefined) {
    throw new SlurmError("sbatch: error: Script arguments not permitted with --wrap option");
  }
  const script = typed.wrap === undefined ? await readScript(path) : bytesOf(`#!/bin/sh\n${typed.wrap}\n`);
  const name = typed.wrap === undefined ? basename(path ?? "sbatch") : "wrap";
  const written = typed.wrap === undefined ? readDirectives(script, path ?? "standard input") : {};
  const asked = overlay({ name }, written, readVariables("sbatch", process.env), typed);
  if (asked.exportFile !== undefined) asked.export ??= "NIL";

  const command = path === undefined ? [name] : backend.trailingWords(operands.length);
  const program = { words: command, script, ...variablesFor(asked) };
  const request = await requestFor(backend, "sbatch", program, asked);
  let job: Job;
  try {
    if (asked.testOnly) return await printTestOnly(backend, "sbatch", request).then(() => 0);
    job = (await backend.submit(request))[0]!;
  } catch (error) {
    throw await refusalOf(backend, "sbatch", asked, error);
  }

  const { parsable, clusters, quiet, waitsForEnd } = asked;
  if (parsable) printLines([`${job.number}${clusters ? `;${clusters}` : ""}`]);
  else if (!quiet) printLines([`Submitted batch job ${job.number}${clusters ? ` on cluster ${clusters}` : ""}`]);
  if (!waitsForEnd) return 0;
  const ended = await backend.waitForEnd(job.arrayId ?? job.id);
  return ended.reduce((highest, task) => Math.max(highest, exitStatusOf(task)), 0);
}

/** Any end other than the script's own exit counts as 1. */
function exitStatusOf({ state, cause, exitCode }: Job): number {
  return state === "completed" ? 0 : cause === "exit-status" ? exitCode! : 1;
}
