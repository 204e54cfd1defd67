// The pool as the planner sees it.
import { placedJobOf, queueJobOf, startingJobOf } from "../jobs/for-planner.js";
import { holdOn } from "../jobs/holds.js";
import { hasEnded, isPlaced, type JobRecord } from "../jobs/record.js";
import { WaitingLine } from "../jobs/waiting-line.js";
import type { JobTable } from "../queue/job-table.js";
import { type SnapshotParts, snapshotOf } from "../queue/snapshots.js";
import type { PlacedJob, QueueSnapshot } from "../schedule/snapshot.js";
import { isUnclaimed, type MachineRecord, type SharedJob } from "./records.js";
import type { PoolState } from "./state.js";

export interface PoolQueue {
  /** In order of submission, for all groups. */
  waiting: SharedJob[];
  /** Claimed, or offered to a live machine. */
  taken: SharedJob[];
}

export function queueOf(state: PoolState): PoolQueue {
  const queue: PoolQueue = { waiting: [], taken: [] };
  for (const job of state.jobs.values()) {
    if (hasEnded(job)) continue;
    queue[isUnclaimed(job) && !state.alive.has(job.pool.offeredTo ?? "") ? "waiting" : "taken"].push(job);
  }
  return queue;
}

/** The pool's queue, with the holds that this machine's copy of the jobs implies. */
export function lineOf(
  jobs: JobTable,
  { waiting, taken }: { waiting: readonly JobRecord[]; taken: readonly JobRecord[] },
  isOurs?: (job: JobRecord) => boolean,
): WaitingLine {
  const line = new WaitingLine((job) => holdOn(job, jobs.dependencies, Date.now()), isOurs);
  for (const job of taken) line.update(job, "taken");
  for (const job of waiting) line.update(job, "waiting");
  return line;
}

/** Only `machines` are planned for, but users' limits and turns count the jobs on all. One that is down takes nothing. */
export function poolSnapshotOf(
  parts: SnapshotParts,
  state: PoolState,
  machines: Iterable<MachineRecord>,
  taken: readonly SharedJob[],
): QueueSnapshot {
  const namesByHome = new Map([...state.machines].map(([name, { home }]) => [home, name]));
  const placed = taken.map((job): PlacedJob => {
    const { offeredTo, owner, offeredGpuUuids: gpuUuids } = job.pool;
    const machine = offeredTo ?? namesByHome.get(owner!) ?? "";
    if (isPlaced(job)) return placedJobOf(job, machine);
    return startingJobOf(queueJobOf(job), { machine, gpuUuids }, Date.now() / 1000);
  });
  const planned = [...machines].map(({ machine }) =>
    state.alive.has(machine.name) ? machine : { ...machine, draining: true },
  );
  return snapshotOf(parts, planned, placed);
}
