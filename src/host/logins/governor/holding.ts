import { existsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { CpuGroup, removeCgroup } from "../../cpu/cpu-group.js";
import { limitsAbove, type MountedCgroup, membersOf } from "../../cpu/own-cgroup.js";
import { isContainerCgroup } from "../../outside/container-names.js";
import { describeProcess, readProc } from "../../outside/proc.js";
import { LANES, type ProcessMove } from "../orders.js";
import type { HoldingRecord } from "./journal.js";

/** A process can fork while its siblings are being moved. This many rounds are enough for any but a fork bomb. */
const MOST_ROUNDS = 20;
const JOB_CGROUP = /\/fairwarp-[0-9a-f]+\/job-[0-9a-f]+(\/|$)/;

export function isWithin(path: string, ancestor: string): boolean {
  return path === ancestor || path.startsWith(`${ancestor}/`);
}

/** The hierarchy that has the cpu controller. */
export class CpuHierarchy {
  constructor(readonly own: MountedCgroup) {}

  /** Null once the process has gone, even if another has its pid. */
  cgroupOf({ pid, startTicks }: Pick<ProcessMove, "pid" | "startTicks">): string | null {
    const line = this.own.version === 2 ? /^0::(.*)$/m : /^\d+:(?:[^:]*,)?cpu(?:,[^:]*)?:(.*)$/m;
    const path = line.exec(readProc(`${pid}/cgroup`))?.[1];
    if (path === undefined || describeProcess(pid)?.startTicks !== startTicks) return null;
    return join(this.own.mount, path).replace(/\/$/, "");
  }

  /** A process stays in a job, in a container, and under any limit that it would escape by going to `target`. */
  mayLeave(origin: string, target: string): boolean {
    if (JOB_CGROUP.test(origin) || isContainerCgroup(origin)) return false;
    let top = origin;
    while (!isWithin(target, dirname(top))) top = dirname(top);
    if (isWithin(target, origin)) return true;
    const limits = limitsAbove({ ...this.own, path: origin, mount: top }, (read) =>
      Math.max(
        ...["cpu.max", "cpu.cfs_quota_us", "memory.max", "memory.high"].map(
          (name) => Number.parseInt(read(name), 10) || 0,
        ),
      ),
    );
    return limits.length === 0;
  }

  /** Returns false if the process or the group has gone, or the kernel refuses, as it does for real-time threads. */
  move(pid: number, cgroupPath: string): boolean {
    try {
      writeFileSync(join(cgroupPath, "cgroup.procs"), String(pid), { flag: "r+" });
      return true;
    } catch {
      return false;
    }
  }

  /** Returns a process to where it or its nearest ancestor came from. If that has gone, it joins the governor. */
  sendBack(pid: number, holding: HoldingRecord): void {
    let ancestor = pid;
    while (ancestor > 0 && !holding.origins[ancestor]) ancestor = describeProcess(ancestor)?.parent ?? 0;
    const homes = [holding.origins[ancestor] ?? holding.lastOrigin, holding.isOurs ? this.own.path : null];
    homes.some((path) => path && this.move(pid, path));
  }

  /** Lifts the group's limits, sends every process back, and removes the group if it is ours. */
  empty(holding: HoldingRecord): void {
    const { cgroup, isOurs } = holding;
    const paths = isOurs ? [...LANES.map((lane) => join(cgroup.path, lane)), cgroup.path] : [cgroup.path];
    if (isOurs) {
      const group = new CpuGroup(cgroup);
      group.lift();
      group.close();
    }
    for (let round = 0; round < MOST_ROUNDS && existsSync(cgroup.path); round++) {
      // A process outside our PID namespace is listed as 0, which would move the governor itself.
      const members = paths.flatMap(membersOf).filter((pid) => pid > 0);
      for (const pid of members) this.sendBack(pid, holding);
      if (isOurs) paths.forEach(removeCgroup);
      else if (members.length === 0) return;
    }
  }
}

/** Notes where processes come from, and forgets those that have ended. */
export function recordOrigins(holding: HoldingRecord, origins: ReadonlyMap<number, string>): void {
  for (const pid in holding.origins) if (!existsSync(`/proc/${pid}`)) delete holding.origins[pid];
  for (const [pid, origin] of origins) holding.origins[pid] = holding.lastOrigin = origin;
}
