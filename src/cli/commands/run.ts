import { readFileSync } from "node:fs";
import { finished } from "node:stream/promises";
import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import { type Job, jobPath } from "../../model/job.js";
import { Client } from "../client.js";
import { printError, printResult } from "../output.js";
import { addJobFlags, JOB_FLAG_NAMES } from "../submission/job-flags.js";
import { buildRequest, commandWords } from "../submission/request.js";
import { printDryRun, submitJobs } from "../submission/send.js";
import { exitAs, explainWaits, failIfCutShort, waitForEnd } from "../waiting.js";

const FORWARDED_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR2"] as const;

export function define(command: Command): void {
  const flags = addJobFlags(
    command,
    JOB_FLAG_NAMES.filter((name) => name !== "array"),
  );
  command
    .usage("[options] -- CMD [ARG…]")
    .argument("[words...]")
    .option("--dry-run", "say what would happen, and run nothing")
    .option("--json", "print the ended job as JSON, and send its output to standard error")
    .passThroughOptions()
    .action(async (words: string[], options: { json?: boolean; dryRun?: boolean }) => {
      if (words.length === 0) throw new InputError("Give a command to run, as in `fairwarp run -- make -j8`.");
      const client = new Client();
      const request = buildRequest({ words: commandWords(words) }, flags);
      if (options.dryRun) return printDryRun(client, [request], options);

      const [{ id }] = (await submitJobs(client, [{ ...request, attached: true }])) as [Job];
      failIfCutShort();
      const jobs = await attend(client, id, options.json ? process.stderr : process.stdout);
      if (options.json) printResult(options, jobs[0], String);
      exitAs(jobs);
    });
}

/** Stands in for the job's terminal until the job has ended. */
async function attend(client: Client, id: string, output: NodeJS.WriteStream): Promise<Job[]> {
  // These calls are best effort: if the daemon has gone, waiting reports it.
  const ignore = (): void => {};
  let signalled: NodeJS.Signals | null = null;
  for (const signal of FORWARDED_SIGNALS) {
    process.on(signal, () => {
      signalled = signal;
      client.call("POST", jobPath(id, "signal"), { signal: signal.slice(3) }).catch(ignore);
    });
  }
  const stopExplaining = explainWaits(client, id);
  const input = new AbortController();
  if (mayReadInput()) {
    client
      .open("PUT", jobPath(id, "streams/stdin"), (outgoing) => {
        process.stdin.pipe(outgoing);
        input.signal.addEventListener("abort", () => outgoing.destroy());
      })
      .catch(ignore);
  } else {
    client.call("PUT", jobPath(id, "streams/stdin")).catch(ignore);
  }

  try {
    const copies = Promise.allSettled([copy(client, id, "stdout", output), copy(client, id, "stderr", process.stderr)]);
    const jobs = await waitForEnd(client, id);
    if ((await copies).some(({ status }) => status === "rejected") && !signalled) {
      printError(`the connection broke, so output may be missing. See \`fairwarp logs ${id}\`.`);
    }
    return jobs;
  } finally {
    stopExplaining();
    input.abort();
    process.stdin.destroy();
  }
}

async function copy(client: Client, id: string, stream: string, destination: NodeJS.WriteStream): Promise<void> {
  const response = await client.open("GET", jobPath(id, `streams/${stream}`));
  response.pipe(destination, { end: false });
  await finished(response);
}

/** Reading a terminal from the background would stop us. */
function mayReadInput(): boolean {
  if (!process.stdin.isTTY) return true;
  const fields = readFileSync("/proc/self/stat", "latin1").split(") ").at(-1)!.split(" ");
  const [processGroup, foregroundGroup] = [fields[2], fields[5]];
  return processGroup === foregroundGroup;
}
