import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { CpuGroup, DEFAULT_WEIGHT } from "../../cpu/cpu-group.js";
import type { Cgroup } from "../../cpu/own-cgroup.js";
import { LANES, type LoginLane, type ProcessMove } from "../orders.js";
import { type CpuHierarchy, isWithin, recordOrigins } from "./holding.js";
import type { Journal } from "./journal.js";

/** Processes that sleep can take four fifths of their user's share, so a misjudged one does not starve the rest. */
const LANE_WEIGHTS: Record<LoginLane, number> = { prompt: 4 * DEFAULT_WEIGHT, busy: DEFAULT_WEIGHT };

/** Without systemd: moves a user's processes into the lanes of the group that the daemon has made for the login. */
export class OwnGroups {
  constructor(
    private readonly hierarchy: CpuHierarchy,
    private readonly journal: Journal,
  ) {}

  open(uid: number, cgroup: Cgroup): void {
    if (this.journal.holdings[uid]) return;
    this.journal.holdings[uid] = { cgroup, isOurs: true, origins: {}, lastOrigin: null };
    try {
      this.journal.save();
    } catch (error) {
      delete this.journal.holdings[uid];
      throw error;
    }
    if (cgroup.version === 2) writeFileSync(join(cgroup.path, "cgroup.subtree_control"), "+cpu");
    for (const lane of LANES) {
      const group = CpuGroup.create({ ...cgroup, path: join(cgroup.path, lane) });
      group.setWeight(LANE_WEIGHTS[lane]);
      group.close();
    }
  }

  take(uid: number, moves: readonly ProcessMove[]): void {
    const { hierarchy } = this;
    const holding = this.journal.holdings[uid]!;
    const origins = new Map<number, string>();
    const targets = new Map<number, string>();
    for (const move of moves) {
      const target = join(holding.cgroup.path, move.to!.lane);
      const current = hierarchy.cgroupOf(move);
      if (current === null || current === target) continue;
      if (!isWithin(current, holding.cgroup.path)) {
        if (!hierarchy.mayLeave(current, target)) continue;
        // After su, a process comes from another user's login, which is no place to return to.
        const other = Object.values(this.journal.holdings).find(({ cgroup }) => isWithin(current, cgroup.path));
        origins.set(move.pid, other ? (other.lastOrigin ?? hierarchy.own.path) : current);
      }
      targets.set(move.pid, target);
    }
    if (origins.size > 0) {
      recordOrigins(holding, origins);
      this.journal.save();
    }
    for (const [pid, target] of targets) hierarchy.move(pid, target);
  }
}
