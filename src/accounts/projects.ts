import { ForbiddenError, NotFoundError } from "../model/errors.js";
import { accountOfProject, type ProjectSettings, projectOfAccount } from "../model/project.js";
import { quoted } from "../model/text.js";
import type { Caller } from "./identity.js";
import type { Users } from "./users.js";

export function projectNames(users: Users): string[] {
  return users.accounts
    .filter((account) => users.ownSettingsOf(account).members !== undefined)
    .flatMap((account) => projectOfAccount(account) ?? [])
    .sort();
}

export function projectSettingsOf(users: Users, name: string): ProjectSettings {
  const account = accountOfProject(name);
  const { weight, maxRunning, maxGpus, maxMemoryBytes, maxCpus } = users.settingsOf(account);
  return { weight, maxRunning, maxGpus, maxMemoryBytes, maxCpus, members: users.ownSettingsOf(account).members ?? [] };
}

export function requireProject(users: Users, name: string): void {
  if (projectNames(users).includes(name)) return;
  throw new NotFoundError(`There is no project ${quoted(name)}. \`fairwarp projects\` lists them.`);
}

/** The project that a job counts towards. Leaving the flag out must not be a way round a project's limits. */
export function chooseProject(
  users: Users,
  caller: Pick<Caller, "user" | "groups" | "admin">,
  asked: string | null,
): string | null {
  const callerNames = [caller.user, ...(caller.groups ?? []).map((group) => `@${group}`)];
  const isMember = (name: string): boolean =>
    projectSettingsOf(users, name).members.some((member) => callerNames.includes(member));
  if (asked === null) return projectNames(users).find(isMember) ?? null;
  requireProject(users, asked);
  if (caller.admin || projectSettingsOf(users, asked).members.length === 0 || isMember(asked)) return asked;
  throw new ForbiddenError(`You are not a member of the project ${quoted(asked)}. An administrator can add you.`);
}
