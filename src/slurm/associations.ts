// Who may use which account, as sacctmgr and sshare tell it. Any account is accepted, so there is no such list. But
// clients check theirs against it, so each user is given their projects, their own name, and the accounts that they
// have used or set.
import type { Job } from "../model/job.js";
import { DEFAULT_USER_SETTINGS, type User } from "../model/lab.js";
import type { Project } from "../model/project.js";
import type { Api } from "./backend.js";
import { accountOf, qosOf } from "./job-view.js";
import { describeUser, ownName } from "./lookup.js";
import { DEFAULT_QOS, namesProject } from "./site.js";

const RECENT_JOBS = 200;

export interface Association {
  user: User;
  account: string;
  /** The account of the user's jobs that name none. */
  defaultAccount: string;
  qos: string[];
}

function isMember(user: string, { members }: Project): boolean {
  const inGroup = (member: string): boolean =>
    member.startsWith("@") && (describeUser(user, "groups")?.split(" ").includes(member.slice(1)) ?? false);
  return members.includes(user) || members.some(inGroup);
}

export function mayUse(user: string, project: Project): boolean {
  return project.members.length === 0 || user === "root" || isMember(user, project);
}

export async function projectNamed(api: Api, account: string): Promise<Project | undefined> {
  return (await api.get<Project[]>("/projects")).find(({ name }) => namesProject(account, name));
}

/** Without names, of every user whom the daemon knows and of the caller. */
export async function readAssociations(api: Api, names?: string[]): Promise<{ all: User[]; chosen: Association[] }> {
  const all = await api.get<User[]>("/users");
  const projects = await api.get<Project[]>("/projects");
  const { SBATCH_ACCOUNT, SLURM_ACCOUNT, SALLOC_ACCOUNT } = process.env;
  const chosen: Association[] = [];
  for (const name of new Set(names ?? [...all.map((known) => known.name), ownName()])) {
    const unknown: User = { ...DEFAULT_USER_SETTINGS, name, recentUseSeconds: 0, running: 0, queued: 0 };
    const user = all.find((known) => known.name === name) ?? unknown;
    const jobs = await api.get<Job[]>("/jobs", { all: true, user: name, limit: RECENT_JOBS });
    const set = name === ownName() ? [SBATCH_ACCOUNT, SLURM_ACCOUNT, SALLOC_ACCOUNT] : [];
    const qos = [...new Set([DEFAULT_QOS, ...jobs.map(qosOf)])];
    const defaultAccount = projects.find((project) => isMember(name, project))?.name ?? name;
    const open = projects.filter((project) => mayUse(name, project)).map((project) => project.name);
    for (const account of new Set([defaultAccount, ...open, ...set, ...jobs.map(accountOf)]))
      if (account) chosen.push({ user, account, defaultAccount, qos });
  }
  return { all, chosen };
}
