import { userInfo } from "node:os";
import type { Command } from "commander";
import { InputError } from "../../model/errors.js";
import { idsCovering, isActive, type Job, jobPath } from "../../model/job.js";
import { Client } from "../client.js";
import { forEachId, printStates } from "../each-job.js";
import { addJobFilters, type JobFilters, listJobs } from "../job-filters.js";
import { printWarning } from "../output.js";
import { waitForEnd } from "../waiting.js";

/** With no ids the filters pick among your own jobs, or those of --user. A login is ended only by its id. */
async function chosenIds(client: Client, ids: string[], { user, name, state }: JobFilters): Promise<string[]> {
  if ((user ?? name ?? state) === undefined) {
    if (ids.length === 0) throw new InputError("Give the ids of jobs, or choose them with --user, --name or --state.");
    return ids;
  }
  const named = ids.length > 0 ? await forEachId(ids, (id) => client.get<Job[]>("/jobs", { id })) : null;
  const jobs =
    named ?? (await listJobs(client, { user: user ?? userInfo().username })).filter(({ kind }) => kind !== "login");
  const matches = (job: Job): boolean =>
    isActive(job) &&
    job.user === (user ?? job.user) &&
    job.name === (name ?? job.name) &&
    job.state === (state ?? job.state);
  const chosen = jobs.filter(matches);
  if (chosen.length === 0) printWarning("No unfinished job matches, so none was cancelled.");
  // The ids may name only some tasks of an array.
  return idsCovering(chosen, named ? [] : jobs);
}

export function define(command: Command): void {
  addJobFilters(command)
    .description("End jobs and all their descendants: TERM, then KILL after the grace. Returns once they have gone.")
    .argument("[id...]", "jobs or whole arrays (default: those of yours that the filters choose)")
    .option("-f, --force", "KILL at once")
    .option("--json", "print the jobs as JSON")
    .action(async (ids: string[], options: JobFilters & { force?: boolean; json?: boolean }) => {
      const client = new Client();
      const told = await forEachId(await chosenIds(client, ids, options), (id) =>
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
