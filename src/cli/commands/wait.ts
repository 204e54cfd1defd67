import type { Command } from "commander";
import type { Job } from "../../model/job.js";
import { Client } from "../client.js";
import { printResult } from "../output.js";
import { exitAs, waitForEnd } from "../waiting.js";

export function define(command: Command): void {
  command
    .description("Wait for jobs to end, and return the highest of their exit statuses.")
    .argument("<id...>", "jobs or whole arrays")
    .option("--json", "print the ended jobs as JSON")
    .action(async (ids: string[], options: { json?: boolean }) => {
      const client = new Client();
      const jobs: Job[] = [];
      for (const id of ids) jobs.push(...(await waitForEnd(client, id)));
      printResult(options, jobs, () => "");
      exitAs(jobs);
    });
}
