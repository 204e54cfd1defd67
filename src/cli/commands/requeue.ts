import type { Command } from "commander";
import { type Job, jobPath } from "../../model/job.js";
import { Client } from "../client.js";
import { forEachId, printStates } from "../each-job.js";

export function define(command: Command): void {
  command
    .description(
      "End jobs' runs and send them back to the queue. Each gets its --signal or TERM, and KILL after the grace.",
    )
    .argument("<id...>", "jobs or whole arrays")
    .option("--hold", "keep them there until they are resumed")
    .option("--json", "print the jobs as JSON")
    .action(async (ids: string[], options: { hold?: boolean; json?: boolean }) => {
      // A job that requeues itself sends TERM our way too.
      process.on("SIGTERM", () => {});
      const client = new Client();
      const body = { hold: options.hold };
      const jobs = await forEachId(ids, (id) => client.call<Job[]>("POST", jobPath(id, "requeue"), body));
      printStates(options, jobs, "is being requeued");
    });
}
