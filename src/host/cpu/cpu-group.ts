import { closeSync, constants, existsSync, mkdirSync, openSync, rmdirSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { type Cgroup, readSetting } from "./own-cgroup.js";

/** Weights are in the units of v2's cpu.weight, on either version. */
export const DEFAULT_WEIGHT = 100;
export const MAX_WEIGHT = 10_000;
const V1_SHARES_PER_WEIGHT = 1024 / DEFAULT_WEIGHT;
/** Smaller changes are not worth a write. */
const WEIGHT_TOLERANCE = 0.01;
/** The kernel's default period, and the least quota that it takes. */
const PERIOD_MICROSECONDS = 100_000;
const MIN_QUOTA_MICROSECONDS = 1000;

/** One cgroup's files, on v1 or v2. It remembers what it wrote, and writes only changes. */
export class CpuGroup {
  private readonly descriptors = new Map<string, number>();
  private weight: number | undefined;
  private ceilingCores: number | null | undefined;
  private throttledSeconds: number | null = null;

  constructor(readonly cgroup: Cgroup) {}

  static create(cgroup: Cgroup): CpuGroup {
    mkdirSync(cgroup.path, { recursive: true });
    const group = new CpuGroup(cgroup);
    group.ceilingCores = null;
    return group;
  }

  setWeight(weight: number): void {
    if (this.weight !== undefined && Math.abs(weight - this.weight) <= this.weight * WEIGHT_TOLERANCE) return;
    this.weight = weight;
    const capped = Math.min(weight, MAX_WEIGHT);
    if (this.cgroup.version === 2) this.write("cpu.weight", Math.max(1, Math.round(capped)));
    else this.write("cpu.shares", Math.max(2, Math.round(capped * V1_SHARES_PER_WEIGHT)));
  }

  setCeiling(cores: number | null): void {
    if (cores === this.ceilingCores) return;
    this.ceilingCores = cores;
    const quota = cores === null ? null : Math.max(MIN_QUOTA_MICROSECONDS, Math.round(cores * PERIOD_MICROSECONDS));
    if (this.cgroup.version === 2) this.write("cpu.max", `${quota ?? "max"} ${PERIOD_MICROSECONDS}`);
    else this.write("cpu.cfs_quota_us", quota ?? -1);
  }

  /** Past the limit the kernel kills the whole job, and not just one worker of it. v2 only. */
  limitMemory(bytes: number): void {
    const { path } = this.cgroup;
    writeFileSync(join(path, "memory.max"), String(Math.ceil(bytes)));
    writeFileSync(join(path, "memory.oom.group"), "1");
    // Otherwise the excess would only move to swap. The file is missing where swap is not accounted.
    if (existsSync(join(path, "memory.swap.max"))) writeFileSync(join(path, "memory.swap.max"), "0");
  }

  takeThrottledSeconds(): number {
    const before = this.throttledSeconds;
    this.throttledSeconds = this.ceilingCores ? this.readThrottledSeconds() : null;
    return before === null || this.throttledSeconds === null ? 0 : Math.max(0, this.throttledSeconds - before);
  }

  forgetWritten(): void {
    this.weight = this.ceilingCores = undefined;
  }

  lift(): void {
    this.setWeight(DEFAULT_WEIGHT);
    this.setCeiling(null);
  }

  close(): void {
    for (const fd of this.descriptors.values()) closeSync(fd);
    this.descriptors.clear();
  }

  private readThrottledSeconds(): number {
    const [, unit, amount] = /^throttled_(usec|time) (\d+)/m.exec(readSetting(this.cgroup.path, "cpu.stat")) ?? [];
    return Number(amount ?? 0) / (unit === "usec" ? 1e6 : 1e9);
  }

  private write(name: string, value: string | number): void {
    try {
      let fd = this.descriptors.get(name);
      if (fd === undefined) {
        fd = openSync(join(this.cgroup.path, name), constants.O_WRONLY | constants.O_CREAT);
        this.descriptors.set(name, fd);
      }
      writeSync(fd, `${value}\n`, 0);
    } catch {
      // The supervisor removes the group as its job ends, a moment before we hear of that.
    }
  }
}

/** Does nothing to a group that is in use or already gone. */
export function removeCgroup(path: string): void {
  try {
    if (existsSync(path)) rmdirSync(path);
  } catch {}
}
