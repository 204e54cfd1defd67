import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

export interface KernelRoots {
  procRoot: string;
  cgroupRoot: string;
}

export const SYSTEM_ROOTS: KernelRoots = { procRoot: "/proc", cgroupRoot: "/sys/fs/cgroup" };

export interface Cgroup {
  version: 1 | 2;
  path: string;
}

export interface MountedCgroup extends Cgroup {
  /** The top of the hierarchy, as far as we can see it. */
  mount: string;
}

/** Empty for a file that is missing: controllers differ from group to group, and groups vanish. */
export function readSetting(directory: string, name: string): string {
  try {
    return readFileSync(join(directory, name), "latin1").trim();
  } catch {
    return "";
  }
}

export function membersOf(cgroupPath: string): number[] {
  return readSetting(cgroupPath, "cgroup.procs").split("\n").filter(Boolean).map(Number);
}

/**
 * The group that this process is in, in whichever hierarchy has the controller, or with none given in that of v2.
 * Null if that is not mounted.
 */
export function findOwnCgroup(
  controller: "cpu" | "memory" | "freezer" | null,
  roots: KernelRoots,
): MountedCgroup | null {
  const memberships = readSetting(roots.procRoot, "self/cgroup")
    .split("\n")
    .map((line) => /^\d+:([^:]*):(.*)$/.exec(line) ?? []);
  const v1Path = memberships.find(([, controllers]) => controller && controllers?.split(",").includes(controller))?.[2];
  const path = v1Path ?? memberships.find(([, controllers]) => controllers === "")?.[2];
  if (path === undefined || path.startsWith("/..")) return null;
  const mount = v1Path === undefined ? roots.cgroupRoot : join(roots.cgroupRoot, controller!);

  // A container may have only its own branch mounted, while the path still starts at the host's root.
  const names = path.split("/").filter(Boolean);
  for (let hidden = 0; hidden <= names.length; hidden++) {
    const directory = join(mount, ...names.slice(hidden));
    const found =
      hidden === 0 ? existsSync(join(directory, "cgroup.procs")) : membersOf(directory).includes(process.pid);
    if (found) return { version: v1Path === undefined ? 2 : 1, path: directory, mount };
  }
  return null;
}

/** The group beneath which FAIRWARP_CGROUP puts the jobs, in the same hierarchy as ours. Null if it is not set. */
export function namedCgroup(own: MountedCgroup): MountedCgroup | null {
  const named = process.env.FAIRWARP_CGROUP;
  return named ? { ...own, path: join(own.mount, named) } : null;
}

/** The limits set on a group and on those above it. `limitOf` gives NaN or a negative number where there is none. */
export function limitsAbove(
  cgroup: MountedCgroup | null,
  limitOf: (read: (name: string) => string, version: 1 | 2) => number,
): number[] {
  if (!cgroup) return [];
  const limits: number[] = [];
  for (let directory = cgroup.path; ; directory = dirname(directory)) {
    limits.push(limitOf((name) => readSetting(directory, name), cgroup.version));
    if (directory.length <= cgroup.mount.length) return limits.filter((limit) => limit > 0);
  }
}
