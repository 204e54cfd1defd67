// The job's state machine. Every change to a job, on one machine or in a pool, is made here. docs/architecture.md
// draws it.

import type { JobEvent, Moment, Transition } from "./events.js";
import { isPlaced, type JobRecord } from "./record.js";
import { asPart } from "./transitions/part.js";
import { whilePlaced } from "./transitions/placed.js";
import { inPool, isPoolEvent, withoutSpentGang } from "./transitions/pool.js";
import { whileQueued } from "./transitions/queued.js";

/** What an event makes of a job, and what must then be done. An event that does not fit the phase changes nothing. */
export function transition(job: JobRecord, event: JobEvent, now: Moment): Transition {
  const next = byPhase(job, event, now);
  return next.job.pool?.gang ? { ...next, job: withoutSpentGang(job, next.job) } : next;
}

function byPhase(job: JobRecord, event: JobEvent, now: Moment): Transition {
  if (isPoolEvent(event)) return { job: inPool(job, event, now), effects: [] };
  if (job.part) return asPart(job, event, now);
  if (isPlaced(job)) return whilePlaced(job, event, now);
  return job.phase.kind === "queued" ? whileQueued(job, event, now) : { job, effects: [] };
}
