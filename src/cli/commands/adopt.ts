import type { Command } from "commander";
import { RefusedError } from "../../model/errors.js";
import type { Job } from "../../model/job.js";
import { printable } from "../../model/text.js";
import { formatDuration } from "../../model/units.js";
import { Client } from "../client.js";
import { integerFlag } from "../flags.js";
import { printResult, printWarning } from "../output.js";
import { addJobFlags } from "../submission/job-flags.js";
import { withDaemon } from "../submission/send.js";

export function define(command: Command): void {
  const settings = addJobFlags(command, [
    "name",
    "weight",
    "max-cpus",
    "time",
    "grace",
    "signal",
    "priority",
    "project",
  ]);
  command
    .description(
      "Make a job of a running process of yours and its descendants, and print its id. " +
        "Its exit status and output cannot be known.",
    )
    .argument("<pid>", "the process", integerFlag(1))
    .option("--json", "print the job as JSON")
    .action(async (pid: number, options: { json?: boolean }) => {
      const client = new Client();
      const job = await withDaemon(client, () => client.call<Job>("POST", "/jobs/adopt", { pid, ...settings }));
      if (job.state === "failed") throw new RefusedError(printable(job.reason!));
      if (job.state === "queued") printWarning(`it has not been adopted yet. ${printable(job.reason ?? "")}`);
      printResult(options, job, ({ id }) => id);
      if (options.json) return;
      printWarning("Fairwarp did not start it, so its exit status and output cannot be known.");
      if (job.timeLimitSeconds !== null && !settings.timeLimitSeconds)
        printWarning(`the site's rules end it after ${formatDuration(job.timeLimitSeconds)}.`);
    });
}
