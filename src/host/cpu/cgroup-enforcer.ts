import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { mean } from "../../model/statistics.js";
import type { ControlledJob, CpuControl, CpuMechanism } from "../processes.js";
import { CpuGroup, DEFAULT_WEIGHT, MAX_WEIGHT, removeCgroup } from "./cpu-group.js";
import type { Delegation } from "./delegation.js";
import type { Enforcer, RunCgroups } from "./enforcer.js";
import { freezerPaths } from "./freezer.js";
import type { Cgroup } from "./own-cgroup.js";
import { shortHash } from "./short-hash.js";

/** A cgroup for each job, all beneath one that is named after the daemon's home and exists only while jobs do. */
export class CgroupEnforcer implements Enforcer {
  readonly mechanism: CpuMechanism;
  readonly parent: Cgroup;
  private readonly groups = new Map<string, CpuGroup>();
  private parentReady = false;
  private swept = false;
  private scale = 0;
  private startingWeight: number = DEFAULT_WEIGHT;

  constructor(
    private readonly delegation: Delegation,
    stateDirectory: string,
    private readonly cores: number,
    private readonly freezerParents: readonly string[],
  ) {
    const { version, path } = delegation.cgroup;
    this.mechanism = `cgroup-v${version}`;
    this.parent = { version, path: join(path, `fairwarp-${shortHash(stateDirectory)}`) };
  }

  place(id: string, runDirectory: string, memoryLimitBytes: number | null): RunCgroups {
    const group = this.createGroup(id, `job-${shortHash(runDirectory)}`);
    const kernelLimitsMemory = memoryLimitBytes !== null && this.delegation.controllers.includes("memory");
    if (kernelLimitsMemory) group.limitMemory(memoryLimitBytes);
    return { cgroup: group.cgroup, kernelLimitsMemory, freezerPaths: freezerPaths(this.freezerParents, runDirectory) };
  }

  placeLogin(id: string, uid: number): Cgroup {
    // The name is new each time, since a governor may still be removing the user's last group.
    return this.createGroup(id, `login-${uid}-${randomBytes(4).toString("hex")}`).cgroup;
  }

  adopt(id: string, cgroup: Cgroup | null): void {
    if (cgroup) this.groups.set(id, new CpuGroup(cgroup));
  }

  apply(jobs: readonly ControlledJob[], controls: ReadonlyMap<string, CpuControl>): void {
    // By the first step, every job that is still running has been adopted.
    if (!this.swept) this.sweep();
    // A login's group is removed by the governor, some time after we have let go of it.
    if (this.parentReady && this.groups.size === 0) {
      removeCgroup(this.parent.path);
      this.parentReady = existsSync(this.parent.path);
    }
    const weights = this.kernelWeights(jobs, controls);
    jobs.forEach((job, index) => {
      const group = this.groups.get(job.id);
      const ceilingCores = controls.get(job.id)?.ceilingCores ?? Number.POSITIVE_INFINITY;
      group?.setWeight(weights[index]!);
      // v1 refuses a quota above that of a group further up.
      group?.setCeiling(ceilingCores < this.cores ? ceilingCores : null);
    });
  }

  invalidate(id: string): void {
    this.groups.get(id)?.forgetWritten();
  }

  takeThrottledSeconds(id: string): number {
    return this.groups.get(id)?.takeThrottledSeconds() ?? 0;
  }

  remove(id: string): void {
    const group = this.groups.get(id);
    if (!group) return;
    this.groups.delete(id);
    group.close();
    removeCgroup(group.cgroup.path);
    if (this.groups.size === 0) removeCgroup(this.parent.path);
  }

  close(): void {
    for (const group of this.groups.values()) {
      group.lift();
      group.close();
    }
    this.sweep();
    this.groups.clear();
  }

  /** A daemon that was killed between making a group and starting its job has left that group behind. */
  private sweep(): void {
    const inUse = new Set([...this.groups.values()].map(({ cgroup }) => cgroup.path));
    for (const path of this.listGroups()) if (!inUse.has(path)) removeCgroup(path);
    removeCgroup(this.parent.path);
    this.swept = true;
  }

  private listGroups(): string[] {
    try {
      const names = readdirSync(this.parent.path).filter((name) => /^(job|login)-/.test(name));
      return names.map((name) => join(this.parent.path, name));
    } catch {
      return [];
    }
  }

  private createGroup(id: string, name: string): CpuGroup {
    // The last supervisor of an earlier daemon may have removed it.
    if (!this.parentReady || !existsSync(this.parent.path)) this.createParent();
    const group = CpuGroup.create({ ...this.parent, path: join(this.parent.path, name) });
    this.groups.set(id, group);
    group.setWeight(this.startingWeight);
    return group;
  }

  private createParent(): void {
    const parent = CpuGroup.create(this.parent);
    // Against load from outside, the jobs together weigh as much as one thread on each core.
    parent.setWeight(DEFAULT_WEIGHT * Math.max(1, this.cores));
    parent.close();
    if (this.parent.version === 2) {
      const enable = this.delegation.controllers.map((name) => `+${name}`).join(" ");
      writeFileSync(join(this.parent.path, "cgroup.subtree_control"), enable);
    }
    this.parentReady = true;
  }

  private kernelWeights(jobs: readonly ControlledJob[], controls: ReadonlyMap<string, CpuControl>): number[] {
    const asked = jobs.map((job) => controls.get(job.id)?.weight ?? Number.NaN);
    const given = asked.filter(Number.isFinite);
    const largest = Math.max(0, ...given);
    if (largest === 0) {
      // With no weights to enforce, each group is weighted by its threads, as the kernel would share without the
      // groups.
      this.startingWeight = DEFAULT_WEIGHT;
      return jobs.map((job) => DEFAULT_WEIGHT * Math.max(1, Math.round(job.runnableThreads)));
    }
    // The kernel takes whole numbers, so weights are scaled up to keep their ratios. The scale is changed only when it
    // must be, since every job's weight then has to be written again.
    const scaled = largest * this.scale;
    if (scaled > MAX_WEIGHT || scaled < MAX_WEIGHT / 4) this.scale = MAX_WEIGHT / 2 / largest;
    this.startingWeight = mean(given) * this.scale;
    return asked.map((weight) => (Number.isFinite(weight) ? weight * this.scale : this.startingWeight));
  }
}
