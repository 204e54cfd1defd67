import type { Command } from "commander";
import { type Job, jobPath } from "../../model/job.js";
import { Client } from "../client.js";
import { forEachId, printStates } from "../each-job.js";
import { waitForEnd } from "../waiting.js";

export function define(command: Command): void {
  command
    .description("End jobs and all their descendants: TERM, then KILL after the grace. Returns once they have gone.")
    .argument("<id...>", "jobs or whole arrays")
    .option("-f, --force", "KILL at once")
    .option("--json", "print the jobs as JSON")
    .action(async (ids: string[], options: { force?: boolean; json?: boolean }) => {
      const client = new Client();
      const told = await forEachId(ids, (id) =>
        client.call<Job[]>("POST", jobPath(id, "cancel"), { force: options.force }),
      );
      const ended = await forEachId(
        told.filter((job) => job.endedAt === null).map((job) => job.id),
        (id) => waitForEnd(client, id),
      );
      const endedById = new Map(ended.map((job) => [job.id, job]));
      printStates(
        options,
        told.map((job) => endedById.get(job.id) ?? job),
      );
    });
}
