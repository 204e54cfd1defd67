import { open } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { bytesOf } from "../../model/bytes.js";
import { codeOf, InputError, messageOf, RefusedError } from "../../model/errors.js";
import { isActive, type Job, jobPath } from "../../model/job.js";
import { printable, quoted } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { Client, withQuery } from "../client.js";
import { sizeFlag } from "../flags.js";
import { withLocalTimes } from "../format.js";
import { printResult, printWarning } from "../output.js";

const FOLLOW_POLL_MS = 250;
/** Colours and line control stay. Anything else that could steer a terminal is spelt out. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are what it looks for
const HARMLESS_CONTROL = /(\x1b\[[\d;]*[mK]|[\n\r\t])/;

interface Options {
  follow?: boolean;
  tail?: number;
  delete?: boolean;
  all?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument("[id]", "a job")
    .option("-f, --follow", "keep printing until the job ends")
    .option("--tail <size>", "only the last so many bytes", sizeFlag(1))
    .option("--delete", "delete the log of the job or the array, to free its space")
    .option("--all", "with --delete and no id: the logs of all your jobs")
    .option("--json", "print the id and the output as JSON")
    .action(async (reference: string | undefined, options: Options) => {
      const client = new Client();
      if ((reference === undefined) !== Boolean(options.delete && options.all))
        throw new InputError("Give a job's id, or --delete --all.");
      if (options.delete || reference === undefined) return deleteLogs(client, reference, options);
      const job = await client.get<Job>(jobPath(reference));
      if (job.kind === "adopted" || job.kind === "login")
        throw new RefusedError(`Fairwarp did not start job ${job.id}, so its output cannot be known.`);
      if (job.error) printWarning(`its standard error is in ${printable(job.error)}`);
      const chunks = job.output ? readOutputFile(client, job, options) : await readDaemonLog(client, job, options);
      const decoder = new TextDecoder();
      let output = "";
      let isEmpty = true;
      for await (const chunk of chunks) {
        isEmpty = false;
        if (options.json) output += decoder.decode(chunk, { stream: true });
        else await write(process.stdout.isTTY ? forTerminal(decoder.decode(chunk, { stream: true })) : chunk);
      }
      if (isEmpty) await explainSilence(client, job.id);
      printResult(options, { id: job.id, output }, () => "");
    });
}

async function deleteLogs(client: Client, reference: string | undefined, options: Options): Promise<void> {
  const freed = await client.call<{ freedBytes: number }>(
    "DELETE",
    reference === undefined ? "/logs" : jobPath(reference, "log"),
  );
  printResult(options, freed, ({ freedBytes }) => `Freed ${formatSize(freedBytes)}.`);
}

/** An empty log is where people first look for a job that could not start, or has yet to. */
async function explainSilence(client: Client, id: string): Promise<void> {
  const { state, reason } = await client.get<Job>(jobPath(id));
  if (reason) printWarning(`job ${id} (${state}) has no output. ${printable(withLocalTimes(reason))}`);
}

function write(chunk: Buffer | string): Promise<unknown> {
  return new Promise((resolve) => process.stdout.write(chunk, resolve));
}

function forTerminal(text: string): string {
  return text
    .split(HARMLESS_CONTROL)
    .map((part, at) => (at % 2 === 1 ? part : printable(part)))
    .join("");
}

async function readDaemonLog(client: Client, { id }: Job, { follow, tail }: Options): Promise<AsyncIterable<Buffer>> {
  const response = await client.open("GET", withQuery(jobPath(id, "log"), { follow, offset: tail && -tail }));
  return (async function* (): AsyncGenerator<Buffer> {
    try {
      yield* response;
    } catch (error) {
      throw client.connectionError(error);
    }
  })();
}

/** Read here, with the caller's own rights: a root daemon must not open a path that a user has named. */
async function* readOutputFile(client: Client, { id, output }: Job, { follow, tail }: Options): AsyncGenerator<Buffer> {
  for (let start: number | undefined; ; await sleep(FOLLOW_POLL_MS)) {
    const job = await client.get<Job>(jobPath(id));
    const active = isActive(job);
    const file = await open(bytesOf(output!)).catch((error: unknown) => {
      if (codeOf(error) === "ENOENT" && (active || job.pid === null)) return null;
      throw new RefusedError(`Cannot read the job's output file ${quoted(output!)}: ${messageOf(error)}`);
    });
    if (file) {
      const { size } = await file.stat();
      start ??= tail ? Math.max(0, size - tail) : 0;
      // A later run may have emptied it.
      if (size < start) start = 0;
      for await (const chunk of file.createReadStream({ start }) as AsyncIterable<Buffer>) {
        start += chunk.length;
        yield chunk;
      }
    }
    if (!follow || !active) return;
  }
}
