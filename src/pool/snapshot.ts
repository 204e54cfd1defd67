// The pool as the planner sees it.
import { placedJobOf, queueJobOf, startingJobOf } from "../jobs/for-planner.js";
import { hasEnded, isPlaced } from "../jobs/record.js";
import { type SnapshotParts, snapshotOf } from "../queue/snapshots.js";
import type { PlacedJob, QueueSnapshot } from "../schedule/snapshot.js";
import { isUnclaimed, type MachineRecord, type SharedJob } from "./records.js";
import type { PoolState } from "./state.js";

/** Whether it has been claimed, or offered to a live machine. An offer to a gang stands until the lead withdraws it. */
export function isTaken(job: SharedJob, state: PoolState): boolean {
  return (
    !hasEnded(job) && (!isUnclaimed(job) || job.pool.gang !== undefined || state.alive.has(job.pool.offeredTo ?? ""))
  );
}

export function takenJobsOf(state: PoolState): SharedJob[] {
  return [...state.jobs.values()].filter((job) => isTaken(job, state));
}

/** These machines, with those of the jobs that have room on them. A machine that is down takes nothing. */
export function poolSnapshotOf(
  parts: SnapshotParts,
  state: PoolState,
  machines: Iterable<MachineRecord>,
  taken: Iterable<SharedJob>,
): QueueSnapshot {
  const planned = [...machines].map((record) =>
    state.alive.has(record.machine.name) ? state.loaded(record) : { ...record.machine, draining: true },
  );
  const names = new Set(planned.map(({ name }) => name));
  const placed = [...taken].flatMap((job): PlacedJob[] => {
    const { offeredTo, owner, offeredGpuUuids: gpuUuids, gang } = job.pool;
    const machine = offeredTo ?? state.machineOfHome(owner)?.machine.name ?? "";
    const first = isPlaced(job)
      ? placedJobOf(job, machine)
      : startingJobOf(queueJobOf(job), { machine, gpuUuids }, Date.now() / 1000);
    const parts = (gang?.machines.slice(1) ?? []).map((part): PlacedJob => {
      // The parts of a suspended job keep their room.
      const partState = first.state === "suspended" ? "paused" : first.state;
      return { ...first, state: partState, machine: part.name, gpuUuids: part.gpuUuids, isPart: true };
    });
    return [first, ...parts];
  });
  return snapshotOf(
    parts,
    planned,
    placed.filter(({ machine }) => names.has(machine)),
  );
}
