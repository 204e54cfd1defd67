import type { Command } from "commander";
import { FairwarpError, NoDaemonError } from "../model/errors.js";
import { type Job, jobPath } from "../model/job.js";
import { formatLineId, formatLineState, linesOf } from "./arrays.js";
import { Client } from "./client.js";
import { printError, printResult } from "./output.js";

/** Acts on each id in turn. One that is refused is reported, and does not keep the others from their turn. */
export async function forEachId(ids: readonly string[], act: (id: string) => Promise<Job[]>): Promise<Job[]> {
  const jobs: Job[][] = [];
  for (const id of ids) {
    try {
      jobs.push(await act(id));
    } catch (error) {
      if (!(error instanceof FairwarpError) || error instanceof NoDaemonError || ids.length === 1) throw error;
      printError(error.message);
      process.exitCode = error.exitCode;
    }
  }
  return jobs.flat();
}

/** `done` is said in place of the states, by a command whose effect they cannot show yet. */
export function printStates(options: { json?: boolean }, jobs: Job[], done?: string): void {
  printResult(options, jobs, () =>
    linesOf(jobs)
      .map((line) => `${formatLineId(line)} ${done ?? formatLineState(line)}`)
      .join("\n"),
  );
}

export function defineJobAction(command: Command, action: string): void {
  command
    .argument("<id...>", "jobs or whole arrays")
    .option("--json", "print the jobs as JSON")
    .action(async (ids: string[], options: { json?: boolean }) => {
      const client = new Client();
      printStates(options, await forEachId(ids, (id) => client.call<Job[]>("POST", jobPath(id, action))));
    });
}
