// Finds jobs and users by the names that Slurm's commands give them.
import { spawnSync } from "node:child_process";
import { userInfo } from "node:os";
import { RefusedError } from "../model/errors.js";
import type { Job } from "../model/job.js";
import type { Api } from "./backend.js";
import { parseArray } from "./syntax.js";

const PAGE_SIZE = 1000;

/** `12`, `12_3`, `12_[1-4]`, `12.0` or `12_3.batch`. */
export interface JobReference {
  text: string;
  number: string;
  /** Null for the job with that number, or all of the array. */
  indexes: number[] | null;
  step: string | null;
}

/** Null if it is malformed. */
export function parseReference(text: string): JobReference | null {
  const [, number, index, ranges, step = null] =
    /^(\d{1,10})(?:_(?:(\d{1,10})|\[([\d,:%-]+)\]|\*))?(?:\.(\d+|batch|extern))?$/.exec(text) ?? [];
  if (number === undefined) return null;
  return { text, number, step, indexes: index ? [Number(index)] : ranges ? parseArray(ranges).indexes : null };
}

/** The job or array with an id or number. Empty if there is none. */
export function findJobs(api: Api, id: string): Promise<Job[]> {
  return api.get<Job[]>("/jobs", { id }).catch((error: unknown) => {
    if (error instanceof RefusedError) return [];
    throw error;
  });
}

export async function jobsReferredTo(api: Api, { number, indexes }: JobReference): Promise<Job[]> {
  if (indexes?.length === 1) return findJobs(api, `${number}_${indexes[0]}`);
  const jobs = await findJobs(api, number);
  const wanted = new Set<number | null>(indexes);
  return indexes ? jobs.filter(({ arrayIndex }) => wanted.has(arrayIndex)) : jobs;
}

/** Each job once, in order of number. */
export function distinct(jobs: readonly Job[]): Job[] {
  return [...new Map(jobs.map((job) => [job.id, job])).values()].sort((first, second) => first.number - second.number);
}

interface JobSelection {
  users?: readonly string[];
  names?: readonly string[];
  /** Also the jobs that have ended since this time. */
  endedSinceMs?: number;
}

/** A login is left out: it would keep a script waiting for an empty queue, and `scancel -u` would end it. */
export async function listJobs(api: Api, { users, names, endedSinceMs }: JobSelection): Promise<Job[]> {
  const history = endedSinceMs === undefined ? {} : { all: true, since: new Date(endedSinceMs).toISOString() };
  const name = names?.length === 1 ? names[0] : undefined;
  const pages: Job[][] = [];
  for (const user of users ?? [undefined]) {
    for (let before: string | undefined; ; ) {
      const page = await api.get<Job[]>("/jobs", { ...history, user, name, before, limit: PAGE_SIZE });
      pages.push(page);
      if (page.length < PAGE_SIZE) break;
      before = page[0]!.id;
    }
  }
  return distinct(pages.flat().filter((job) => job.kind !== "login" && (names?.includes(job.name) ?? true)));
}

export function ownName(): string {
  return userInfo().username;
}

const answersOfId: Map<string, string | null> = new Map();

/** Asks `id`, which knows users from LDAP too. Null for a user that it does not know. */
export function describeUser(user: string, what: "uid" | "gid" | "name" | "group" | "groups"): string | null {
  const flag = { uid: "-u", gid: "-g", name: "-un", group: "-gn", groups: "-Gn" }[what];
  const key = `${flag} ${user}`;
  if (!answersOfId.has(key)) {
    const { status, stdout } = spawnSync("/usr/bin/id", [flag, "--", user], { encoding: "utf8" });
    answersOfId.set(key, status === 0 ? stdout.trim() : null);
  }
  return answersOfId.get(key)!;
}

/** Users may be given by uid. */
export function userNames(users: readonly string[] | undefined): string[] | undefined {
  return users?.map((user) => (/^\d+$/.test(user) && describeUser(user, "name")) || user);
}
