import { existsSync, mkdirSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf, messageOf } from "../../model/errors.js";
import {
  findOwnCgroup,
  type KernelRoots,
  type MountedCgroup,
  membersOf,
  namedCgroup,
  readSetting,
} from "./own-cgroup.js";
import { enterOwnScope } from "./systemd-scope.js";

/** A cgroup beneath which we may make groups of our own, with these controllers. */
export interface Delegation {
  cgroup: MountedCgroup;
  controllers: string[];
}

/** A v2 group that hands controllers down may hold no processes, so those that it had move here. */
const LEAF = "fairwarp-main";

/** Throws an Error that says why there is none. */
export function findDelegation(roots: KernelRoots, stateDirectory: string): Delegation {
  const own = findOwnCgroup("cpu", roots);
  if (!own) throw new Error(`no cgroup hierarchy with the cpu controller is mounted at ${roots.cgroupRoot}`);
  const cgroup = namedCgroup(own);
  if (cgroup) {
    if (!existsSync(cgroup.path)) throw new Error(`FAIRWARP_CGROUP names ${cgroup.path}, which does not exist`);
    return prepare(cgroup, "all");
  }
  try {
    return prepare(outOfLeaf(own), "self");
  } catch (error) {
    const scope = own.version === 2 ? enterOwnScope(own, roots, stateDirectory, LEAF) : null;
    if (!scope) throw error;
    return prepare(outOfLeaf(scope), "self");
  }
}

function outOfLeaf(cgroup: MountedCgroup): MountedCgroup {
  return basename(cgroup.path) === LEAF ? { ...cgroup, path: dirname(cgroup.path) } : cgroup;
}

function prepare(cgroup: MountedCgroup, mayMove: "self" | "all"): Delegation {
  const controllers = cgroup.version === 2 ? availableControllers(cgroup.path) : ["cpu"];
  try {
    // Permissions alone do not tell: the mount may be read-only, or the number of groups limited.
    const probe = join(cgroup.path, `fairwarp-probe-${process.pid}`);
    mkdirSync(probe, { recursive: true });
    rmdirSync(probe);
  } catch (error) {
    throw new Error(`this user may not create cgroups in ${cgroup.path} (${codeOf(error) ?? messageOf(error)})`);
  }
  return { cgroup, controllers: cgroup.version === 2 ? handDown(cgroup.path, controllers, mayMove) : controllers };
}

function availableControllers(path: string): string[] {
  const controllers = ourControllers(path, "cgroup.controllers");
  if (!controllers.includes("cpu")) throw new Error(`the cpu controller is not delegated to ${path}`);
  return controllers;
}

function ourControllers(path: string, file: string): string[] {
  const listed = readSetting(path, file).split(" ");
  return ["cpu", "memory"].filter((name) => listed.includes(name));
}

/** Enables the controllers for the group's children, and returns those that are then enabled. */
function handDown(path: string, controllers: string[], mayMove: "self" | "all"): string[] {
  const enabled = ourControllers(path, "cgroup.subtree_control");
  if (enabled.length === controllers.length) return enabled;
  // The true root, the only group with no cgroup.type, may both hold processes and hand controllers down.
  const members = existsSync(join(path, "cgroup.type")) ? membersOf(path) : [];
  if (mayMove === "self" && members.some((pid) => pid !== process.pid)) {
    throw new Error(`the daemon shares the cgroup ${path} with other processes`);
  }
  if (members.length > 0) mkdirSync(join(path, LEAF), { recursive: true });
  for (const pid of members) writeFileSync(join(path, LEAF, "cgroup.procs"), String(pid));
  writeFileSync(join(path, "cgroup.subtree_control"), controllers.map((name) => `+${name}`).join(" "));
  return controllers;
}
