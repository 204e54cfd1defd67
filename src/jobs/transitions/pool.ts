// These are made by machines that do not run the job, so they have no effects and read no monotonic clock.
import type { JobEvent, Moment, PoolEvent } from "../events.js";
import type { Reason } from "../reasons.js";
import { hasEnded, isPlaced, isQueued, isRestartable, type JobRecord, latestRunOf, type PoolPlace } from "../record.js";
import { whileQueued } from "./queued.js";
import { afterRun } from "./runs.js";

const POOL_EVENTS: Record<PoolEvent["kind"], true> = {
  shared: true,
  filed: true,
  "part-taken": true,
  "part-committed": true,
  "part-dropped": true,
  "owner-forgotten": true,
  "cancelled-offline": true,
  "passed-on": true,
  offered: true,
  declined: true,
  claimed: true,
  "handed-back": true,
  "owner-silent": true,
  reclaimed: true,
  vanished: true,
  unowned: true,
};

const NO_OFFER = { offeredTo: null, offeredGpuUuids: [], gang: undefined };

export function isPoolEvent(event: JobEvent): event is PoolEvent {
  return event.kind in POOL_EVENTS;
}

export function inPool(job: JobRecord, event: PoolEvent, now: Moment): JobRecord {
  switch (event.kind) {
    case "shared":
      return { ...job, pool: { ...event.place, ...NO_OFFER, lapsed: false } };
    case "filed":
      return withPlace(job, { batch: event.batch, filedUnder: event.filedUnder, version: event.version });
    case "passed-on":
      return withPlace(job, { group: event.group, hops: job.pool!.hops + 1, movedAtMs: now.wallMs });
    case "offered": {
      const { machine: offeredTo, gpuUuids: offeredGpuUuids, gang } = event;
      // The machine may not follow the jobs that this one waited for. The parts' runs are named after the new attempt.
      const offered = { ...job, dependencyMet: true, attempts: job.attempts + Number(gang !== undefined) };
      return withPlace(offered, { offeredTo, offeredGpuUuids, gang });
    }
    case "part-taken": {
      const part = { ...event.part, end: null, isReleased: false, isOver: false };
      return withPlace({ ...job, part, attempts: job.attempts - 1, reason: null }, { owner: null });
    }
    case "part-committed":
      return withPlace(job, { owner: event.owner });
    case "part-dropped":
      // Any record in etcd is newer than this.
      return withPlace({ ...job, part: undefined }, { ...NO_OFFER, owner: null, claims: 0, version: 0 });
    case "declined":
      return withPlace(job, NO_OFFER);
    case "claimed": {
      const claim = { owner: event.home, claims: job.pool!.claims + 1, attemptsAtClaim: job.attempts };
      return withPlace(job, { ...claim, gang: event.gang, offeredTo: null, lapsed: false, hops: 0 });
    }
    case "handed-back":
      return withPlace(job, { ...NO_OFFER, owner: null, group: event.group, offeredTo: event.offeredTo });
    case "owner-silent":
      return withPlace(presumed(job, event.machine, now), { ...NO_OFFER, lapsed: true });
    case "owner-forgotten": {
      const machine = job.reason?.kind === "machine-silent" ? job.reason.machine : (latestRunOf(job)?.node ?? "");
      const reason: Reason = { kind: "machine-forgotten", machine, hadStarted: true };
      return withPlace({ ...job, reason }, { owner: null, lapsed: false });
    }
    case "cancelled-offline": {
      const reason: Reason = { kind: "cancelled", by: event.by, unconfirmed: true };
      const cancelled = whileQueued(job, { kind: "end", fate: "cancelled", reason }, now).job;
      return withPlace(cancelled, { ...NO_OFFER, owner: null, lapsed: false });
    }
    case "reclaimed":
      return reclaimed(job, event.canStart, now);
    case "vanished":
      return lost(job, { kind: "left-pool" }, now);
    case "unowned": {
      // A job that is presumed lost can still be cancelled, which ends it should its machine return.
      const next = whileQueued(job, event.event, now).job;
      return withPlace(next, hasEnded(next) ? { ...NO_OFFER, owner: null, lapsed: false } : NO_OFFER);
    }
  }
}

/** A gang serves one run. Its other machines let go as soon as they see that it is gone. */
export function withoutSpentGang(before: JobRecord, after: JobRecord): JobRecord {
  const isSpent = !after.part && (hasEnded(after) || (isPlaced(before) && !isPlaced(after)));
  return isSpent ? withPlace(after, { gang: undefined }) : after;
}

function withPlace(job: JobRecord, changes: Partial<PoolPlace>): JobRecord {
  return { ...job, pool: { ...job.pool!, ...changes } };
}

/** A lapsed lease does not prove a job dead, so only one that declared itself restartable may run again. */
function presumed(job: JobRecord, machine: string, now: Moment): JobRecord {
  const wasToEnd = job.phase.kind === "ending" && job.phase.fate !== "requeued";
  const requeued = isRestartable(job) && !wasToEnd;
  const reason: Reason = { kind: "machine-silent", machine, requeued };
  return requeued ? queuedAgain(job, reason, now) : lost(job, reason, now);
}

function reclaimed(job: JobRecord, canStart: boolean, now: Moment): JobRecord {
  const { lapsed, attemptsAtClaim, owner } = job.pool!;
  if (hasEnded(job) && !lapsed) return job;
  // A job that has just been claimed keeps its gang. After a lapse, the other machines have let go.
  const present = { offeredTo: null, lapsed: false, gang: lapsed ? undefined : job.pool!.gang };
  const mayHaveRun = (latestRunOf(job)?.attempt ?? 0) > attemptsAtClaim;
  if (mayHaveRun && job.settings.preempt !== "requeue")
    return withPlace(lost(job, { kind: "run-forgotten" }, now), present);
  return withPlace(isQueued(job) ? job : queuedAgain(job, null, now), { ...present, owner: canStart ? owner : null });
}

function lost(job: JobRecord, reason: Reason, { wallMs }: Moment): JobRecord {
  if (isPlaced(job)) return afterRun(job, { endedAtMs: wallMs, state: "lost", exitCode: null, reason }, false);
  return { ...job, phase: { kind: "ended", state: "lost", atMs: wallMs, exitCode: null }, reason };
}

function queuedAgain(job: JobRecord, reason: Reason | null, { wallMs }: Moment): JobRecord {
  if (isPlaced(job)) return afterRun(job, { endedAtMs: wallMs, state: "lost", exitCode: null, reason }, true);
  return { ...job, phase: isQueued(job) ? job.phase : { kind: "queued", held: false }, reason };
}
