import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { KernelRoots } from "../../../src/host/cpu/own-cgroup.js";

export function writeFiles(directory: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(directory, name)), { recursive: true });
    writeFileSync(join(directory, name), text);
  }
}

/** Ordinary folders laid out as cgroup v2, with this process alone in a delegated group called "unit". */
export function plainV2(directory: string, files: Record<string, string> = {}): KernelRoots {
  const roots = { procRoot: join(directory, "proc"), cgroupRoot: join(directory, "cgroup") };
  writeFiles(roots.procRoot, { "self/cgroup": "0::/unit\n" });
  symlinkSync("/proc/stat", join(roots.procRoot, "stat"));
  writeFiles(roots.cgroupRoot, {
    "unit/cgroup.type": "domain\n",
    "unit/cgroup.procs": `${process.pid}\n`,
    "unit/cgroup.controllers": "cpuset cpu io pids\n",
    "unit/cgroup.subtree_control": "",
    ...files,
  });
  return roots;
}
