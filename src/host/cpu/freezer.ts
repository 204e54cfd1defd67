import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { removeCgroup } from "./cpu-group.js";
import { findOwnCgroup, type KernelRoots } from "./own-cgroup.js";
import { shortHash } from "./short-hash.js";

/**
 * Our own groups in the hierarchies that have a freezer. A supervisor that pauses a job with no v2 cgroup makes a group
 * in the first that it can. v2 comes first, because a process that v1 has frozen cannot even be killed.
 */
export function freezerParents(roots: KernelRoots): string[] {
  const besideV1 = findOwnCgroup(null, { ...roots, cgroupRoot: join(roots.cgroupRoot, "unified") });
  return [besideV1, findOwnCgroup("freezer", roots)].flatMap((cgroup) => cgroup?.path ?? []);
}

export function freezerPaths(parents: readonly string[], runDirectory: string): string[] {
  return parents.map((parent) => join(parent, `fairwarp-paused-${shortHash(runDirectory)}`));
}

/** For a job whose supervisor was killed. Its processes can then die, and the group goes once they have. */
export function thawAndRemove(path: string): void {
  try {
    writeFileSync(join(path, "freezer.state"), "THAWED", { flag: "r+" });
  } catch {
    // The job was never paused, or the group is of v2.
  }
  removeCgroup(path);
}
