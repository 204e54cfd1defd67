import type { Users } from "../accounts/users.js";
import { isLogin } from "../jobs/record.js";
import type { User } from "../model/lab.js";
import type { JobTable } from "./job-table.js";

/** Everyone who has settings, recent use or an unfinished job, by name. */
export function listUsers({ users, jobs }: { users: Users; jobs: JobTable }): User[] {
  const logins = [...jobs.placed.values()].filter(isLogin);
  return [...new Set([...users.names, ...jobs.users])].sort().map((name) => {
    const queued = jobs.queuedCountOf(name);
    return {
      name,
      ...users.settingsOf(name),
      recentUseSeconds: users.recentUseSeconds(name, Date.now()),
      running:
        jobs.unfinishedOf(name).size - queued - logins.filter(({ submission }) => submission.user === name).length,
      queued,
    };
  });
}
