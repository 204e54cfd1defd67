import { type Command, Option } from "commander";
import { JOB_STATES, type Job } from "../model/job.js";
import type { Client } from "./client.js";

const PAGE_SIZE = 1000;

export interface JobFilters {
  user?: string;
  name?: string;
  state?: string;
}

export interface JobListing extends JobFilters {
  all?: boolean;
  since?: string;
  limit?: number;
}

export function addJobFilters(command: Command): Command {
  return command
    .option("-u, --user <name>", "only this user's")
    .option("--name <name>", "only those with this name")
    .addOption(new Option("--state <state>", "only those in this state").choices(JOB_STATES));
}

/** A page at a time, so that a long history never holds the daemon up. */
export async function listJobs(
  client: Client,
  { all, user, name, state, since, limit = Number.POSITIVE_INFINITY }: JobListing,
): Promise<Job[]> {
  const pages: Job[][] = [];
  for (let left = limit; left > 0; left -= PAGE_SIZE) {
    const page = { before: pages[0]?.[0]?.id, limit: Math.min(left, PAGE_SIZE) };
    pages.unshift(await client.get<Job[]>("/jobs", { all, user, name, state, since, ...page }));
    if (pages[0]!.length < PAGE_SIZE) break;
  }
  return pages.flat();
}
