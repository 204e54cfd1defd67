// Who may use which account, as sacctmgr and sshare tell it. Any account is accepted, so there is no such list. But
// clients check theirs against it, so each user is given their own name and those that they have used or set.
import type { Job } from "../model/job.js";
import { DEFAULT_USER_SETTINGS, type User } from "../model/lab.js";
import type { Api } from "./backend.js";
import { accountOf, qosOf } from "./job-view.js";
import { ownName } from "./lookup.js";
import { DEFAULT_QOS } from "./site.js";

const RECENT_JOBS = 200;

export interface Association {
  user: User;
  account: string;
  qos: string[];
}

/** Without names, of every user whom the daemon knows and of the caller. */
export async function readAssociations(api: Api, names?: string[]): Promise<{ all: User[]; chosen: Association[] }> {
  const all = await api.get<User[]>("/users");
  const { SBATCH_ACCOUNT, SLURM_ACCOUNT, SALLOC_ACCOUNT } = process.env;
  const chosen: Association[] = [];
  for (const name of new Set(names ?? [...all.map((known) => known.name), ownName()])) {
    const unknown: User = { ...DEFAULT_USER_SETTINGS, name, recentUseSeconds: 0, running: 0, queued: 0 };
    const user = all.find((known) => known.name === name) ?? unknown;
    const jobs = await api.get<Job[]>("/jobs", { all: true, user: name, limit: RECENT_JOBS });
    const set = name === ownName() ? [SBATCH_ACCOUNT, SLURM_ACCOUNT, SALLOC_ACCOUNT] : [];
    const qos = [...new Set([DEFAULT_QOS, ...jobs.map(qosOf)])];
    for (const account of new Set([name, ...set, ...jobs.map(accountOf)]))
      if (account) chosen.push({ user, account, qos });
  }
  return { all, chosen };
}
