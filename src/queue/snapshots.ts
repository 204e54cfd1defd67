import type { Reservations } from "../accounts/reservations.js";
import type { Users } from "../accounts/users.js";
import type { QueueSettings } from "../schedule/settings.js";
import type { Machine, PlacedJob, QueueSnapshot } from "../schedule/snapshot.js";

export interface SnapshotParts {
  config: { queue: QueueSettings };
  users: Users;
  reservations: Reservations;
}

/** Some machines and the jobs that have room, as the planner sees them, with nobody waiting yet. */
export function snapshotOf(
  { config, users, reservations }: SnapshotParts,
  machines: readonly Machine[],
  placed: readonly PlacedJob[],
): QueueSnapshot {
  return {
    machines,
    waiting: [],
    placed,
    users: users.forPlanner(Date.now()),
    reservations: reservations.forPlanner(),
    settings: config.queue,
  };
}
