// The pool as the planner sees it.
import { isUnclaimed, type MachineRecord, type SharedJob } from "../../cluster/records.js";
import type { PoolState } from "../../cluster/state.js";
import { isActive } from "../../model/job.js";
import type { PlacedJob, QueueSnapshot } from "../../schedule/snapshot.js";
import type { JobRecord } from "../../store/records.js";
import { HoldCheck, type KnownJobs } from "../holds.js";
import { placedJobOf, queueJobOf } from "../queue-jobs.js";
import type { Services } from "../services.js";

export interface PoolQueue {
  /** In order of submission, for all groups. */
  waiting: SharedJob[];
  /** Claimed, or offered to a live machine. */
  taken: SharedJob[];
}

export function queueOf(state: PoolState): PoolQueue {
  const queue: PoolQueue = { waiting: [], taken: [] };
  for (const job of state.jobs.values()) {
    if (!isActive(job)) continue;
    queue[isUnclaimed(job) && !state.alive.has(job.pool.offeredTo ?? "") ? "waiting" : "taken"].push(job);
  }
  return queue;
}

/** A job that is about to start counts as running, so that its room is not given away twice. */
function placedOn(machine: string, job: JobRecord, nowMs: number): PlacedJob {
  const { run, gpuUuids } = job;
  if (!run)
    return { ...queueJobOf(job), state: "running", machine, gpuUuids, startedAtSeconds: nowMs / 1000, ranSeconds: 0 };
  // A job is published when its state changes, and not as it runs.
  const sincePublishedSeconds = job.state === "running" ? Math.max(0, nowMs - run.accountedAtMs) / 1000 : 0;
  return placedJobOf({ ...job, run, runSeconds: job.runSeconds + sincePublishedSeconds }, machine, nowMs);
}

/** Only `machines` are planned for, but users' limits and turns count the jobs on all. One that is down takes nothing. */
export function snapshotOf(
  { config, users, reservations }: Services,
  state: PoolState,
  machines: Iterable<MachineRecord>,
  taken: readonly SharedJob[],
  nowMs: number,
): QueueSnapshot {
  const namesByHome = new Map([...state.machines].map(([name, { home }]) => [home, name]));
  return {
    machines: [...machines].map(({ machine }) =>
      state.alive.has(machine.name) ? machine : { ...machine, draining: true },
    ),
    waiting: [],
    placed: taken.map((job) => placedOn(job.pool.offeredTo ?? namesByHome.get(job.pool.owner!) ?? "", job, nowMs)),
    users: users.forPlanner(nowMs),
    reservations: reservations.forPlanner(),
    settings: config.queue,
  };
}

/** Nothing that depends on a job moves on while that job is only presumed lost, or unknown here. */
export function poolHoldCheck(
  jobs: KnownJobs,
  taken: readonly SharedJob[],
  nowMs: number,
  unknown: (id: string) => void,
): HoldCheck {
  const isUnproven = (id: string): boolean => {
    const named = jobs.named(id);
    if (named.length > 0 && !named.some(({ pool }) => pool?.lapsed)) return false;
    // A presumed loss may have been settled, and have left etcd, while this machine was away.
    unknown(id);
    return true;
  };
  const known = {
    active: jobs.active,
    named: (id: string) => jobs.named(id),
    hasActive: (id: string) => jobs.hasActive(id) || isUnproven(id),
  };
  return new HoldCheck(known, taken, () => false, nowMs);
}
