import { projectNames, projectSettingsOf, requireProject } from "../accounts/projects.js";
import type { Users } from "../accounts/users.js";
import { isQueued } from "../jobs/record.js";
import { InputError } from "../model/errors.js";
import { accountOfProject, PROJECT_NAME, type Project } from "../model/project.js";
import { groupBy } from "../model/statistics.js";
import { quoted } from "../model/text.js";
import type { JobTable } from "../queue/job-table.js";
import type { Lab } from "../queue/lab.js";
import { projectChanges } from "./requests.js";
import { type Route, routesOn } from "./route.js";

interface Parts {
  lab: Lab;
  jobs: JobTable;
  users: Users;
}

const route = routesOn<Parts>();

function listProjects({ users, jobs }: Parts): Project[] {
  const names = projectNames(users);
  const byProject = groupBy(names.length > 0 ? jobs.active.values() : [], ({ settings }) => settings.project);
  return names.map((name) => {
    const own = byProject.get(name) ?? [];
    const queued = own.filter(isQueued).length;
    const recentUseSeconds = users.recentUseSeconds(accountOfProject(name), Date.now());
    return { name, ...projectSettingsOf(users, name), recentUseSeconds, running: own.length - queued, queued };
  });
}

export const PROJECT_ROUTES: Array<Route<Parts>> = [
  route({
    name: "listProjects",
    method: "get",
    path: "/projects",
    summary: "List projects' weights, limits, members and recent use",
    access: "viewer",
    handle: ({ parts }) => listProjects(parts),
  }),
  route({
    name: "changeProject",
    method: "patch",
    path: "/projects/:id",
    summary: "Make a project, or set its weight, limits and members",
    access: "admin",
    audited: true,
    body: projectChanges,
    handle: async ({ parts, id: name, body }) => {
      if (!PROJECT_NAME.test(name))
        throw new InputError(`${quoted(name)} cannot name a project. Use up to 63 letters, digits, dots and dashes.`);
      const { members } = projectSettingsOf(parts.users, name);
      await parts.lab.changeAccount(accountOfProject(name), { members, ...body });
      return listProjects(parts).find((project) => project.name === name);
    },
  }),
  route({
    name: "removeProject",
    method: "delete",
    path: "/projects/:id",
    summary: "Take no more jobs for a project. Those that it has run on, with a weight of 1 and no limits",
    access: "admin",
    audited: true,
    handle: async ({ parts, id: name }) => {
      requireProject(parts.users, name);
      await parts.lab.changeAccount(accountOfProject(name), null);
      return { name };
    },
  }),
];
