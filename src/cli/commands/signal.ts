import { type Command, Option } from "commander";
import { type Job, jobPath, SIGNAL_SCOPES } from "../../model/job.js";
import { readSignalName } from "../../slurm/signals.js";
import { Client } from "../client.js";
import { forEachId, printStates } from "../each-job.js";
import { flag } from "../flags.js";

export function define(command: Command): void {
  command
    .description(
      "Send jobs a signal. By default it goes to the tasks of their steps, or else to the processes that catch it, " +
        "or else to the first process.",
    )
    .argument("<name>", "such as USR1, SIGHUP or 10", flag(readSignalName))
    .argument("<id...>", "jobs or whole arrays")
    .addOption(new Option("--scope <scope>", "which processes get it").choices(SIGNAL_SCOPES).default("program"))
    .option("--json", "print the jobs as JSON")
    .action(async (signal: string, ids: string[], options: { scope: string; json?: boolean }) => {
      const client = new Client();
      const body = { signal, scope: options.scope };
      const jobs = await forEachId(ids, (id) => client.call<Job[]>("POST", jobPath(id, "signal"), body));
      printStates(options, jobs, `was sent ${signal}`);
    });
}
