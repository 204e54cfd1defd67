import type { Command } from "commander";
import { Home } from "../../host/home.js";
import { plural } from "../../model/text.js";
import { backUp } from "../../upkeep/backup.js";
import { printResult } from "../output.js";

export function define(command: Command): void {
  command
    .description(
      "Copy the home's history, queue, accounts, configuration and logs into one file. The daemon may be running.",
    )
    .argument("<file>", "where to write it; an earlier backup there is replaced")
    .option("--no-logs", "leave the jobs' logs out")
    .option("--json", "print what it holds as JSON")
    .action((file: string, options: { logs: boolean; json?: boolean }) => {
      printResult(
        options,
        backUp(Home.find(), file, options.logs),
        ({ jobs, queued, running }) =>
          `Backed up ${plural(jobs, "job")}, with ${queued} queued and ${running} running.`,
      );
    });
}
