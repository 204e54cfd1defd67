import { closeSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { clamp } from "../../model/statistics.js";
import { limitsAbove, type MountedCgroup } from "./own-cgroup.js";

/** The tightest CPU quota on a group or above it, in cores. */
export function quotaCores(cgroup: MountedCgroup | null): number {
  const quotas = limitsAbove(cgroup, (read, version) => {
    const [quota, period] =
      version === 2 ? read("cpu.max").split(" ") : [read("cpu.cfs_quota_us"), read("cpu.cfs_period_us")];
    return Number(quota) / Number(period);
  });
  return Math.min(...quotas);
}

/** USER_HZ, which is 100 on every architecture that Node runs on. */
const TICKS_PER_SECOND = 100;
/** Enough for the line of each of 1,024 CPUs. */
const STAT_BYTES = 128 * 1024;
const IDLE_COLUMNS = /^cpu(\d+) \d+ \d+ \d+ (\d+) (\d+)/gm;
/**
 * A reading can come out negative, since job totals lag by up to a second and idle time comes in ticks. Up to this much
 * of such an error is subtracted from later readings.
 */
const CARRY_SECONDS = 1;

/** CPU time on our cores that was neither idle nor a job's. It includes time stolen by a hypervisor. */
export class OutsideCpuMeter {
  seconds = 0;
  private readonly statFile: number;
  private readonly buffer: Buffer = Buffer.allocUnsafe(STAT_BYTES);
  private previous: { atSeconds: number; idleSeconds: number; jobSeconds: number } | null = null;
  private overcountedSeconds = 0;

  constructor(
    procRoot: string,
    private readonly cpus: ReadonlySet<number>,
    private readonly capacityCores: number,
  ) {
    this.statFile = openSync(join(procRoot, "stat"), "r");
  }

  /** `jobSeconds` is the total of all jobs so far, ended ones included. */
  update(atSeconds: number, jobSeconds: number): void {
    const previous = this.previous;
    const idleSeconds = this.readIdleSeconds();
    this.previous = { atSeconds, idleSeconds, jobSeconds };
    if (!previous) return;

    const elapsed = atSeconds - previous.atSeconds;
    // Under a quota, this counts other programs only once they have filled the cores that the quota leaves unused.
    const outside =
      elapsed * this.capacityCores - (idleSeconds - previous.idleSeconds) - (jobSeconds - previous.jobSeconds);
    const added = Math.max(0, outside - this.overcountedSeconds);
    const mostCarried = this.capacityCores < this.cpus.size ? 0 : CARRY_SECONDS;
    this.overcountedSeconds = clamp(this.overcountedSeconds - outside, 0, mostCarried);
    this.seconds += added;
  }

  close(): void {
    closeSync(this.statFile);
  }

  /** Idle time is exact on a tickless kernel, where the busy columns are only sampled. */
  private readIdleSeconds(): number {
    const text = this.buffer.toString("latin1", 0, readSync(this.statFile, this.buffer, 0, STAT_BYTES, 0));
    let ticks = 0;
    for (const [, cpu, idle, iowait] of text.matchAll(IDLE_COLUMNS)) {
      if (this.cpus.has(Number(cpu))) ticks += Number(idle) + Number(iowait);
    }
    return ticks / TICKS_PER_SECOND;
  }
}
