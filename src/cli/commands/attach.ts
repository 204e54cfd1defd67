import type { Command } from "commander";
import { RefusedError } from "../../model/errors.js";
import { type Job, jobPath } from "../../model/job.js";
import { attend } from "../attend/attend.js";
import { DETACH_KEYS } from "../attend/detach-keys.js";
import { Client } from "../client.js";

export function define(command: Command): void {
  command
    .description(`Join a job's terminal, and see its recent output. ${DETACH_KEYS} detaches again.`)
    .argument("<id>", "a job of yours that has a terminal")
    .option("--json", "print the job as JSON at the end, and send its output to standard error")
    .action(async (reference: string, options: { json?: boolean }) => {
      const client = new Client();
      const job = await client.get<Job>(jobPath(reference));
      if (!job.pty) {
        throw new RefusedError(
          `Job ${job.id} has no terminal, as it was started without --pty. Follow it with \`fairwarp logs -f ${job.id}\`.`,
        );
      }
      if (job.id === process.env.FAIRWARP_JOB_ID) throw new RefusedError(`You are already inside job ${job.id}.`);
      await attend(client, job, { ...options, joinsLate: true });
    });
}
