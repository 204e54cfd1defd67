import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import { type Job, jobPath } from "../../model/job.js";
import { Client } from "../client.js";
import { printResult } from "../output.js";
import { addJobFlags } from "../submission/job-flags.js";

export function define(command: Command): void {
  const changes = addJobFlags(command, [
    "name",
    "weight",
    "priority",
    "preempt",
    "max-cpus",
    "target-rate",
    "max-rate",
    "time",
    "mem",
    "gpus",
    "gpu-memory",
    "begin",
  ]);
  command
    .description(
      "Change a job. Its memory, GPUs and start can change only while it is queued. The value `none` takes a limit off.",
    )
    .argument("<id>", "a job or a whole array")
    .option("--json", "print the job, or an array's tasks, as JSON")
    .action(async (id: string, options: { json?: boolean }) => {
      if (Object.keys(changes).length === 0) throw new InputError("Give something to change, such as --weight 2.");
      const jobs = await new Client().call<Job[]>("PATCH", jobPath(id), changes);
      printResult(options, jobs.length === 1 ? jobs[0] : jobs, () => "");
    });
}
