import type { Logger } from "pino";
import type { Executor } from "../executor/executor.js";
import type { Attachments } from "../queue/attachments.js";
import type { MachineLab, MachineLabParts } from "../queue/machine-lab.js";
import type { Obstacles } from "../queue/obstacles.js";
import type { SnapshotParts } from "../queue/snapshots.js";
import type { Terms } from "../queue/terms.js";
import type { Database } from "../store/database.js";
import type { PoolClock } from "./clock.js";

/** The parts of this machine's daemon that a pool works with. Each of the pool's roles picks the few that it uses. */
export interface PoolParts extends MachineLabParts, SnapshotParts {
  config: SnapshotParts["config"] & MachineLabParts["config"] & { multiUser: boolean; halfLifeSeconds: number };
  log: Logger;
  database: Database;
  attachments: Attachments;
  executor: Executor;
  terms: Terms;
  obstacles: Obstacles;
  machineLab: MachineLab;
  stopping: AbortController;
}

export type RoleParts = PoolParts & { clock: PoolClock };
