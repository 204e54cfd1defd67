import type { Logger } from "pino";
import type { Attachments } from "../queue/attachments.js";
import type { MachineLab, MachineLabParts } from "../queue/machine-lab.js";
import type { Obstacles } from "../queue/obstacles.js";
import type { SnapshotParts } from "../queue/snapshots.js";
import type { Database } from "../store/database.js";

/** The parts of this machine's daemon that a pool works with. Each of the pool's roles picks the few that it uses. */
export interface PoolParts extends MachineLabParts, SnapshotParts {
  config: SnapshotParts["config"] & MachineLabParts["config"] & { multiUser: boolean };
  log: Logger;
  database: Database;
  attachments: Attachments;
  obstacles: Obstacles;
  machineLab: MachineLab;
  stopping: AbortController;
}
