import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { readSetting } from "../cpu/own-cgroup.js";
import { sliceOf } from "./orders.js";

const READING_GAP_SECONDS = 0.9;
const SMOOTHING_SECONDS = 2;

/** What runs in systemd's slices beside the jobs and the logins. */
export interface Bystanders {
  /** What each user who is not governed uses in user.slice. */
  userCores: number[];
  /** What system.slice uses apart from the jobs. That includes the daemon. */
  serviceCores: number;
}

function usedSecondsOf(cgroupPath: string): number {
  const microseconds = /^usage_usec (\d+)/m.exec(readSetting(cgroupPath, "cpu.stat"))?.[1];
  return microseconds ? Number(microseconds) / 1e6 : Number(readSetting(cgroupPath, "cpuacct.usage")) / 1e9;
}

/** Follows the kernel's accounts of the slices. */
export class SliceUse {
  private usedSeconds: Map<string, number> = new Map();
  private readAtSeconds: number = Number.NEGATIVE_INFINITY;
  private bystanders: Bystanders = { userCores: [], serviceCores: 0 };

  constructor(private readonly mount: string) {}

  read(nowSeconds: number, governedUids: Iterable<number>, jobsPath: string | null): Bystanders {
    const seconds = nowSeconds - this.readAtSeconds;
    if (seconds < READING_GAP_SECONDS) return this.bystanders;
    this.readAtSeconds = nowSeconds;
    const before = this.usedSeconds;
    this.usedSeconds = new Map();
    const coresOf = (path: string): number => {
      const total = usedSecondsOf(path);
      this.usedSeconds.set(path, total);
      // The total starts again when a group is made anew.
      return Math.max(0, total - (before.get(path) ?? total)) / seconds;
    };

    const [system, users] = [join(this.mount, "system.slice"), join(this.mount, "user.slice")];
    const governed = new Set([...governedUids].map(sliceOf));
    const others = (existsSync(users) ? readdirSync(users) : []).filter(
      (name) => name.endsWith(".slice") && !governed.has(name),
    );
    const serviceCores = Math.max(0, coresOf(system) - (jobsPath?.startsWith(system) ? coresOf(jobsPath) : 0));
    const kept = Math.exp(-seconds / SMOOTHING_SECONDS);
    this.bystanders = {
      userCores: others.map((name) => coresOf(join(users, name))),
      serviceCores: kept * this.bystanders.serviceCores + (1 - kept) * serviceCores,
    };
    return this.bystanders;
  }
}
